package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (a *app) followCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "follow [VERSION]",
		Short: "Keep nodes at a channel or a version, with automatic upgrades",
		Long: `Creates an OSUpgradePolicy, which checks the catalog, and upgrades any node that
is older than VERSION. VERSION is a channel of the catalog, such as stable, or a
fixed version. With --reboots, the policy instead reboots any node that has
/run/reboot-required.

If the policy exists, only what you give changes, and the change also reaches
the policy's unfinished upgrade. The value - removes a setting: --window=-.

With VERSION, --catalog and --dry-run -o yaml, the command prints a new policy
and needs no cluster.

Exit codes: 0 the policy is in place; 2 refused.`,
		Example: `  kubectl monok8s upgrade follow stable --catalog https://os.example/all.yaml \
    --catalog-key minisign.pub --delay 48h --window 'Sat 22:00-02:00'
  kubectl monok8s upgrade follow --suspend
  kubectl monok8s upgrade follow --reboots --window 'Mon-Fri 02:00-04:00'`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := &followFlags{specFlags: a.addSpec(cmd, v1alpha1.ActionUpgrade)}
	f := cmd.Flags()
	f.BoolVar(&flags.reboots, "reboots", false, "reboot the nodes that have /run/reboot-required, instead of following a catalog")
	f.Var(positiveDuration(&flags.interval, v1alpha1.DefaultInterval), "interval", "how often the catalog is checked")
	f.DurationVar(&flags.delay, "delay", 0, "upgrade to a version only after the channel has pointed at it for `D`")
	f.BoolVar(&flags.suspend, "suspend", false, "cordon no further node, until you pass --suspend=false")
	f.BoolVar(&flags.reset, "reset", false, "start from the defaults, and not from the existing policy's settings")
	addDryRun(cmd)
	output := addFormat(cmd, formatName)
	yes := addYes(cmd)
	f.Lookup("name").Usage = "name the policy `NAME`; without this flag, the name is \"default\", or \"reboots\" if you pass --reboots"
	f.Lookup("allow-downgrade").Hidden, f.Lookup("reinstall").Hidden = true, true

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, version := cmd.Context(), optionalArgument(args)
		dry, err := readDryRun(cmd)
		if err != nil {
			return err
		}
		given, err := flags.validate(version)
		if err != nil {
			return err
		}
		var upgrades upgrade.Client
		var old *v1alpha1.OSUpgradePolicy
		onlyPrints, isComplete := dry.isOffline(output), flags.reboots || (version != "" && flags.catalog != "")
		if !onlyPrints || !isComplete {
			if upgrades, err = a.upgradeClient(); err != nil {
				return err
			} else if old, err = upgrades.Policy(ctx, flags.policyName()); err != nil {
				return err
			}
		}
		p, err := flags.policy(ctx, old, given, version)
		if err != nil {
			return err
		}
		outcome := "osupgradepolicy/" + p.Name + " applied" + dry.suffix()
		if onlyPrints {
			return a.reportObject(output, p, outcome)
		}
		if err := a.previewPolicy(ctx, upgrades, flags, old, p); err != nil {
			return err
		} else if dry.on {
			return a.reportObject(output, p, outcome)
		}
		question := "Apply this policy? It will reboot these nodes whenever needed, without asking again."
		if p.Spec.Suspend {
			question = "Apply this policy?"
		}
		if !*yes {
			if err := a.confirm(ctx, question); err != nil {
				return err
			}
		}
		if err := upgrades.SetPolicy(ctx, old, p, false); err != nil {
			return err
		}
		err = a.reportObject(output, p, outcome)
		a.err.Say("Next: kubectl monok8s status")
		return err
	}
	return cmd
}

func (a *app) previewPolicy(ctx context.Context, upgrades upgrade.Client, flags *followFlags, old, p *v1alpha1.OSUpgradePolicy) error {
	if err := flags.checkReachable(p.Spec.Catalog, upgrades.API.Config.Host); err != nil {
		return err
	}
	nodes, warnings, err := upgrades.PreviewPolicy(ctx, old, p)
	if err != nil {
		return err
	}
	a.err.SayAll(view.Policy(a.err, p, nodes, a.cluster(), flags.release.Version))
	if old != nil {
		a.err.SayAll(view.PolicyChange(old, p))
	}
	a.warn(warnings...)
	return nil
}

func (a *app) unfollowCommand() *cobra.Command {
	return acceptYes(&cobra.Command{
		Use:   "unfollow [NAME]",
		Short: "Delete a policy, and keep the upgrades that it started",
		Long: `Deletes the named policy. If the cluster has only one policy, NAME is optional.
An upgrade that the policy has started continues, unless you abort it. If the
policy is suspended, that upgrade is paused.

Exit codes: 0 deleted; 2 the policy could not be deleted.`,
		Example:           "  kubectl monok8s upgrade unfollow",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(a.completeObjects("OSUpgradePolicy")),
		RunE: func(cmd *cobra.Command, args []string) error {
			upgrades, err := a.upgradeClient()
			if err != nil {
				return err
			}
			name, active, err := upgrades.Unfollow(cmd.Context(), optionalArgument(args))
			if err != nil {
				return err
			}
			a.out.Say("osupgradepolicy/%s deleted", name)
			if active != "" {
				a.warn(fmt.Sprintf("upgrade %s continues, or is paused if the policy was suspended; to end it, run kubectl monok8s upgrade abort %[1]s", active))
			}
			return nil
		},
	})
}
