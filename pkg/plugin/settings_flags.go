package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/patch"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/sshkeys"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// settingsFlags are the flags that render, diff and install share.
type settingsFlags struct {
	app *app
	cmd *cobra.Command

	// given maps each flag's name to the values from the command line. The values are applied later, on top of the settings from the
	// settings file or the cluster.
	given                 map[string][]string
	file                  string
	reset, allowDowngrade bool
}

func (a *app) addSettings(cmd *cobra.Command) *settingsFlags {
	s := &settingsFlags{app: a, cmd: cmd, given: map[string][]string{}}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&s.file, "filename", "f", "", "read the settings from `FILE`, in the format that the settings command prints; other flags override the file")
	for _, setting := range settingsOf(&render.Settings{}) {
		define := f.Func
		if _, isBool := setting.field.(*bool); isBool {
			define = f.BoolFunc
		}
		if len(setting.components) < len(component.All()) {
			setting.usage = strings.Join(setting.components, ", ") + ": " + setting.usage
		}
		define(setting.flag, setting.usage, func(value string) error {
			s.given[setting.flag] = append(s.given[setting.flag], value)
			return nil
		})
	}
	cmd.ValidArgsFunction = completeComponents
	completeFlag(cmd, "sshd-node", a.completeObjects("Node"))
	return s
}

// addRemembered adds --reset and --allow-downgrade, which apply only to commands that read the settings stored in the cluster.
func (s *settingsFlags) addRemembered() *settingsFlags {
	s.cmd.Flags().BoolVar(&s.reset, "reset", false, "start from the default settings, instead of the remembered settings of earlier installs")
	s.cmd.Flags().BoolVar(&s.allowDowngrade, "allow-downgrade", false, "allow replacing components that a newer plugin installed")
	return s
}

// request builds an install.Request from the settings file and the flags. It rejects bad input without contacting the cluster.
func (s *settingsFlags) request(components []string) (r install.Request, err error) {
	r = install.Request{Components: components, Reset: s.reset, AllowDowngrade: s.allowDowngrade}
	if s.cmd.Flags().Changed("filename") {
		if r.File, err = s.readSettings(); err != nil {
			return r, err
		}
	}
	if err := cmp.Or(s.readFiles(keysFlag, sshkeys.MaxBytes, cleanKeys), s.readFiles(patchFlag, patch.MaxBytes, checkPatches)); err != nil {
		return r, err
	}
	var given render.Settings
	for i, setting := range settingsOf(&given) {
		values := s.given[setting.flag]
		if values == nil {
			continue
		}
		err = errors.Join(err, setting.set(values))
		if setting.flag == patchFlag {
			r.Edits = append(r.Edits, patchEdits(values)...)
			continue
		}
		r.Edits = append(r.Edits, install.Edit{
			Flag: setting.flag, Components: setting.components, Implies: setting.flag == keysFlag,
			Apply: func(_ string, to *render.Settings) {
				// The error can be ignored. The call to setting.set above has checked the same values, and no edit is applied if that call failed.
				_ = settingsOf(to)[i].set(values)
				if setting.flag == "proxy" {
					// Clear the Secret's name, so that the previous proxy's credentials are not sent to the new proxy.
					to.ProxySecret = ""
				}
			},
		})
	}
	switch {
	case err != nil:
		return r, err
	case download.IsLoopback(given.Proxy):
		return r, errors.New("--proxy points at this machine's loopback address, which no pod can reach: give an address that the nodes can reach")
	case s.given["replicas"] != nil && given.Replicas < 1:
		return r, fmt.Errorf("--replicas %d is less than 1, which is the minimum: use uninstall to stop the controller", given.Replicas)
	}
	return r, errors.Join(r.Validate(s.app.namespace()), given.Validate())
}

// patchEdits returns one edit for each patch. Each element of files is the content of a patch file.
//
// One edit could apply all the patches. Each patch gets its own edit only for validation: the edit's Flag and Components fields describe
// that patch, so the command can reject a patch that matches none of the selected components. Every edit has the same Apply function, which
// merges all the patches into a component's settings, and then drops the patches that are not for that component.
func patchEdits(files []string) (edits []install.Edit) {
	for _, content := range files {
		patches, _ := parsePatches(content) // this cannot fail, because readFiles has already checked the content
		for _, p := range patches {
			edits = append(edits, install.Edit{
				Flag: patchFlag + " for " + patch.Patch(p).Target(), Components: patch.Patch(p).Components(),
				Apply: func(name string, to *render.Settings) {
					_ = editPatches(&to.Patches, files)
					to.Patches = slices.DeleteFunc(to.Patches, func(p map[string]any) bool { return !slices.Contains(patch.Patch(p).Components(), name) })
				},
			})
		}
	}
	return edits
}

// readFiles reads each file that the flag names, and passes the content through check. The result replaces the file's name in s.given.
func (s *settingsFlags) readFiles(flag string, limit int64, check func(string) (string, error)) error {
	for i, path := range s.given[flag] {
		if isBlank(path) {
			return emptyFlagError(flag)
		}
		content, err := s.app.readFile(flag, path, limit)
		if err != nil {
			return err
		}
		if s.given[flag][i], err = check(content); err != nil {
			return fmt.Errorf("--%s %s: %w", flag, path, err)
		}
	}
	return nil
}

// cleanKeys returns only the public keys in content, in a normalized form, so that nothing else from the key file leaves this machine.
func cleanKeys(content string) (string, error) {
	keys, err := sshkeys.Parse(content)
	return sshkeys.Format(keys), err
}

func checkPatches(content string) (string, error) {
	_, err := parsePatches(content)
	return content, err
}
