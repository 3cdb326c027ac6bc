package upgrade

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// agentPatience is how long an agent's pod gets to pass its readiness probe.
// After a reboot, the agent reports the outcome several seconds before that.
const agentPatience = 30 * time.Second

// roster says which of our pods are there to carry an upgrade out.
type roster struct {
	controllerReady bool
	// agents holds the nodes that have an agent's pod, and whether it is ready.
	agents map[string]bool
}

func (o Operator) roster(ctx context.Context, namespace string) (roster, error) {
	var pods corev1.PodList
	if err := o.Client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{component.PartOfLabel: component.Product}); err != nil {
		return roster{}, err
	}
	r := roster{agents: map[string]bool{}}
	for i := range pods.Items {
		switch pod := &pods.Items[i]; pod.Labels[component.ComponentLabel] {
		case component.Controller:
			r.controllerReady = r.controllerReady || kube.PodReady(pod)
		case component.Agent:
			r.agents[pod.Spec.NodeName] = r.agents[pod.Spec.NodeName] || kube.PodReady(pod)
		}
	}
	return r, nil
}

func (r roster) agentReady(node string) bool { return r.agents[node] }

func (r roster) hasAgent(node string) bool {
	_, ok := r.agents[node]
	return ok
}

// awaitAgents returns those of the nodes whose agents do not become ready in time.
func (o Operator) awaitAgents(ctx context.Context, namespace string, nodes []string) ([]string, error) {
	for deadline := time.Now().Add(agentPatience); len(nodes) > 0 && time.Now().Before(deadline); {
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		pods, err := o.roster(ctx, namespace)
		if err != nil {
			return nil, err
		}
		nodes = slices.DeleteFunc(nodes, pods.agentReady)
	}
	return nodes, nil
}
