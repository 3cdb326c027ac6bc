package plugin

import (
	"strings"

	"github.com/spf13/cobra"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
)

// dryRun is what kubectl's flag --dry-run asks for. With no value, the flag is neither client nor server: the API server checks the
// change, unless the command only prints an object.
type dryRun struct{ on, client, server bool }

func addDryRun(cmd *cobra.Command) {
	cmdutil.AddDryRunFlag(cmd)
	cmd.Flags().Lookup("dry-run").Usage = "change nothing; with the `MODE` client, do not have the API server check the change either (none, client or server)"
	completeFlag(cmd, "dry-run", cobra.FixedCompletions([]string{"none", "client", "server"}, cobra.ShellCompDirectiveNoFileComp))
}

func readDryRun(cmd *cobra.Command) (dryRun, error) {
	strategy, err := cmdutil.GetDryRunStrategy(cmd)
	return dryRun{on: strategy != cmdutil.DryRunNone, client: cmd.Flag("dry-run").Value.String() == "client", server: strategy == cmdutil.DryRunServer}, err
}

// isOffline reports whether a command that makes an object stops before it sends that object to the API server.
func (d dryRun) isOffline(output *format) bool {
	return d.client || (d.on && !d.server && output.isData())
}

func (d dryRun) suffix() string {
	switch {
	case d.server:
		return " (server dry run)"
	case d.on:
		return " (dry run)"
	}
	return ""
}

// reportObject prints an object that a command has made, or else a line such as "osupgrade/NAME created".
func (a *app) reportObject(output *format, object any, outcome string) error {
	if output.isData() {
		return a.encode(output, object)
	}
	if output.value == formatName {
		outcome, _, _ = strings.Cut(outcome, " ")
	}
	a.out.Say("%s", outcome)
	return nil
}
