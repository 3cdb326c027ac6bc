package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
)

func (a *app) nodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "nodes [NODE...]",
		Aliases: []string{"node"},
		Short:   "Show what each node runs, and whether it can be upgraded",
		Long: `Shows each node's architecture, the OS version that it runs, the version in its
idle slot, and whether it needs a reboot. For a node that cannot be upgraded, it
shows the reason. If no agent has reported a node's OS version, the kubelet's
version is shown instead.

Exit codes: 0 the nodes were listed; 2 the nodes could not be read.`,
		Example: `  kubectl monok8s nodes
  kubectl monok8s nodes -l zone=a -o json`,
		ValidArgsFunction: a.completeObjects("Node"),
	}
	selector := cmd.Flags().StringP("selector", "l", "", "show only the nodes that match `SELECTOR`")
	output, contexts := addFormat(cmd, formatWide, formatName), addContextFlags(cmd)
	printTable := addNoHeaders(cmd)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		matching, err := labels.Parse(*selector)
		if err != nil {
			return fmt.Errorf("--selector %q: %w", *selector, err)
		}
		return a.ask(cmd, contexts, output, func(ctx context.Context, a *app) (any, error) {
			upgrades, err := a.upgradeClient()
			if err != nil {
				return nil, err
			}
			nodes, err := upgrades.Nodes(ctx, matching, names...)
			switch {
			case err != nil:
				return nil, err
			case output.isData():
			case len(nodes) == 0:
				a.err.Say("No node was found.")
			case output.value == formatName:
				for _, node := range nodes {
					a.out.Say("node/%s", node.Name)
				}
			default:
				printTable(a, view.Nodes(a.out, nodes, output.value == formatWide))
			}
			return map[string]any{"nodes": nodes}, nil
		})
	}
	return cmd
}
