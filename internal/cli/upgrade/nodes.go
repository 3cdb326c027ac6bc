package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Node describes which version a node runs, and whether the node can be upgraded. Scripts rely on its JSON form.
type Node struct {
	Name         string `json:"name"`
	Managed      bool   `json:"managed"`
	Architecture string `json:"architecture"`
	Version      string `json:"version"`
	IdleVersion  string `json:"idleVersion"`
	Upgradable   bool   `json:"upgradable"`
	// Reason says why the node cannot be upgraded. It is empty if Upgradable is set.
	Reason string `json:"reason"`
	// RebootRequired is set while the file /run/reboot-required exists on the node.
	RebootRequired bool `json:"rebootRequired,omitempty"`
	// LastDrill is the outcome of the node's last drill, which is a test of its fallback to the old image.
	LastDrill v1alpha1.DrillResult `json:"lastDrill,omitzero"`

	// Kubelet and Agent are the versions of those programs.
	Kubelet string `json:"kubelet,omitempty"`
	Agent   string `json:"agent,omitempty"`
	// starting is set if the node is likely to become upgradable within seconds.
	starting bool
}

// inventory holds the nodes, and the state of the controller and agent pods that would carry out an upgrade.
type inventory struct {
	rollout.World

	running map[string]rollout.Running
	// agents has a key for each node with an agent pod. The value says whether that pod is ready.
	agents          map[string]bool
	controllerReady bool
	// ownPods are the pods of the components.
	ownPods []corev1.Pod
	// leaseErr is set if the lease could not be read, so that agents of another build than the controller's go unnoticed.
	leaseErr error
}

// history says how much of the rollouts an inventory holds.
type history int

const (
	noHistory history = iota
	upgradesOnly
	wholeHistory
)

// inventory reads the nodes, the controller's lease and the monok8s pods. The result is usable even if the error is errNoCRD.
func (c Client) inventory(ctx context.Context, wanted history) (inventory, error) {
	objects := cache.New(c.API)
	var pods corev1.PodList
	var loadErr, leaseErr error
	var leader kube.Leader
	err := kube.Together(
		func() error { loadErr = noCRD(load(ctx, objects, wanted)); return nil },
		func() error { leader, leaseErr = c.API.Leader(ctx, c.Namespace); return nil },
		func() error {
			return c.API.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels{component.PartOfLabel: component.Product})
		},
	)
	in := inventory{World: objects.World(), agents: map[string]bool{}, ownPods: pods.Items, leaseErr: leaseErr}
	in.Build = leader.Build
	in.running = in.Running()
	for i := range pods.Items {
		switch pod := &pods.Items[i]; pod.Labels[component.ComponentLabel] {
		case component.Controller:
			in.controllerReady = in.controllerReady || kube.PodReady(pod)
		case component.Agent:
			in.agents[pod.Spec.NodeName] = in.agents[pod.Spec.NodeName] || kube.PodReady(pod)
		}
	}
	return in, cmp.Or(err, loadErr)
}

func load(ctx context.Context, objects *cache.Cache, wanted history) error {
	switch wanted {
	case noHistory:
		return objects.LoadNodes(ctx)
	case upgradesOnly:
		return kube.Together(
			func() error { return objects.LoadNodes(ctx) },
			func() error { return objects.LoadUpgrades(ctx) },
			func() error { return objects.AskVersion(ctx) },
		)
	default:
		return objects.Load(ctx)
	}
}

// Nodes describes every node that the selector matches, sorted by name. If names are given, it describes only those nodes.
func (c Client) Nodes(ctx context.Context, selector labels.Selector, names ...string) ([]Node, error) {
	in, err := c.inventory(ctx, noHistory)
	if err = cmp.Or(err, in.leaseErr); err != nil && !errors.Is(err, errNoCRD) {
		return nil, err
	}
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(in.Nodes))
	}
	nodes := []Node{}
	for _, name := range names {
		if in.Nodes[name] == nil {
			return nil, fmt.Errorf("there is no node %q: see kubectl get nodes", name)
		} else if selector.Matches(labels.Set(in.Nodes[name].Labels)) {
			nodes = append(nodes, in.node(name, v1alpha1.ActionUpgrade))
		}
	}
	return nodes, nil
}

// node describes the named node. Upgradable is set if the given action can be done on the node.
func (in inventory) node(name string, action v1alpha1.Action) Node {
	node, running := in.Nodes[name], in.running[name]
	n := Node{Name: name, Managed: component.ManagedNode(node.Labels), Architecture: node.Status.NodeInfo.Architecture, Version: running.Version, Kubelet: running.Kubelet}
	if osNode := running.OSNode; osNode != nil {
		n.Architecture, n.RebootRequired = cmp.Or(osNode.Architecture, n.Architecture), osNode.RebootRequired
		n.LastDrill, n.Agent = osNode.LastDrill, osNode.AgentVersion
		if osNode.IdleSlot != nil {
			n.IdleVersion = osNode.IdleSlot.Version
		}
	}
	agentReady, hasAgent := in.agents[name]
	// The pods say more about a missing agent than its OSNode does, which outlives it.
	switch fitness := rollout.CanTake(node, running, action); {
	case fitness.Obstacle == rollout.Unmanaged:
		n.Reason = fitness.Reason
	case !component.NodeReady(node):
		n.Reason = "the node is NotReady"
	case !hasAgent:
		n.Reason = "no agent runs on the node: run kubectl monok8s install agent"
	case fitness.Answer == rollout.No:
		n.Reason = fitness.Reason
		if upgradable := running.Upgradable(); upgradable != nil && upgradable.Reason == v1alpha1.ReasonNoHook {
			n.Reason += ": for k3s, k0s or a kubelet under systemd, run kubectl monok8s hook install"
		}
	case !agentReady && fitness.Obstacle != rollout.OnTrial:
		n.Reason, n.starting = "the node's agent is not ready; if it stays unready, see kubectl monok8s status", true
	default:
		n.Upgradable, n.Reason = fitness.Answer == rollout.Yes, fitness.Reason
		n.starting = fitness.Obstacle == rollout.AgentStarting || fitness.Obstacle == rollout.OnTrial
	}
	return n
}
