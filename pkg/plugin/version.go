package plugin

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the plugin's version",
		Example: `  kubectl monok8s version -o json`,
		Args:    cobra.NoArgs,
	}
	output := addFormat(cmd, formatJSON)
	cmd.RunE = func(*cobra.Command, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if output.value == "" {
			a.out.Say("kubectl-monok8s %s (%s, %s)", version.String(), runtime.Version(), platform)
			return nil
		}
		return a.encode(output.value, map[string]string{
			"version": version.String(), "goVersion": runtime.Version(), "platform": platform,
			"defaultImage": component.ImageRepository + ":" + version.Tag(),
		})
	}
	return cmd
}
