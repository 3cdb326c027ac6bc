package plugin

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/localfile"
	"github.com/monok8s/kubectl-monok8s/internal/cli/report"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

func (a *app) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Collect objects, pod logs and logs of failed boots in one file",
		Long: `Writes a .tar.gz with the objects, events, logs, health checks and versions of
monok8s. It includes the logs that a node has saved from a boot that failed its
trial. Passwords and tokens are hidden. The command uses your own permissions,
needs no running controller, and lists whatever it could not collect.

Exit codes: 0 the file was written; 1 it was written, but parts are missing;
2 no file was written.`,
		Example: `  kubectl monok8s report
  kubectl monok8s report --node node-2 --output node-2.tar.gz`,
		Args: cobra.NoArgs,
	}
	node := cmd.Flags().String("node", "", "collect only from the controller and from the agent on `NODE`")
	output := cmd.Flags().StringP("output", "o", "", "write the report to `FILE` (default monok8s-report-TIME.tar.gz)")
	workloadLogs := cmd.Flags().Bool("workload-logs", false, "include the log of a pod that failed a trial, which may hold secrets")
	completeFlag(cmd, "node", a.completeObjects("Node"))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := a.connect()
		if err != nil {
			return err
		}
		path := cmp.Or(expandHome(*output), "monok8s-report-"+time.Now().UTC().Format("20060102-150405")+".tar.gz")
		file, err := localfile.Replace(path, 0o600)
		if err != nil {
			return err
		}
		defer file.Discard()
		collector := report.Collector{Client: client, Namespace: a.namespace(), Node: *node, WorkloadLogs: *workloadLogs, Progress: func(what string) { a.err.Say("collecting %s", what) }}
		collected, err := collector.Collect(cmd.Context())
		if err != nil {
			return err
		}
		if err := collected.Write(file); err != nil {
			return err
		}
		if err := file.Commit(); err != nil {
			return err
		}
		for _, missed := range collected.Missed {
			a.warn("the report could not collect " + missed)
		}
		a.out.Say("%s written, with %s", path, text.Count(collected.Files(), "file"))
		if nodes := collected.Withheld; len(nodes) > 0 {
			a.err.Say("The log of the pod that failed on %s is left out, because it may hold secrets. To include it, pass --workload-logs.", text.List(nodes))
		}
		if len(collected.Missed) > 0 {
			return errNo
		}
		return nil
	}
	return cmd
}
