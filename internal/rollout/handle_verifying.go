package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleVerifying takes a rebooted node through its gate and its soak, until the controller can decide whether the node keeps the new
// image. A node's trial continues even if the rollout is paused or aborted, or the node is skipped. Ending the trial early would either
// make an unproven image permanent or roll a good image back.
func handleVerifying(r *run, n *nodeView) transition {
	if n.isOnTrial() && !r.watch.condemned.None() {
		return goBack(n, r.watch.condemned)
	}
	return renewTrialOr(r, n, verify(r, n))
}

func verify(r *run, n *nodeView) transition {
	switch leaving := n.reasonToLeave(); {
	case n.hasOurCordon():
		// Uncordon the node before the gate begins, because some of the pods that the gate waits for can run only on this node.
		return uncordon(n)
	case leaving != "" && !midReboot(n.progress):
		return reportPhase(n, v1alpha1.NodeSkipped, fmt.Sprintf("%s; the node has rebooted but has not passed its gate, and stays on %s", leaving, n.running.Version))
	case !n.gateHasBegun() && r.upgrade.Spec.Gate.Skip:
		return beginGate(n, "")
	case !n.gateHasBegun():
		return beginGate(n, awaitingTestPod).withTestPods(testPodChanges{create: []TestPod{newTestPod(n.progress, firstRound)}})
	}
	wait := waitAfterReboot(r, n)
	found := inspect(r, n, wait)
	switch {
	case found.first != nil:
		return *found.first
	case found.fault.None():
		return soakThenPass(r, n, wait, found.restarts)
	}
	status, fault := wait.faultStatus(found.fault, "")
	if !fault.Broken && slices.ContainsFunc(r.nodes, hasStoppedPinnedPods) {
		// The rollout itself may have interrupted the soak, by stopping a pod that this node's pods depend on.
		status.Gate.Lapses = min(status.Gate.Lapses, wait.gate.Lapses)
	}
	if fault.Final {
		return failGate(r, n, fault)
	}
	return report(n, status).withTestPods(found.testPods).recheckAt(nextPoll(n, fault))
}

func beginGate(n *nodeView, message string) transition {
	status := n.statusIn(v1alpha1.NodeVerifying, v1alpha1.ReasonGate, message)
	status.Gate = copyOfGate(n.progress)
	status.Gate.Attempt, status.Gate.Since = status.Attempt, microTime(n.now)
	status.Gate.Soaked, status.Gate.Lapses, status.Gate.Restarts, status.Gate.FinalCheck = false, 0, nil, nil
	// The old image may itself be what breaks a workload. If this node waited for ever, the release that mends it would reach no other node.
	status.Gate.IgnoresOldImage = n.progress.Spec.Step == "" && n.progress.Spec.Retries > 1
	return report(n, status)
}

func waitAfterReboot(r *run, n *nodeView) gateWait {
	expected := copyOfGate(n.progress)
	return gateWait{node: n, phase: v1alpha1.NodeVerifying, faultReason: v1alpha1.ReasonGate, start: expected.Since.Time, timeout: r.gateTimeout(), gate: expected}
}

// nextPoll returns the time of the next check of the gate. The interval is shorter while the gate waits for a newly created test pod,
// because such a pod usually finishes within seconds.
func nextPoll(n *nodeView, fault gate.Fault) time.Time {
	if fault.Broken && n.now.Sub(fault.Since) < testPodRetry {
		return n.now.Add(TestPodPoll)
	}
	return n.now.Add(gate.Poll)
}

// finding is the result of one inspection of a node in its gate.
type finding struct {
	// first holds a transition, such as a lookup, that must happen before the node can be judged. It is nil if the node can be judged now.
	first    *transition
	fault    gate.Fault
	testPods testPodChanges
	restarts map[string]int32
	// lacksWitness is set if the workload that failed on the new image has no working pod on the old one.
	lacksWitness bool
}

// inspect returns the first fault that it finds. It checks, in this order: the node itself, the test pod, the node's workloads, the nodes
// that have already passed, and the user's afterNode Job. With spec.gate.skip, it checks neither the test pod nor the workloads. Once the
// soak has begun, it no longer checks the test pod or the Job.
func inspect(r *run, n *nodeView, wait gateWait) finding {
	if fault := nodeFault(n); !fault.None() {
		return finding{fault: fault}
	}
	var found finding
	if !r.upgrade.Spec.Gate.Skip {
		if found = inspectPods(r, n, wait, true); found.first != nil {
			return found
		}
	}
	if found.fault.None() {
		found.fault = r.watch.faultFor(n)
	}
	if !found.fault.None() || r.upgrade.Spec.AfterNode == "" || wait.gate.Soaked {
		return found
	}
	job := newJob(n.progress, r.upgrade.Spec.AfterNode, "after", wait.gate.FromVersion)
	switch state, known := r.world.Jobs[job.Name]; {
	case !known:
		found.first = new(lookUp(Lookups{NeedsJobs: []Job{job}}))
	case !state.Exists && state.Problem == "":
		found.first = new(startJob(n, job))
	default:
		found.fault = state.fault(job)
	}
	return found
}

