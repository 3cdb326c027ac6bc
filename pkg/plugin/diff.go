package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/sshkeys"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const externalDiffEnv = "KUBECTL_EXTERNAL_DIFF"

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [COMPONENT...]",
		Short: "Show what install would change",
		Long: `Shows what install would change, given the same components and settings.
` + externalDiffEnv + ` can name another program to show the differences.

Exit codes: 0 no differences; 1 differences; 2 the comparison failed.`,
		Example: `  kubectl monok8s diff --image registry.example/monok8s:v2
  kubectl monok8s diff --server-side=false   # needs only read permission`,
	}
	settings := a.addSettings(cmd).addRemembered()
	serverSide := cmd.Flags().Bool("server-side", true, "compute the differences with a server-side dry-run, which needs write permission")
	output, contexts := addFormat(cmd), addContextFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, components []string) error {
		request, err := settings.request(components)
		if err != nil {
			return err
		}
		request.ReadOnly = !*serverSide
		return a.ask(cmd, contexts, output, func(ctx context.Context, a *app) (any, error) { return a.diff(ctx, request, output) })
	}
	return cmd
}

func (a *app) diff(ctx context.Context, request install.Request, output *format) (any, error) {
	plan, err := a.plan(ctx, request)
	if err != nil {
		return nil, err
	}
	diffs, err := diffsOf(plan.Changes)
	switch program := strings.Fields(os.Getenv(externalDiffEnv)); {
	case err != nil:
		return nil, err
	case output.isData():
	case len(program) > 0 && len(diffs) > 0:
		if err := a.showWith(ctx, program, diffs); err != nil {
			return nil, fmt.Errorf("%s: %w", externalDiffEnv, err)
		}
	default:
		a.show(diffs)
	}
	a.warnOf(plan.Obstacles...)
	a.warnOf(append(plan.Blockers, plan.Conflicts())...)
	if count := tally(plan.Changes); count != "" {
		a.err.Say("%s", count)
	}
	if plan.Differs() {
		err = errNo
	}
	return map[string]any{"changes": diffs}, err
}

// objectDiff is the difference between the live state and the planned state of one object. Users' scripts rely on its JSON form.
type objectDiff struct {
	Action    string `json:"action"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Diff      string `json:"diff"`

	// The field ref names the object. The fields live and planned hold its two states as YAML: live is empty if the object would be created,
	// and planned is empty if it would be deleted.
	ref, live, planned string
}

func diffsOf(changes []apply.Change) ([]objectDiff, error) {
	diffs, actions := []objectDiff{}, map[apply.Action]string{apply.Create: "create", apply.Update: "update", apply.Delete: "delete"}
	for _, c := range changes {
		if !c.Differs() {
			continue
		}
		live, liveErr := readable(c.Live, "old")
		planned, plannedErr := readable(c.Result, "new")
		if err := errors.Join(liveErr, plannedErr); err != nil {
			return nil, fmt.Errorf("%s: %w", c.Ref, err)
		}
		unified := udiff.Unified("live/"+c.String(), "planned/"+c.String(), live, planned)
		diffs = append(diffs, objectDiff{actions[c.Action], c.Kind, c.Namespace, c.Name, unified, c.String(), live, planned})
	}
	return diffs, nil
}

// readable returns an object as YAML for a diff. It hides the data of a Secret and the usernames and passwords in URLs, and shortens SSH
// keys to their fingerprints. The placeholder for a Secret's data includes `version`, which is "old" or "new", so that a changed Secret
// still shows a difference.
func readable(o apply.Object, version string) (string, error) {
	if o == nil {
		return "", nil
	}
	content := apply.Clean(o)
	if o.GetKind() == "Secret" {
		content["data"] = text.Hidden + " (" + version + ")"
	}
	data, err := yaml.Marshal(content)
	return text.HideLogins(sshkeys.Abridge(string(data))), err
}

func (a *app) show(diffs []objectDiff) {
	colors := map[byte]screen.Color{'+': screen.Green, '-': screen.Red, '@': screen.Cyan}
	var b strings.Builder
	for _, d := range diffs {
		for i, line := range strings.Split(strings.TrimSuffix(d.Diff, "\n"), "\n") {
			c := screen.Bold
			if i > 1 && line != "" {
				c = colors[line[0]]
			}
			b.WriteString(a.out.Paint(c, line) + "\n")
		}
	}
	a.out.Printf("%s", b.String())
}

// showWith writes the live and the planned objects to two temporary folders, and runs an external diff program on them, as kubectl diff
// does.
func (a *app) showWith(ctx context.Context, program []string, diffs []objectDiff) error {
	dir, err := os.MkdirTemp("", "monok8s-diff-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	live, planned := filepath.Join(dir, "live"), filepath.Join(dir, "planned")
	err = errors.Join(os.Mkdir(live, 0o700), os.Mkdir(planned, 0o700))
	for _, d := range diffs {
		name := strings.ReplaceAll(d.ref, "/", ".") + ".yaml"
		err = errors.Join(err,
			os.WriteFile(filepath.Join(live, name), []byte(d.live), 0o600),
			os.WriteFile(filepath.Join(planned, name), []byte(d.planned), 0o600))
	}
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program[0], append(program[1:], live, planned)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.In, a.Out, a.ErrOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 { // exit code 1 only means that the folders differ
		return err
	}
	return nil
}

// tally returns a line that counts the changes by action, or "" if install would write nothing.
func tally(changes []apply.Change) string {
	counts := map[apply.Action]int{}
	for _, c := range changes {
		counts[c.Action]++
	}
	if counts[apply.Unchanged] == len(changes) {
		return ""
	}
	line := fmt.Sprintf("%d to create, %d to update, %d to delete, %d unchanged", counts[apply.Create], counts[apply.Update], counts[apply.Delete], counts[apply.Unchanged])
	if n := counts[apply.TakeOver]; n > 0 {
		line += fmt.Sprintf(", %d to take over from kubectl without changes", n)
	}
	return line
}
