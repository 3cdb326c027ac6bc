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
	output := addFormat(cmd)
	cmd.Flags().Bool("client", true, "has no effect, because this command never asks the cluster")
	cmd.RunE = func(*cobra.Command, []string) error {
		if !output.isData() {
			a.printVersion()
			return nil
		}
		return a.encode(output, map[string]string{
			"version": version.String(), "goVersion": runtime.Version(), "platform": platform,
			"defaultImage": component.ImageRepository + ":" + version.Tag(),
		})
	}
	return cmd
}

const platform = runtime.GOOS + "/" + runtime.GOARCH

func (a *app) printVersion() {
	a.out.Say("kubectl-monok8s %s (%s, %s)", version.String(), runtime.Version(), platform)
}

// addVersionFlag lets the root command print the version.
func (a *app) addVersionFlag(root *cobra.Command) {
	asked := root.Flags().Bool("version", false, "print the plugin's version")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*asked {
			return cmd.Help()
		}
		a.printVersion()
		return nil
	}
}
