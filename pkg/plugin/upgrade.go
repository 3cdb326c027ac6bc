package plugin

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (a *app) upgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Upgrade the nodes' OS image, roll it back, or reboot the nodes",
		Long: `Starts, shows and controls rollouts. Where a command takes the NAME of a
rollout, the default is the current rollout.

Exit codes: 0 success; 1 the rollout halted, was aborted or ran out of time;
2 the command failed.`,
		Example: `  kubectl monok8s upgrade start v1.35.3 --catalog catalog.yaml
  kubectl monok8s upgrade status --watch`,
		Args: cobra.NoArgs, // cobra rejects a mistyped subcommand only if both Args and RunE are set
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		a.upgradeStartCommand(), a.followCommand(), a.unfollowCommand(), a.rollbackCommand(), a.rebootCommand(), a.upgradeStatusCommand(), a.upgradeListCommand(), a.retryCommand(), a.skipCommand(), a.limitRateCommand(),
		a.action("pause", "Pause the rollout; a node already in progress still finishes", func(ctx context.Context, c upgrade.Client, name string) (string, error) {
			name, err := c.Pause(ctx, name, true)
			return name + " paused", err
		}),
		a.action("resume", "Continue the rollout after a pause, or after its canary nodes", func(ctx context.Context, c upgrade.Client, name string) (string, error) {
			name, err := c.Pause(ctx, name, false)
			return name + " resumed", err
		}),
		a.action("abort", "End the rollout; a node on trial still finishes its trial", func(ctx context.Context, c upgrade.Client, name string) (string, error) {
			name, err := c.Abort(ctx, name)
			return name + " is being aborted; the rollout ends once every node that is rebooting or on trial has been confirmed or rolled back", err
		}),
	)
	return cmd
}

// action returns a subcommand that acts on one upgrade. The subcommand calls the given function with the upgrade's name, or with "" if the
// user named no upgrade, and prints the text that the function returns.
func (a *app) action(verb, short string, do func(ctx context.Context, c upgrade.Client, name string) (string, error)) *cobra.Command {
	return acceptYes(&cobra.Command{
		Use:               verb + " [NAME]",
		Short:             short,
		Example:           "  kubectl monok8s upgrade " + verb,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(a.completeObjects("OSUpgrade")),
		RunE: func(cmd *cobra.Command, args []string) error {
			upgrades, err := a.upgradeClient()
			if err != nil {
				return err
			}
			outcome, err := do(cmd.Context(), upgrades, optionalArgument(args))
			if err == nil {
				a.out.Say("osupgrade/%s", outcome)
			}
			return err
		},
	})
}

// optionalArgument returns the first argument, or "" if there is none.
func optionalArgument(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

func (a *app) upgradeClient() (upgrade.Client, error) {
	client, err := a.connect()
	return upgrade.Client{API: client, Namespace: a.namespace()}, err
}

func (a *app) retryCommand() *cobra.Command {
	var node string
	var force, deleteData, skew, downgrade bool
	amend := func(spec *v1alpha1.OSUpgradeSpec) {
		spec.Drain.Force, spec.Drain.DeleteEmptyDirData = spec.Drain.Force || force, spec.Drain.DeleteEmptyDirData || deleteData
		spec.AllowSkew, spec.AllowDowngrade = spec.AllowSkew || skew, spec.AllowDowngrade || downgrade
	}
	cmd := a.action("retry", "Try the failed nodes again", func(ctx context.Context, c upgrade.Client, name string) (string, error) {
		name, nodes, err := c.Retry(ctx, name, node, amend)
		if len(nodes) == 0 {
			return name + " will be retried from the beginning, because it had failed before it changed any node", err
		}
		return fmt.Sprintf("%s will retry %s", name, text.List(nodes)), err
	})
	cmd.Long = `Tries the failed nodes of a halted rollout again. If every rollout has ended, it
instead makes each policy retry the images that the policy has rejected.`
	retryUpgrade := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		upgrades, err := a.upgradeClient()
		if err != nil {
			return err
		}
		var policies []string
		if len(args) == 0 && node == "" {
			policies, err = upgrades.RetryPolicies(cmd.Context())
		}
		if err == nil && len(policies) == 0 {
			return retryUpgrade(cmd, args)
		}
		for _, name := range policies {
			a.out.Say("osupgradepolicy/%s will retry the images that it rejected", name)
		}
		return err
	}
	cmd.Flags().StringVar(&node, "node", "", "retry only `NODE`")
	cmd.Flags().BoolVar(&force, "drain-force", false, "from now on, also evict pods that no controller would replace")
	cmd.Flags().BoolVar(&deleteData, "delete-emptydir-data", false, "from now on, also evict pods that would lose the data in an emptyDir")
	cmd.Flags().BoolVar(&skew, "allow-skew", false, "from now on, allow the version skew that stopped the rollout")
	cmd.Flags().BoolVar(&downgrade, "allow-downgrade", false, "from now on, allow a version that is older than the version a node runs")
	completeFlag(cmd, "node", a.completeObjects("Node"))
	return cmd
}

func (a *app) skipCommand() *cobra.Command {
	var node string
	cmd := a.action("skip", "Leave a node as it is; the rollout will continue without it", func(ctx context.Context, c upgrade.Client, name string) (string, error) {
		name, err := c.Skip(ctx, name, node)
		return name + " will skip " + node, err
	})
	cmd.Example += " --node node-3"
	cmd.Flags().StringVar(&node, "node", "", "the `NODE` to skip")
	completeFlag(cmd, "node", a.completeObjects("Node"))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if node == "" {
			return errors.New("name the node to skip with --node")
		}
		return nil
	}
	return cmd
}

func (a *app) limitRateCommand() *cobra.Command {
	var rate int64
	cmd := a.action("limit-rate", "Set each node's download limit in bytes per second; 0 removes it", func(ctx context.Context, c upgrade.Client, name string) (string, error) {
		name, err := c.LimitRate(ctx, name, rate)
		return name + " lets each node download " + view.Rate(rate), err
	})
	act := cmd.RunE
	cmd.Use = "limit-rate RATE [NAME]"
	cmd.Example = cmd.Example + " 500k\n" + cmd.Example + " 0"
	cmd.Args = cobra.RangeArgs(1, 2)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if rate, err = parseRate(args[0]); err != nil {
			return fmt.Errorf("invalid rate %q: %w", args[0], err)
		}
		return act(cmd, args[1:])
	}
	return cmd
}
