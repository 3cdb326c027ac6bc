package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Budget returns how many nodes may be unavailable at once in a rollout of the given number of nodes. The result is at least 1.
func Budget(spec v1alpha1.OSUpgradeSpec, nodes int) int {
	// The error is ignored because the schema rejects invalid values. An invalid value would give 0, which is raised to 1 below.
	n, _ := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, nodes, false)
	return max(n, 1)
}

// budget is the part of the scheduler that counts the nodes which are out of service.
type budget struct {
	size   int
	action v1alpha1.Action
	// unavailable says, by node, why the node counts against the budget.
	unavailable map[string]unavailability
	// controlPlaneDown holds the control-plane nodes that are out of service, including those that this rollout has not selected. A node is
	// out of service if a rollout is disrupting it, or if it is NotReady. For a node in spec.skipNodes, being NotReady is ignored.
	controlPlaneDown sets.Set[string]
	foreign          map[string]*v1alpha1.OSUpgradeProgress
}

// unavailability is why a node counts against the budget.
type unavailability int

const (
	available unavailability = iota
	notReady
	disrupted
	rebootingForOther
	deletedInReboot
)

func newBudget(r *run, foreign map[string]*v1alpha1.OSUpgradeProgress) *budget {
	b := &budget{
		size: Budget(r.upgrade.Spec, len(r.nodes)), action: r.upgrade.Spec.Action,
		unavailable: map[string]unavailability{}, controlPlaneDown: sets.New[string](), foreign: foreign,
	}
	for name, p := range foreign {
		if InFlight(p) {
			b.unavailable[name] = rebootingForOther
		}
	}
	for _, n := range r.nodes {
		b.count(n)
	}
	for name, node := range r.world.Nodes {
		down := !component.NodeReady(node) && !slices.Contains(r.upgrade.Spec.SkipNodes, name)
		if (down || !b.isAvailable(name)) && ControlPlane(node) {
			b.controlPlaneDown.Insert(name)
		}
	}
	return b
}

func (b *budget) count(n *nodeView) {
	switch {
	case n.node == nil && (n.phase().Done() || !n.isLost()):
		return
	case n.node == nil:
		b.unavailable[n.name] = deletedInReboot
	case isDisrupted(n):
		b.unavailable[n.name] = disrupted
	case !n.ready() && !n.skipped && b.isAvailable(n.name):
		b.unavailable[n.name] = notReady
	}
	// A Node's labels show whether it is a control-plane node, so the role is unknown if the Node is deleted. The role is also unknown if the
	// managed-node label is missing: the Node may have been deleted and recreated without its old labels, including the role label. To be
	// safe, treat a node whose role is unknown as a control-plane node until its reboot has ended.
	roleUnknown := n.node == nil || !component.ManagedNode(n.node.Labels)
	if roleUnknown && n.progress != nil && !n.phase().Done() && midReboot(n.progress) {
		b.controlPlaneDown.Insert(n.name)
	}
}

// isDisrupted reports whether this rollout has taken the node out of service.
func isDisrupted(n *nodeView) bool {
	switch {
	case n.phase().Active() || n.hasOurCordon():
		return true
	case n.progress == nil || n.phase().Done():
		return false
	}
	return InFlight(n.progress) || (n.phase() == v1alpha1.NodePending && n.retriesGate())
}

func (b *budget) take(n *nodeView) {
	b.unavailable[n.name] = disrupted
	if ControlPlane(n.node) {
		b.controlPlaneDown.Insert(n.name)
	}
}

func (b *budget) isAvailable(node string) bool { return b.unavailable[node] == available }

func (b *budget) left() int { return b.size - len(b.unavailable) }

// disruptedExcept returns the nodes that this rollout has taken out of service, except the given node, in no particular order.
func (b *budget) disruptedExcept(node string) (others []string) {
	for name, why := range b.unavailable {
		if why == disrupted && name != node {
			others = append(others, name)
		}
	}
	return others
}

// whyNoRoom returns the reason why the budget does not allow the node to become unavailable, or "" if the budget allows it.
func (b *budget) whyNoRoom(n *nodeView) string {
	if ControlPlane(n.node) {
		for _, other := range sets.List(b.controlPlaneDown) {
			if other != n.name {
				return "only one control-plane node may be unavailable at a time, and " + b.describe(other)
			}
		}
	}
	left := b.left()
	if !b.isAvailable(n.name) {
		left++ // the node is already counted as unavailable, and must not block itself
	}
	if left > 0 {
		return ""
	}
	// The message names a NotReady node if there is one, because that node may need a person's help, while the others finish by themselves.
	var firstNotReady, firstOther string
	for name, why := range b.unavailable {
		if why == notReady {
			firstNotReady = min(cmp.Or(firstNotReady, name), name)
		} else if name != n.name {
			firstOther = min(cmp.Or(firstOther, name), name)
		}
	}
	return fmt.Sprintf("maxUnavailable is %d, and %s", b.size, b.describe(cmp.Or(firstNotReady, firstOther)))
}

// describe returns a message that names a node and says why the node is out of service.
func (b *budget) describe(node string) string {
	switch b.unavailable[node] {
	case disrupted:
		return "node " + node + " is being " + PastTense(b.action)
	case rebootingForOther:
		return "node " + node + " is rebooting for osupgradeprogress/" + b.foreign[node].Name
	case deletedInReboot:
		return "node " + node + " was deleted while it was rebooting"
	}
	return skipAdvice(node)
}
