package rollout

import (
	"fmt"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleStaged cordons a staged node, once every rule allows that. A wait that must come before the cordon belongs here.
func handleStaged(r *run, n *nodeView) transition {
	if why := r.scheduler.whyNotDisrupt(n); why != "" {
		if r.upgrade.Spec.Paused && !n.isGoingBack() { // a pause restarts no clock
			return stay().waiting(why)
		}
		// It is no longer this node's turn. Clearing the status's reason gives a blocked drain its full timeout in the next turn.
		return waitInService(r, n, v1alpha1.NodeStaged, why)
	}
	if n.running.AgentProblem() != "" && !n.isGoingBack() {
		return stay().waiting(agentWait(n)).claiming(claim{place: true})
	}
	if why := whyStepIsForbidden(r, n); why != "" {
		return fail(n, why)
	}
	// The node takes its share of the budget even if it has to wait for something, so that the order is kept.
	return prepareCordon(r, n).claiming(claim{budget: true})
}

// prepareCordon runs the last checks on a node whose turn has come, and then cordons the node.
func prepareCordon(r *run, n *nodeView) transition {
	if t, waiting := r.watch.hold(n); waiting {
		return t
	}
	// The Job runs before anything is asked of the node's pods, because the Job may be what moves them.
	if t, waiting := awaitJobBefore(r, n); waiting {
		return t
	}
	workload, known := r.world.workloadOf(n.name)
	switch {
	case !known:
		return lookUp(Lookups{NeedsPods: []string{n.name}})
	case workload.Obstacle != "" && !n.isLeavingTrial():
		// A pod that may not be evicted gets as long to go away as a drain would give it.
		status := n.statusIn(v1alpha1.NodeStaged, v1alpha1.ReasonDrainBlocked, "cannot be drained: "+workload.Obstacle)
		return reportUntil(n, status, status.Since.Add(r.drainTimeout()), status.Message).recheckAt(n.now.Add(5 * drainPoll))
	}
	if t, waiting := awaitUnsettledPods(r, n); waiting {
		return t
	}
	if n.node.Spec.Unschedulable { // someone else has cordoned the node, so we neither mark nor lift that cordon
		return beginDrain(kindDisrupt, r, n, workload)
	}
	return cordon(n)
}

// awaitUnsettledPods waits for a pod that has only just started to prove steady, or to crash again.
// Otherwise the gate would ignore the very pod that the last bad image broke.
func awaitUnsettledPods(r *run, n *nodeView) (_ transition, waiting bool) {
	if r.upgrade.Spec.Gate.Skip || n.isGoingBack() {
		return stay(), false
	}
	query := gate.Query{Node: n.name}
	pods, known := r.world.Lists[query]
	if !known {
		return lookUp(Lookups{NeedsLists: []gate.Query{query}}), true
	}
	pod := gate.Unsettled(pods, readyCondition(n.node).LastTransitionTime.Time, n.now)
	if pod == "" {
		return stay(), false
	}
	status := n.statusIn(v1alpha1.NodeStaged, v1alpha1.ReasonAwaitingPods, fmt.Sprintf("pod %s has only just started, and the gate waits to see whether it stays up", pod))
	return report(n, status).recheckAt(n.now.Add(gate.Poll)), !n.hasPassed(status.Since.Add(2 * gate.SteadyAfter))
}

func awaitJobBefore(r *run, n *nodeView) (_ transition, waiting bool) {
	if r.upgrade.Spec.BeforeNode == "" || n.isGoingBack() {
		return stay(), false
	}
	job := newJob(n.progress, r.upgrade.Spec.BeforeNode, "before", n.running.Version)
	state, known := r.world.Jobs[job.Name]
	fault := state.fault(job)
	switch {
	case !known:
		return lookUp(Lookups{NeedsJobs: []Job{job}}), true
	case state.Complete:
		return stay(), false
	case fault.Final:
		return fail(n, fault.Message), true
	case !state.Exists:
		return startJob(n, job), true
	}
	status := n.statusIn(v1alpha1.NodeStaged, v1alpha1.ReasonAwaitingJob, fault.Message)
	timeoutMessage := fmt.Sprintf("%s within %s", fault.Message, r.nodeTimeout())
	return reportUntil(n, status, status.Since.Add(r.nodeTimeout()), timeoutMessage).recheckAt(n.now.Add(gate.Poll)), true
}
