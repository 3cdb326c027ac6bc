package plugin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/fleet"
	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the whole install on one screen",
		Long: `Shows the components, their versions and drift, which controller pod is
the leader, the SSH keys that have access, the policies, the current rollout,
and the nodes that are unmanaged or behind (out of date). An unmanaged node
lacks the label monok8s.io/node-control, and is never upgraded. The command only
reads, and needs no running controller.

With --all-contexts or --contexts, it asks many clusters at once, and prints a
row for each. If a cluster does not answer, the exit code is 1.

Exit codes: 0 everything is ready and in sync; 1 something is not ready or has
drifted, nothing is installed, a policy is stalled, or the latest rollout is
halted, was refused or has no controller; 2 some or all of the status could not
be read.`,
		Example: `  kubectl monok8s status
  kubectl monok8s status --all-contexts -o json`,
		Args: cobra.NoArgs,
	}
	output := addFormat(cmd)
	contexts := addContextFlags(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, fmt.Sprintf("read the status every %s, and print it again when it has changed", statusInterval))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *watch && contexts.many():
			return errWatchMany
		case *watch:
			return a.watchStatus(cmd.Context(), output)
		case contexts.many():
			return a.statusOfMany(cmd, contexts, output)
		}
		result, err := readSite(cmd.Context(), a)
		if result == nil {
			return err
		} else if output.isData() {
			return cmp.Or(a.encode(output, result), err)
		}
		a.out.SayAll(view.Site(a.out, result.(*fleet.Site), time.Now()))
		return err
	}
	return cmd
}

const statusInterval = 10 * time.Second

// watchStatus goes on until it is interrupted, and then exits as the last status would have. Only the first failure to read ends it, because
// a later one may be a node's reboot.
func (a *app) watchStatus(ctx context.Context, output *format) (exit error) {
	for shown := ""; ; {
		result, err := readSite(ctx, a)
		state, _ := jsonLine(result) // a Site is plain data
		switch {
		case shown == "" && result == nil:
			return err
		case ctx.Err() != nil:
			return exit
		case state == shown:
		case result == nil:
			a.warn(a.explain(ctx, err).Error())
		case output.isData():
			if err := a.encodeChange(output, result); err != nil {
				return err
			}
		default:
			a.out.SayAll(append(view.Site(a.out, result.(*fleet.Site), time.Now()), ""))
		}
		shown, exit = state, err
		select {
		case <-time.After(statusInterval):
		case <-ctx.Done():
			return exit
		}
	}
}

// readSite is the query of the status command. Its result is a *fleet.Site.
func readSite(ctx context.Context, a *app) (any, error) {
	client, err := a.connect()
	if err != nil {
		return nil, err
	}
	site, err := fleet.ReadSite(ctx, client, a.namespace())
	switch {
	case err != nil:
		return nil, err
	case len(site.Unread) > 0:
		return site, exitError{code: exitFailed}
	case !site.Fine():
		return site, errNo
	}
	return site, nil
}

func (a *app) statusOfMany(cmd *cobra.Command, flags *contextFlags, output *format) error {
	answers, err := a.askEach(cmd, flags, readSite)
	if err != nil {
		return err
	}
	var clusters []fleet.Cluster
	var exit error
	for _, answer := range answers {
		site, _ := answer.result.(*fleet.Site)
		clusters = append(clusters, fleet.Cluster{Context: answer.context, Error: answer.failure, Site: site})
		if answer.code != 0 {
			exit = errNo
		}
	}
	if output.isData() {
		return cmp.Or(a.encodeAnswers(output, answers), exit)
	}
	a.out.SayAll(view.Fleet(a.out, clusters, a.clusterFlags, time.Now()))
	return exit
}
