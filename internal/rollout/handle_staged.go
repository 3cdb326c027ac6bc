package rollout

import (
	"fmt"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleStaged cordons a staged node as soon as every rule allows the disruption. Any new wait before the cordon belongs in this function.
func handleStaged(r *run, n *nodeView) transition {
	if why := r.scheduler.whyNotDisrupt(n); why != "" {
		if r.upgrade.Spec.Paused && n.rules.takesTurns {
			// Leave the status unchanged, so that pausing the rollout does not restart a timeout that is already running.
			return stay().waiting(why)
		}
		// It is not this node's turn. If the node had its turn earlier and a pod blocked the drain, the drain timeout is already running.
		// waitInService resets that timeout by clearing status.Reason (see statusIn), so the node gets the full timeout on its next turn.
		return waitInService(r, n, v1alpha1.NodeStaged, why)
	}
	if fitness := n.fitness(); fitness.Answer == NotYet && n.rules.looksFirst {
		return stay().waiting(describeUnfit(n, fitness)).claiming(claim{place: true})
	}
	if why := whyStepIsForbidden(r, n); why != "" {
		return fail(n, why)
	}
	// The node counts against the maxUnavailable budget even if prepareCordon makes it wait, so that no later node overtakes it.
	return prepareCordon(r, n).claiming(claim{budget: true})
}

// prepareCordon runs the last checks on a node whose turn has come, and then cordons the node.
func prepareCordon(r *run, n *nodeView) transition {
	if t, waiting := r.watch.hold(n); waiting {
		return t
	}
	// The user's beforeNode Job runs before the node's pods are checked, because the Job may be what moves the pods off the node.
	if t, waiting := awaitJobBefore(r, n); waiting {
		return t
	}
	workload, known := r.world.workloadOf(n.name)
	switch {
	case !known:
		return lookUp(Lookups{NeedsPods: []string{n.name}, Drain: r.upgrade.Spec.Drain})
	case workload.Obstacle != "" && !n.rules.rebootsRegardless:
		// A pod that may not be evicted blocks the drain. Wait up to the drain timeout for the pod to go away, and then fail the node.
		status := n.statusIn(v1alpha1.NodeStaged, v1alpha1.ReasonDrainBlocked, "the node cannot be drained: "+workload.Obstacle)
		return reportUntil(n, status, status.Since.Add(r.drainTimeout()), status.Message).recheckAt(n.now.Add(5 * drainPoll))
	}
	if t, waiting := awaitUnsettledPods(r, n); waiting {
		return t
	}
	if n.node.Spec.Unschedulable {
		// Someone else has cordoned the node. The rollout does not add its cordon annotation, and so will never uncordon the node.
		return beginDrain(kindDisrupt, r, n, workload)
	}
	return cordon(n)
}

// awaitUnsettledPods delays the cordon while it is too early to tell whether a pod on the node is healthy: the pod has only just restarted,
// or is still starting after a boot. The wait lasts at most twice gate.SteadyAfter.
// The gate ignores pods that were not running steadily before the drain. Without this wait, the gate would ignore a pod that is still
// recovering from an earlier bad image, although that pod is the most likely to break again.
func awaitUnsettledPods(r *run, n *nodeView) (_ transition, waiting bool) {
	if r.upgrade.Spec.Gate.Skip || !n.rules.looksFirst {
		return stay(), false
	}
	query := gate.Query{Node: n.name}
	pods, known := r.world.Lists[query]
	if !known {
		return lookUp(Lookups{NeedsLists: []gate.Query{query}}), true
	}
	pod := gate.Unsettled(pods, component.ReadyCondition(n.node).LastTransitionTime.Time, n.now)
	if pod == "" {
		return stay(), false
	}
	status := n.statusIn(v1alpha1.NodeStaged, v1alpha1.ReasonAwaitingPods, fmt.Sprintf("pod %s has only just started, so the drain waits to see whether the pod stays up", pod))
	return report(n, status).recheckAt(n.now.Add(gate.Poll)), !n.hasPassed(status.Since.Add(2 * gate.SteadyAfter))
}

func awaitJobBefore(r *run, n *nodeView) (_ transition, waiting bool) {
	if r.upgrade.Spec.BeforeNode == "" || !n.rules.looksFirst {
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
