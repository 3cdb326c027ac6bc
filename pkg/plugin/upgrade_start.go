package plugin

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (a *app) upgradeStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start VERSION --catalog FILE|URL",
		Short: "Start a rollout, and show its progress",
		Long: `Checks that every selected node can be upgraded, shows the plan, and asks for
confirmation. It then creates an OSUpgrade, and shows its progress.

VERSION is a version that the catalog lists, or a channel such as stable. Ctrl-C
stops only the display, and the rollout continues. With --dry-run -o yaml, the
command prints the OSUpgrade and needs no cluster.

Exit codes: 0 the rollout succeeded, or its canary passed; 1 halted, aborted or
out of time (--timeout expired); 2 refused.`,
		Example: `  kubectl monok8s upgrade start v1.35.3 --catalog catalog.yaml
  kubectl monok8s upgrade start stable --catalog https://os.example/all.yaml \
    -l zone=a --window 'Sat 22:00-02:00 Europe/Berlin' --yes --wait=false`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return a.startsRollout(cmd, v1alpha1.ActionUpgrade)
}

func (a *app) rollbackCommand() *cobra.Command {
	return a.startsRollout(&cobra.Command{
		Use:   "rollback [NAME]",
		Short: "Undo an upgrade on the nodes that it changed",
		Long: `Undoes the upgrade NAME: each node that the upgrade changed boots the image in
its idle slot again, with no download. The default NAME is the last upgrade that
rebooted a node. If that upgrade has not ended, it is aborted first, and a node
that is still on trial goes back at once. A rollback follows the same rules as
any other rollout, and takes the drain, gate and timeout settings of the
nodes' policy.

Exit codes: 0 succeeded; 1 halted, aborted or out of time (--timeout expired);
2 refused.`,
		Example: `  kubectl monok8s upgrade rollback
  kubectl monok8s upgrade rollback -l kubernetes.io/hostname=node-1 --yes`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(a.completeObjects("OSUpgrade")),
	}, v1alpha1.ActionRollback)
}

func (a *app) rebootCommand() *cobra.Command {
	return a.startsRollout(&cobra.Command{
		Use:   "reboot",
		Short: "Drain and reboot the nodes, one after another",
		Long: `Reboots the managed nodes, under the same rules as any other rollout. It needs
the controller and the agent, but no boot hook and no slots.

Exit codes: 0 succeeded; 1 halted, aborted or out of time (--timeout expired);
2 refused.`,
		Example: `  kubectl monok8s upgrade reboot
  kubectl monok8s upgrade reboot --if-required --window 'Mon-Fri 02:00-04:00'`,
		Args: cobra.NoArgs,
	}, v1alpha1.ActionReboot)
}

// startsRollout adds the flags and the RunE of a command that starts a rollout with the given action.
func (a *app) startsRollout(cmd *cobra.Command, action v1alpha1.Action) *cobra.Command {
	spec := a.addSpec(cmd, action)
	if action == v1alpha1.ActionUpgrade {
		cmd.Flags().BoolVar(&spec.spec.Drill, "drill", false, "test the fallback: boot the image on one node, and let the board's deadline (a timer on the node) reboot the node into the old image")
	}
	addDryRun(cmd)
	output := addFormat(cmd, formatName)
	yes := addYes(cmd)
	wait := cmd.Flags().Bool("wait", true, "show progress until the rollout ends, halts, or pauses after its canary nodes")
	var timeout time.Duration
	cmd.Flags().Var(positiveDuration(&timeout, 0), "timeout", "stop waiting after this long; the rollout continues")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		dry, err := readDryRun(cmd)
		if err != nil {
			return err
		}
		u, err := spec.upgrade(ctx, optionalArgument(args))
		if err != nil {
			return err
		}
		outcome := "osupgrade/" + u.Name + " created" + dry.suffix()
		if dry.isOffline(output) {
			return a.reportObject(output, u, outcome)
		}
		upgrades, err := a.upgradeClient()
		if err != nil {
			return err
		}
		if err := spec.checkReachable(u.Spec.Catalog, upgrades.API.Config.Host); err != nil {
			return err
		}
		if action != v1alpha1.ActionUpgrade {
			if err := spec.takeFromPolicy(ctx, upgrades, &u.Spec); err != nil {
				return err
			}
		}
		preview, err := upgrades.Preflight(ctx, u, spec.release, func(nodes []string) {
			a.err.Say("waiting for the agent on %s to be ready", text.List(nodes))
		})
		if err != nil {
			return err
		}
		a.showPreview(ctx, u.Spec, preview)
		if dry.on {
			return a.reportObject(output, u, outcome)
		}
		if !*yes {
			if err := a.confirm(ctx, "Start the rollout? The nodes will reboot."); err != nil {
				return err
			}
		}
		if err := upgrades.API.Create(ctx, u.DeepCopy()); err != nil {
			return err
		}

		if err := a.reportObject(output, u, outcome); err != nil || !*wait {
			return err
		}
		results := a.out
		if output.value != "" {
			// The rollout's final state goes to stderr, so that stdout holds only the data.
			results = a.err
		}
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		return a.follow(ctx, upgrades, u.Name, results)
	}
	return cmd
}
