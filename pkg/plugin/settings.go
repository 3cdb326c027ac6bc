package plugin

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

func (a *app) settingsCommand() *cobra.Command {
	var output *format
	cmd := &cobra.Command{
		Use:   "settings [COMPONENT...]",
		Short: "Print the remembered settings, in the format that -f reads",
		Long: `Prints the settings that the cluster remembers for the named components, or for
all installed components. You can pass the output to render, diff or install
with -f.

Exit codes: 0 printed; 1 nothing is installed, or a named component is not
installed; 2 the settings could not be read.`,
		Example: `  kubectl monok8s settings > monok8s.yaml
  kubectl monok8s diff -f monok8s.yaml`,
		ValidArgsFunction: completeComponents,
		RunE: func(cmd *cobra.Command, components []string) error {
			if err := (install.Request{Components: components}).Validate(a.namespace()); err != nil {
				return err
			}
			installer, err := a.installer()
			if err != nil {
				return err
			}
			settings, err := installer.Settings(cmd.Context())
			if err != nil {
				return err
			}
			for _, name := range components {
				if _, installed := settings[name]; !installed {
					return exitError{exitNo, fmt.Errorf("%s is not installed in %s: see kubectl monok8s status", name, a.namespace())}
				}
			}
			if len(settings) == 0 {
				return exitError{exitNo, errors.New("nothing is installed in " + a.namespace() + ": see kubectl monok8s install --help")}
			}
			file, err := settingsFile(settings, a.namespace())
			if err != nil {
				return err
			}
			maps.DeleteFunc(file, func(name string, _ map[string]any) bool {
				return len(components) > 0 && !slices.Contains(components, name)
			})
			return a.encode(output.orYAML(), file)
		},
	}
	output = addFormat(cmd)
	return cmd
}

// settingsFile returns the content of a settings file that reproduces each component's installed settings. Any credentials in a proxy URL
// are left out, and the file instead sets proxySecret to the name of the Secret that is meant to hold them.
func settingsFile(installed map[string]render.Settings, namespace string) (file map[string]map[string]any, err error) {
	for name, settings := range installed {
		if installed[name], _, err = render.SplitProxyLogin(name, namespace, settings); err != nil {
			return nil, err
		}
	}
	file = map[string]map[string]any{}
	for name, settings := range installed {
		if file[name], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&settings); err != nil {
			return nil, err
		}
		for _, key := range install.NotInherited(name, settings, installed[component.Controller]) {
			file[name][key] = ""
		}
	}
	return file, nil
}