// inspectPods checks the test pod, if that is asked for and the soak has not begun, and then the node's workloads.
func inspectPods(r *run, n *nodeView, wait gateWait, withTestPod bool) (found finding) {
	if withTestPod && !wait.gate.Soaked {
		if r.world.TestPods == nil {
			return finding{first: new(lookUp(Lookups{NeedsTestPods: true}))}
		}
		if found.fault, found.testPods = checkTestPod(r, n, firstRound); !found.fault.None() && found.fault.Message != noDNS {
			return found
		}
	}
	result := r.cluster.AfterReboot(n.name, wait.gate, displacedReplicas(r), wait.isSoaking())
	if result.Missing.Any() {
		return finding{first: new(lookUpMissing(result.Missing))}
	}
	wait.gate.Replicas = result.Replicas
	// A pod that fails says more than the DNS that fails because of it, so the test pod waits for the other pods.
	if !result.Fault.None() {
		return finding{fault: result.Fault}
	}
	found.restarts = result.Restarts
	return found
}

// nodeFault returns the fault that the Node or the agent's report shows, or the zero Fault if they show none.
func nodeFault(n *nodeView) gate.Fault {
	p := n.progress
	_, target := p.Request()
	switch {
	case n.isOnTrial() && !releases.SameVersion(p.Status.Agent.RunningVersion, target):
		return gate.Fault{Message: fmt.Sprintf("the node came back with %s, not %s", p.Status.Agent.RunningVersion, target), Broken: true, Final: true}
	case !n.ready():
		return gate.Fault{Message: "the node is NotReady", Broken: true, Silent: true}
	case accepted(p) && !n.hasBooted() && !n.isOnTrial():
		return gate.Fault{Message: "the node has rebooted again, and its agent has not answered since", Broken: true, Silent: true}
	case !accepted(p) && target != "" && !n.running.Is(target):
		return gate.Fault{Message: "the controller can no longer verify that the node runs " + target, Broken: true, Silent: true}
	}
	return gate.Fault{}
}

// displacedReplicas counts, by workload, the pods that were evicted from nodes which are still cordoned. The replacements of those pods may
// be unschedulable until the cordon is lifted.
func displacedReplicas(r *run) map[gate.Query]int32 {
	displaced := map[gate.Query]int32{}
	for _, n := range r.nodes {
		if n.node == nil || !n.node.Spec.Unschedulable || n.progress == nil || n.progress.Status.Gate == nil {
			continue
		}
		for _, e := range n.progress.Status.Gate.Replicas {
			displaced[gate.QueryFor(e)] += e.Evicted
		}
	}
	return displaced
}

// soakThenPass starts or continues the soak of a node that has no fault at the moment. When the soak is over, the node passes its gate.
// If the user has configured a soak, the node must first pass finalCheck.
func soakThenPass(r *run, n *nodeView, wait gateWait, restarts map[string]int32) transition {
	soak, subject := r.soak(), "the node"
	if gate.WatchesPods(wait.gate) && !r.upgrade.Spec.Gate.Skip {
		soak, subject = max(soak, gate.MinSoak), "the node and its pods"
	}
	if soak == 0 {
		return pass(r, n, restarts)
	}
	message := fmt.Sprintf("%s must stay Ready for %s", subject, soak)
	if n.isOnTrial() {
		message = "on trial: " + message
		if warning := n.progress.Status.Agent.Message; warning != "" {
			message += "; " + warning
		}
	}
	status := wait.soakStatus(message, restarts)
	// If the node became Ready after the soak began, it must have been NotReady between two checks, so the soak restarts. A transition time
	// in the future is ignored, because a board's clock may be wrong.
	if becameReady := component.ReadyCondition(n.node).LastTransitionTime.Time; becameReady.After(status.Since.Time) && !becameReady.After(n.now) {
		status.Since = microTime(n.now)
	}
	switch end := status.Since.Add(soak); {
	case !n.hasPassed(end):
		status.Gate.FinalCheck = nil
		return report(n, status).recheckAt(end).recheckAt(n.now.Add(gate.Poll))
	case r.soak() == 0:
		// No soak is configured, so the node has only waited for gate.MinSoak. Its first test pod has therefore run very recently, and finalCheck
		// is not needed.
		return pass(r, n, restarts)
	}
	return finalCheck(r, n, status)
}

