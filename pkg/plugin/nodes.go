package plugin

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
)

func (a *app) nodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show what each node runs, and whether it can be upgraded",
		Long: `Shows each node's architecture, the OS version that it runs and the one in its
idle slot, and why it cannot be upgraded, if it cannot. Where no agent has told
the version, it is the kubelet's.

Exit codes: 0 they are listed; 2 it could not tell.`,
		Example: `  kubectl monok8s nodes
  kubectl monok8s nodes -l zone=a -o json`,
		Args: cobra.NoArgs,
	}
	selector := cmd.Flags().StringP("selector", "l", "", "show only the nodes that match `SELECTOR`")
	output := addFormat(cmd, formatJSON)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		matching, err := labels.Parse(*selector)
		if err != nil {
			return fmt.Errorf("--selector %q: %w", *selector, err)
		}
		upgrades, err := a.upgradeClient()
		if err != nil {
			return err
		}
		nodes, err := upgrades.Nodes(cmd.Context(), matching)
		switch {
		case err != nil:
			return err
		case output.value != "":
			return a.encode(output.value, map[string]any{"nodes": nodes})
		case len(nodes) == 0:
			a.err.say("No node was found.")
		default:
			a.showNodes(nodes)
		}
		return nil
	}
	return cmd
}

func (a *app) showNodes(nodes []upgrade.Node) {
	rows := [][]string{{"NODE", "ARCH", "VERSION", "IDLE SLOT", "UPGRADABLE"}}
	for _, n := range nodes {
		upgradable := "no: " + n.Reason
		if n.Upgradable {
			upgradable = "yes"
		}
		rows = append(rows, []string{n.Name, cmp.Or(n.Architecture, "-"), cmp.Or(n.Version, "-"), cmp.Or(n.IdleVersion, "-"), upgradable})
	}
	a.out.sayAll(a.out.fitTable(rows))
}
