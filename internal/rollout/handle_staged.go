package rollout

import (
	"cmp"
	"fmt"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleStaged cordons a staged node as soon as every rule allows the disruption. Any new wait before the cordon belongs in this function.
func handleStaged(r *run, n *nodeView) transition {
	if why := r.scheduler.whyNotDisrupt(n); why != "" {
		if r.upgrade.Spec.Paused && n.rules.takesTurns && n.progress.Status.Reason != v1alpha1.ReasonAwaitingPods {
			// Leave the status unchanged, so that pausing the rollout does not restart a timeout that is already running.
			return stay().waiting(why)
		}
		// It is not this node's turn. If the node had its turn earlier and waited for its test pod, that timeout is already running.
		// waitInService resets that timeout by clearing status.Reason (see statusIn), so the node gets the full timeout on its next turn.
		return waitInService(r, n, v1alpha1.NodeStaged, why).withTestPods(forgetOldTestPod(n))
	}
	fitness := n.fitness()
	if n.running.OtherBuild {
		fitness = ofOtherBuild
	}
	if fitness.Answer == NotYet && n.rules.looksFirst {
		return stay().waiting(describeUnfit(n, fitness)).claiming(claim{place: true})
	}
	if why := cmp.Or(whyStepIsForbidden(r, n), whyNoCopy(r, n)); why != "" {
		return fail(n, why)
	} else if err := checkPodSelector(r.upgrade.Spec.Drain); err != nil && n.rules.takesTurns {
		return fail(n, err.Error())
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
	if !known {
		return lookUpWorkload(r, n)
	}
	if t, waiting := lookAtOldImage(r, n); waiting {
		return t
	}
	if n.node.Spec.Unschedulable {
		// Someone else has cordoned the node. The rollout does not add its cordon annotation, and so will never uncordon the node.
		return ifCleared(r, n, beginDrain(kindDisrupt, r, n, workload))
	}
	return ifCleared(r, n, cordon(n))
}

// lookAtOldImage delays the cordon until the node has shown that it works on the old image, so that a later fault can be told from one that
// was already there. If the node does not show that within the gate's timeout, it fails without having been disturbed.
func lookAtOldImage(r *run, n *nodeView) (_ transition, waiting bool) {
	if r.upgrade.Spec.Gate.Skip || !n.rules.looksFirst {
		return stay(), false
	}
	query := gate.Query{Node: n.name}
	pods, known := r.world.Lists[query]
	if !known || r.world.TestPods == nil {
		return lookUp(Lookups{NeedsLists: []gate.Query{query}, NeedsTestPods: r.world.TestPods == nil}), true
	}
	found := findOldFault(r, n)
	if found.first != nil {
		return *found.first, true
	}
	status := n.statusIn(v1alpha1.NodeStaged, v1alpha1.ReasonAwaitingPods, "on the old image, "+found.fault.Message)
	if !found.fault.None() {
		if !n.hasPassed(status.Since.Add(r.gateTimeout())) {
			return report(n, status).withTestPods(found.testPods).recheckAt(nextPoll(n, found.fault)), true
		}
		return failUndisturbed(r, n, found.fault), true
	}

	if r.world.TestPods[newTestPod(n.progress, oldRound).Name].ResolvesNames && !status.ResolvesNames {
		status.ResolvesNames, status.Message = true, ""
		return report(n, status), true
	}
	// The gate ignores pods that were not running steadily before the drain. Without this wait, the gate would ignore a pod that is still
	// recovering from an earlier bad image, although that pod is the most likely to break again.
	pod := gate.Unsettled(pods, component.ReadyCondition(n.node).LastTransitionTime.Time, n.now)
	status.Message = fmt.Sprintf("pod %s has only just started, so the drain waits to see whether the pod stays up", pod)
	return report(n, status).recheckAt(n.now.Add(gate.Poll)), pod != "" && !n.hasPassed(status.Since.Add(2*gate.SteadyAfter))
}

// failUndisturbed fails a node for a lasting fault on the old image.
// An evicted pod may fail because of the old image of the node that it has moved to. That node's upgrade waits for this one, so the next try
// treats such a workload as already failing. A workload that a gate has judged stays expected, because the new image may break it too.
func failUndisturbed(r *run, n *nodeView, fault gate.Fault) transition {
	fault.Cause = v1alpha1.CauseSite
	fault, first := diagnose(r, fault)
	if first != nil {
		return *first
	}
	message := fmt.Sprintf("after %s on the old image, %s; the node was not disturbed", r.gateTimeout(), fault.Message)
	status := n.failedStatus(v1alpha1.NodeFailed, v1alpha1.CauseSite, message)
	if status.Gate != nil && status.Gate.Attempt == 0 && isOnOtherOldNodes(r, n, fault) {
		status.Gate = status.Gate.DeepCopy()
		status.Gate.Replicas, status.Gate.AddOns = nil, v1alpha1.ExpectedAddOns{}
	}
	return updateStatus(kindReport, n, status)
}

func isOnOtherOldNodes(r *run, n *nodeView, fault gate.Fault) bool {
	for _, node := range fault.Nodes {
		if _, isOld := r.oldImageSince(node); !isOld || node == n.name {
			return false
		}
	}
	return len(fault.Nodes) > 0
}

// findOldFault runs the test pod, and checks what an earlier attempt expected. A rollback is never held up by either, because the image
// that it leaves may be what has broken them.
func findOldFault(r *run, n *nodeView) (found finding) {
	if r.upgrade.Spec.Action == v1alpha1.ActionRollback {
		return found
	}
	found.fault, found.testPods = checkTestPod(r, n, oldRound)
	if earlier := n.progress.Status.Gate; found.fault.None() && earlier != nil {
		result := r.cluster.BeforeRetry(n.name, earlier, displacedReplicas(r))
		if found.fault = result.Fault; result.Missing.Any() {
			found.first = new(lookUpMissing(result.Missing))
		}
	}
	return found
}

// forgetOldTestPod returns the change that deletes the test pod of lookAtOldImage, whose success is good only for the turn that ran it.
func forgetOldTestPod(n *nodeView) testPodChanges {
	if n.progress.Status.Reason != v1alpha1.ReasonAwaitingPods {
		return testPodChanges{}
	}
	return testPodChanges{remove: []string{newTestPod(n.progress, oldRound).Name}}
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
		return ifCleared(r, n, startJob(n, job)), true
	}
	status := n.statusIn(v1alpha1.NodeStaged, v1alpha1.ReasonAwaitingJob, fault.Message)
	timeoutMessage := fmt.Sprintf("%s within %s", fault.Message, r.nodeTimeout())
	return reportUntil(n, status, status.Since.Add(r.nodeTimeout()), timeoutMessage).recheckAt(n.now.Add(gate.Poll)), true
}