// finalCheck lets a node pass its gate at the end of its soak, once the kubelet has shown that it is still alive. The kubelet must renew
// its Lease. Unless spec.gate.skip is set, it must also run a second test pod. The check is needed because a node and its pods stay Ready
// for most of a minute after the kubelet dies.
// To detect a renewal, finalCheck compares the Lease's renewal time with the value from when the check began. It does not compare with the
// current time, because a board's clock may be wrong.
func finalCheck(r *run, n *nodeView, status v1alpha1.OSUpgradeProgressStatus) transition {
	lease, known := r.world.Leases[n.name]
	if !known || r.world.TestPods == nil {
		return lookUp(Lookups{NeedsLeases: []string{n.name}, NeedsTestPods: true})
	}
	status.Gate.FinalCheck = cmp.Or(status.Gate.FinalCheck, &v1alpha1.FinalCheck{Since: *microTime(n.now), Lease: lease})
	var fault gate.Fault
	var testPods testPodChanges
	if !r.upgrade.Spec.Gate.Skip {
		fault, testPods = checkTestPod(r, n, finalRound)
	}
	if lease == "" || lease == status.Gate.FinalCheck.Lease {
		fault = gate.Fault{Message: "the kubelet has not renewed its Lease", Broken: true, Silent: true}
	}
	since := status.Gate.FinalCheck.Since.Time
	clock := gate.Clock{Start: since, FaultSince: since, Timeout: r.gateTimeout()}
	fault = clock.Judge(fault, n.now)
	switch {
	case fault.None():
		return pass(r, n, status.Gate.Restarts)
	case fault.Final:
		return failGate(r, n, fault)
	}
	status.Message = "the soak is over, and the final check has not passed yet: " + fault.Message
	return report(n, status).withTestPods(testPods).recheckAt(nextPoll(n, fault))
}

// pass handles a node that has passed its gate. A node that is not on trial succeeds at once. For a node on trial, pass first waits for the
// lookups that check the health of the other upgraded nodes. It then tells the agent to confirm the slot, unless the rollout is a drill,
// which only tests the fallback (see withholdConfirmation).
func pass(r *run, n *nodeView, restarts map[string]int32) transition {
	status := n.progress.Status
	switch {
	case !maps.Equal(restarts, status.Gate.Restarts):
		// The status does not hold the pods' current restart counts yet. Record them before the node passes, because the later health checks
		// (newWatch) detect new restarts by comparing with these counts.
		status.Gate = status.Gate.DeepCopy()
		status.Gate.Restarts = restarts
		return report(n, status)
	case !n.isOnTrial():
		return reportPhase(n, v1alpha1.NodeSucceeded, "").withTestPods(removeTestPods(r, n))
	case r.watch.missing.Any():
		return lookUpMissing(r.watch.missing)
	case r.upgrade.Spec.Drill:
		return withholdConfirmation(r, n).withTestPods(removeTestPods(r, n))
	}
	verdict := confirm(r, n, "", "")
	if verdict.kind == kindVerdict {
		verdict.testPods = removeTestPods(r, n)
	}
	return verdict
}

// failGate handles a node that has failed its gate with a final fault (see gate.Fault.Final). It either sends the node back to its
// previous image, or leaves the node on the new image. If the node has already fallen back by itself, failGate marks it as failed.
// The rollout halts in every case.
func failGate(r *run, n *nodeView, fault gate.Fault) transition {
	fault, first := diagnose(r, fault)
	if first != nil {
		return *first
	}
	others, sendsBack := blameFor(r, n, fault), workloadsSendBack(r.upgrade.Spec)
	// A node that has passed had a soak on this image without the fault, so the fault does not date from its reboot.
	isSuspected := slices.Contains(fault.Nodes, n.name) && fault.Cause != v1alpha1.CauseSite && !n.progress.Status.Gate.Passed
	failsOnNewImage := fault.Broken || r.upgrade.Spec.Drill || (sendsBack && slices.ContainsFunc(fault.Nodes, r.cluster.Upgraded))
	stays := fault.Message + "; the node stays on " + n.running.Version
	if sendsBack {
		stays += ", because " + cmp.Or(whyNotGoBack(r, n), "the new image might not be the cause")
	}
	var t transition
	switch {
	case n.isOnTrial() && failsOnNewImage:
		t = goBack(n, fault)
	case n.isOnTrial():
		t = confirm(r, n, stays, causeIfItStays(n, fault))
	case midReboot(n.progress):
		t = endIn(n, v1alpha1.NodeFailed, v1alpha1.CauseUnknown, fault.Message+"; the new slot was not confirmed, so the node has fallen back to "+VersionBefore(n.progress))
	case sendsBack && isSuspected && whyNotGoBack(r, n) == "":
		t = goBack(n, fault)
	default:
		t = endIn(n, v1alpha1.NodeFailed, causeIfItStays(n, fault), stays)
	}
	t.blame = others
	return t
}
