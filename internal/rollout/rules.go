package rollout

import "github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"

// attemptRules says which of a rollout's rules apply to a node's current attempt. The handlers ask these, and not which way the node goes.
type attemptRules struct {
	// takesTurns: a pause, a window, a halt, the canary and the order of the nodes can hold the node up. They may do so for ever, whereas
	// any other attempt fails after spec.nodeTimeout, because it blocks the rollout while the upgrade's phase still says Running.
	takesTurns bool
	// looksFirst: before its cordon and its reboot, the node waits for its agent, its pods, the beforeNode Job and the upgraded nodes.
	looksFirst bool
	// judgesImage: the attempt tests an image. Its drain records a baseline and evicts pinned pods last, and its reboot begins a trial.
	judgesImage bool
	// rebootsRegardless: the node would reboot at its trial's deadline anyway. So it needs no share of the budget, need not be Ready or
	// fully drained, and cannot be skipped.
	rebootsRegardless bool
	// needsWitness: the node leaves a confirmed image only once the workload that failed on it is seen to work on the old image.
	needsWitness bool
}

var (
	goingForward = attemptRules{takesTurns: true, looksFirst: true, judgesImage: true}
	// goingBack is for a node that returns from a confirmed slot, and leavingTrial for one that returns from an unconfirmed slot.
	goingBack    = attemptRules{needsWitness: true}
	leavingTrial = attemptRules{rebootsRegardless: true}
)

func rulesFor(n *nodeView) attemptRules {
	switch {
	case !n.isGoingBack():
		return goingForward
	case n.progress.Status.Agent != nil && n.progress.Status.Agent.State == v1alpha1.AgentTrial:
		return leavingTrial
	}
	return goingBack
}
