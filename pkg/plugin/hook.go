package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/cli/hook"
	"github.com/monok8s/kubectl-monok8s/internal/cli/nodejob"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/programhook"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

func (a *app) hookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "hook",
		Short:   "Make an ordinary k3s, k0s or kubelet node upgradable",
		Example: "  kubectl monok8s hook install",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.withHookVerb(&cobra.Command{
		Use:   "install [NODE...]",
		Short: "Install a boot hook that upgrades k3s, k0s or the kubelet",
		Long: `Finds the k3s, k0s or kubelet program that systemd starts on every node, or on
the named nodes, and installs a boot hook for that program. The command first
shows what it will write, and asks for confirmation. It needs no reboot, leaves
the program unchanged, and never replaces another hook. If the command is
interrupted, run it again.

The hook keeps two copies of the program, called slots. An upgrade writes the
new version to the idle slot, so the node can fall back to the old version.

The command also labels each node as managed, so that the agent runs there.

Exit codes: 0 every selected node has the hook; 2 at least one does not.`,
		Example: `  kubectl monok8s hook install
  kubectl monok8s hook install node-1 --program /opt/bin/k3s --yes`,
	}), a.withHookVerb(&cobra.Command{
		Use:   "remove [NODE...]",
		Short: "Remove the hook from nodes, and keep the running version",
		Long: `Removes the files that "hook install" wrote, and the idle slot (the copy of k3s,
k0s or the kubelet that is not running). The running version stays in place as
an ordinary file.

Exit codes: 0 no selected node has the hook; 2 the removal failed on some node.`,
		Example: `  kubectl monok8s hook remove node-1`,
	}))
	return cmd
}

// hookTarget holds one node's plan for "hook install" or "hook remove", and any error from making or applying that plan.
type hookTarget struct {
	node *corev1.Node
	plan programhook.Plan
	err  error
}

// withHookVerb adds the flags and the RunE of "hook install" or "hook remove" to cmd. The name of cmd decides which of the two operations
// runs.
func (a *app) withHookVerb(cmd *cobra.Command) *cobra.Command {
	f, program := cmd.Flags(), new("")
	selector := f.StringP("selector", "l", "", "change only the nodes that match `SELECTOR`")
	if cmd.Name() == programhook.VerbInstall {
		f.StringVar(program, "program", "", "install the hook for the program at `PATH` on the node")
	}
	image := f.String("image", "", "run this command's temporary pod on each node from the image `REF`, instead of the installed components' image")
	yes := addYes(cmd)
	cmd.ValidArgsFunction = a.completeObjects("Node")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		ctx := cmd.Context()
		matching, err := labels.Parse(*selector)
		if err != nil {
			return fmt.Errorf("--selector %q: %w", *selector, err)
		} else if *program != "" && !path.IsAbs(*program) {
			return fmt.Errorf("--program %q is not an absolute path on the node, such as /usr/local/bin/k3s", *program)
		} else if err := (render.Settings{Image: *image}).Validate(); err != nil {
			return err
		}
		installer, err := a.installer()
		if err != nil {
			return err
		}
		settings, err := shellSettings(ctx, installer, *image)
		if err != nil {
			return err
		}
		nodes, err := nodejob.SelectNodes(ctx, installer.Client, names, matching)
		if err != nil {
			return err
		}
		runner := hook.Runner{Client: installer.Client, Namespace: a.namespace(), Verb: cmd.Name(), Image: settings.Image, PullSecret: settings.ImagePullSecret}
		targets := make([]hookTarget, len(nodes))
		if err := cmp.Or(kube.Each(nodes, func(i int, node corev1.Node) error {
			targets[i].node = &node
			targets[i].plan, targets[i].err = runner.Plan(ctx, &node, *program)
			return nil
		}), ctx.Err()); err != nil {
			return err
		}
		if changes := a.showHookPlans(runner, targets); changes && !*yes {
			if err := a.confirm(ctx, "Continue? No node will reboot."); err != nil {
				return err
			}
		}
		return a.applyHookPlans(ctx, runner, targets)
	}
	return cmd
}

// showHookPlans prints the plan of each node that would change, and reports whether there is any such node.
func (a *app) showHookPlans(runner hook.Runner, targets []hookTarget) (changes bool) {
	action := "writes"
	if runner.Verb == programhook.VerbRemove {
		action = "removes"
	}
	for _, t := range targets {
		if t.err != nil {
			continue
		}
		if len(t.plan.Paths) > 0 {
			changes = true
			a.err.Say("On node %s in %s, this command %s the hook for %s:", t.node.Name, a.cluster(), action, t.plan.Program)
			for _, path := range t.plan.Paths {
				a.err.Say("  %s", path)
			}
		}
		if runner.WillLabel(t.node) {
			changes = true
			a.err.Say("This command labels node %s as managed in %s, so that the agent runs there.", t.node.Name, a.cluster())
		}
	}
	return changes
}

// applyHookPlans applies the plans concurrently, and prints the results. A failure on one node does not stop the others.
func (a *app) applyHookPlans(ctx context.Context, runner hook.Runner, targets []hookTarget) error {
	if err := cmp.Or(kube.Each(targets, func(i int, t hookTarget) error {
		if t.err == nil {
			targets[i].err = runner.Apply(ctx, t.node, t.plan)
		}
		return nil
	}), ctx.Err()); err != nil {
		return err
	}
	var failures []error
	for _, t := range targets {
		switch {
		case t.err != nil:
			// The node's error is formatted with %s, not %w. If the new error wrapped a connection error, app.explain would replace the whole
			// message, and the node's name would be lost.
			failures = append(failures, fmt.Errorf("node %s: %s", t.node.Name, a.client.Explain(t.err).Error()))
		case runner.Verb == programhook.VerbRemove:
			a.out.Say("node/%s has no hook", t.node.Name)
		default:
			a.out.Say("node/%s has the hook for %s", t.node.Name, t.plan.Program)
		}
	}
	return errors.Join(failures...)
}
