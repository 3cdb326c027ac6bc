package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// followFlags holds the flags from which an OSUpgradePolicy is built.
type followFlags struct {
	*specFlags

	reboots         bool
	interval, delay time.Duration
}

func (a *app) followCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "follow [VERSION]",
		Short: "Keep nodes at a channel or a version, with automatic upgrades",
		Long: `Creates an OSUpgradePolicy, or replaces the policy that has the same name. The
policy checks the catalog, and upgrades any node that is older than VERSION.
VERSION is a channel of the catalog, such as stable, or a fixed version. With
--reboots, the policy instead reboots any node that has /run/reboot-required.

With --dry-run -o yaml, the command prints the policy and needs no cluster.

Exit codes: 0 the policy is in place; 2 refused.`,
		Example: `  kubectl monok8s upgrade follow stable --catalog https://os.example/all.yaml \
    --catalog-key minisign.pub --delay 48h --window 'Sat 22:00-02:00'
  kubectl monok8s upgrade follow --reboots --window 'Mon-Fri 02:00-04:00'`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := &followFlags{specFlags: a.addSpec(cmd, v1alpha1.ActionUpgrade)}
	f := cmd.Flags()
	f.BoolVar(&flags.reboots, "reboots", false, "reboot the nodes that have /run/reboot-required, instead of following a catalog")
	f.Var(positiveDuration(&flags.interval, policy.DefaultInterval), "interval", "how often the catalog is checked")
	f.DurationVar(&flags.delay, "delay", 0, "upgrade to a version only after the channel has pointed at it for `D`")
	dryRun := f.Bool("dry-run", false, "check the policy, and create nothing")
	output := addFormat(cmd, formatYAML, formatJSON)
	yes := f.BoolP("yes", "y", false, "do not ask for confirmation")
	f.Lookup("name").Usage = "name the policy `NAME`; without this flag, the name is \"default\", or \"reboots\" if you pass --reboots"
	f.Lookup("allow-downgrade").Hidden, f.Lookup("reinstall").Hidden = true, true

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		p, err := flags.policy(ctx, optionalArgument(args))
		if err != nil {
			return err
		} else if *dryRun && output.value != "" {
			return a.encode(output.value, p)
		}
		upgrades, err := a.upgradeClient()
		if err != nil {
			return err
		}
		if err := flags.checkReachable(p.Spec.Catalog, upgrades.API.Config.Host); err != nil {
			return err
		}
		nodes, err := upgrades.PreviewPolicy(ctx, p)
		if err != nil {
			return err
		}
		a.err.SayAll(view.Policy(a.err, p, nodes, a.cluster(), flags.release.Version))
		if *dryRun {
			a.out.Say("osupgradepolicy/%s applied (dry run)", p.Name)
			return nil
		}
		if !*yes {
			if err := a.confirm(ctx, "Apply this policy? It will reboot these nodes whenever needed, without asking again."); err != nil {
				return err
			}
		}
		if err := upgrades.SetPolicy(ctx, p, false); err != nil {
			return err
		} else if output.value != "" {
			return a.encode(output.value, p)
		}
		a.out.Say("osupgradepolicy/%s applied", p.Name)
		a.err.Say("Next: kubectl monok8s status")
		return nil
	}
	return cmd
}

// policy validates the flags, and builds the OSUpgradePolicy from them.
func (f *followFlags) policy(ctx context.Context, version string) (*v1alpha1.OSUpgradePolicy, error) {
	switch {
	case f.reboots && (version != "" || f.catalog != "" || f.delay != 0):
		return nil, errors.New("--reboots cannot be combined with a version, a catalog or a delay: to automate both upgrades and reboots, run follow once for each")
	case !f.reboots && version == "":
		return nil, errors.New("name a channel (such as stable) or a version, or pass --reboots")
	case f.spec.AllowDowngrade || f.spec.Reinstall:
		return nil, errors.New("a policy never downgrades or reinstalls: use kubectl monok8s upgrade start for that")
	case f.reboots && (f.catalogKey != "" || f.caFile != ""):
		return nil, errors.New("--reboots reads no catalog, so it takes neither --catalog-key nor --ca-file")
	case f.delay < 0:
		return nil, fmt.Errorf("--delay %s is negative", f.delay)
	case strings.HasPrefix(strings.ToLower(f.catalog), "http://") && f.catalogKey == "":
		return nil, errors.New("a catalog at a plain http address could be tampered with in transit: sign it and pass --catalog-key, or use https")
	}
	name := "default"
	if f.reboots {
		name, f.spec.Action = "reboots", v1alpha1.ActionReboot
	}
	u, err := f.upgrade(ctx, version)
	if err != nil {
		return nil, err
	}
	p := &v1alpha1.OSUpgradePolicy{Spec: v1alpha1.OSUpgradePolicySpec{
		Action: u.Spec.Action, Version: f.wanted, Catalog: u.Spec.Catalog, NodeSelector: u.Spec.NodeSelector,
		Interval: &metav1.Duration{Duration: f.interval}, Template: u.Spec.RolloutOptions,
	}}
	if f.delay > 0 {
		p.Spec.Delay = &metav1.Duration{Duration: f.delay}
	}
	p.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("OSUpgradePolicy"))
	p.Name = cmp.Or(f.name, name)
	return p, nil
}

func (a *app) unfollowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unfollow [NAME]",
		Short: "Delete a policy, and keep the upgrades that it started",
		Long: `Deletes the named policy. If the cluster has only one policy, NAME is optional.
An upgrade that the policy has started continues, unless you abort it.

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
				a.warn(fmt.Sprintf("upgrade %s continues; to end it, run kubectl monok8s upgrade abort %[1]s", active))
			}
			return nil
		},
	}
}
