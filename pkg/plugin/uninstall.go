package plugin

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

func (a *app) uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall [COMPONENT...]",
		Short: "Remove the installed components",
		Long: `Removes the named components, or all components. It deletes only the objects
that install recorded, and keeps the CRDs, the upgrade history and the
namespace. It first asks for confirmation.

Exit codes: 0 removed, or nothing to remove; 2 refused or failed.`,
		Example: `  kubectl monok8s uninstall sshd
  kubectl monok8s uninstall --purge --yes`,
		ValidArgsFunction: completeComponents,
	}
	var removal install.Removal
	addDryRun(cmd)
	yes := addYes(cmd)
	cmd.Flags().BoolVar(&removal.Purge, "purge", false, "also remove the CRDs (which deletes all upgrades and policies), the node label monok8s.io/node-control, and the namespace if monok8s created it and it is empty")
	cmd.Flags().BoolVar(&removal.Force, "force", false, "abort a rollout that is under way, and uncordon the nodes that it cordoned")

	cmd.RunE = func(cmd *cobra.Command, components []string) error {
		ctx := cmd.Context()
		removal.Components = components
		dry, err := readDryRun(cmd)
		if err != nil {
			return err
		}
		if err := (install.Request{Components: components}).Validate(a.namespace()); err != nil {
			return err
		}
		installer, err := a.installer()
		if err != nil {
			return err
		}
		plan, err := installer.PlanRemoval(ctx, removal)
		if err != nil {
			return err
		}
		a.warn(plan.Warnings...)
		switch {
		case len(plan.Changes)+len(plan.Unlabeled) == 0:
			a.err.Say("Nothing to remove in namespace %s.", a.namespace())
		case !dry.on && !*yes:
			for _, c := range plan.Changes {
				a.err.Say("  %s", c.Ref)
			}
			if slices.ContainsFunc(plan.Changes, func(c apply.Change) bool { return c.Kind == kube.CRD }) {
				a.warn("deleting the CRDs also deletes the history of every upgrade")
			}
			if err := a.confirm(ctx, fmt.Sprintf("Delete %s from %s?", text.Count(len(plan.Changes), "object"), a.cluster())); err != nil {
				return err
			}
		}
		if dry.on && !dry.client {
			if err := plan.TryRemovals(ctx); err != nil {
				return err
			}
		}
		if dry.on {
			a.reportDryRun(plan, dry)
			a.reportUnlabeled(plan, dry.suffix())
			return nil
		}
		if err := plan.Uninstall(ctx, func(c apply.Change) { a.reportChange(c, "") }); err != nil {
			return err
		}
		a.reportUnlabeled(plan, "")
		if removal.Purge {
			a.err.Printf("%s", leftOnNodes)
		}
		return nil
	}
	return cmd
}

// leftOnNodes tells the user how to remove the files and images that "uninstall --purge" leaves on the nodes. The command cannot remove
// them itself, because it has deleted the pods that have access to the nodes.
const leftOnNodes = `Some files and images stay on each node. To remove them, run these commands as root on each node:
  # the agent's journal, and sshd's private host key and audit log
  rm -r /var/lib/monok8s
  # the pinned images; on k3s and k0s the program is "k3s ctr" or "k0s ctr"
  ctr -n k8s.io images ls -q | grep ` + component.ImageRepository + ` |
    xargs ctr -n k8s.io images rm
`

func (a *app) reportUnlabeled(plan *install.Plan, suffix string) {
	for _, node := range plan.Unlabeled {
		a.out.Say("node/%s unlabeled%s", node, suffix)
	}
}
