package upgrade

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Preview is what an upgrade would do if it started now.
type Preview struct {
	Nodes  []PreviewNode
	Budget int
	// Warnings are reasons why it would not get going at once.
	Warnings []string
}

// PreviewNode is one selected node.
type PreviewNode struct {
	Name, Version          string
	ControlPlane, UpToDate bool
}

// Preflight checks an upgrade against the cluster and the API server's rules, and creates nothing.
// If it must wait for agents that are still starting, it first calls waiting with their nodes.
func (o Operator) Preflight(ctx context.Context, u *v1alpha1.OSUpgrade, namespace string, waiting func(nodes []string)) (*Preview, error) {
	var world rollout.World
	var pods roster
	if err := kube.Together(
		func() (err error) { world, err = o.Read(ctx); return err },
		func() (err error) { pods, err = o.roster(ctx, namespace); return err },
	); err != nil {
		return nil, err
	}
	if err := o.Client.Create(ctx, u.DeepCopy(), client.DryRunAll); err != nil {
		return nil, err
	}
	nodes, err := world.Select(u.Spec, u.Spec.Version)
	if err != nil {
		return nil, err
	}

	preview, versions := &Preview{Budget: rollout.Budget(u.Spec, len(nodes))}, world.Versions()
	var agentless []string
	for _, name := range nodes {
		node := PreviewNode{name, versions[name], rollout.ControlPlane(world.Nodes[name]), !u.Spec.Reinstall && rollout.Runs(versions[name], u.Spec.Version)}
		preview.Nodes = append(preview.Nodes, node)
		if !node.UpToDate && !slices.Contains(u.Spec.SkipNodes, name) && !pods.agentReady(name) {
			agentless = append(agentless, name)
		}
	}
	hopeless := func(node string) bool { return !pods.hasAgent(node) || !rollout.Ready(world.Nodes[node]) }
	if len(agentless) > 0 && !slices.ContainsFunc(agentless, hopeless) {
		waiting(agentless)
		if agentless, err = o.awaitAgents(ctx, namespace, agentless); err != nil {
			return nil, err
		}
	}
	if len(agentless) > 0 {
		return nil, fmt.Errorf("no agent is ready on %s: run kubectl monok8s install agent, or leave nodes out with --selector or --skip-node", text.List(agentless))
	}

	if !pods.controllerReady {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("no controller pod is ready in %s, and nothing happens without one", namespace))
	}
	for _, other := range world.Upgrades {
		if other.Status.Underway() {
			preview.Warnings = append(preview.Warnings, fmt.Sprintf("this will wait for upgrade %s, which is %s", other.Name, other.Status.Phase))
		}
	}
	return preview, nil
}
