package rollout

import (
	"fmt"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file has the handlers that record a node's result, and the handlers for nodes that already have a result.

// handleFailing records the failure that the agent's report shows. The phase becomes RolledBack if the node has come back from an upgrade's
// reboot with its old version, and Failed otherwise.
func handleFailing(_ *run, n *nodeView) transition {
	if t, wasLost := repeatVerdict(n); wasLost {
		return t
	}
	action, _ := n.progress.Request()
	message := n.failure()
	if status := n.progress.Status; n.gateHasBegun() && status.Reason == v1alpha1.ReasonGate && status.Message != "" {
		message += "; the gate's last status was: " + status.Message
	}
	report := n.progress.Status.Agent
	switch fellBack := releases.SameVersion(report.RunningVersion, n.rebootOrder().FromVersion); {
	case !n.hasBooted() && inBoot(n.node, n.rebootOrder().BootID), n.progress.Spec.Order == nil, !n.rules.judgesImage:
		return fail(n, message)
	case !fellBack && n.hasBooted() && n.progress.Spec.Trial == nil:
		return endIn(n, v1alpha1.NodeFailed, v1alpha1.CauseImage, message)
	case !fellBack && n.hasBooted():
		// The new image would have waited for its verdict, so someone has put another one on the node.
		return fail(n, message)
	case action == v1alpha1.ActionUpgrade && n.hasBooted():
		return endIn(n, v1alpha1.NodeRolledBack, causeByEvidence(n, v1alpha1.CauseUnknown), message)
	}
	return endIn(n, v1alpha1.NodeFailed, causeByEvidence(n, v1alpha1.CauseUnknown), message)
}

// handleLeaving returns the node to service, and ends its part in the rollout.
func handleLeaving(_ *run, n *nodeView) transition {
	switch p := n.progress; {
	case n.isGoingBack() && n.node != nil:
		return releaseThen(n, fail(n, n.reasonToLeave()+", so the node was not rolled back, and stays on "+n.running.Version))
	case p.DeletionTimestamp != nil && hasFinalizer(p) && !accepted(p):
		// The progress object is being deleted before the agent has accepted a reboot. Let the deletion finish without recording a result,
		// because a new progress object will be created in its place.
		return releaseThen(n, update(kindWithdraw, p, WithoutFinalizer(p)))
	}
	return releaseThen(n, reportPhase(n, v1alpha1.NodeSkipped, n.reasonToLeave()))
}

// handleFinished handles a node whose attempt has ended.
func handleFinished(r *run, n *nodeView) transition {
	if !n.phase().IsFailure() || n.skipped {
		return tidyUp(r, n)
	}
	// The node may have timed out before its agent could report a restore.
	if t, wasLost := repeatVerdict(n); wasLost {
		return t
	}
	status := n.progress.Status
	if message := withRestore(n.progress, status.Message); message != status.Message {
		status.Message = message
		return report(n, status)
	}
	return retryOr(r, n, tidyUp(r, n))
}

// tidyUp lifts the rollout's cordon, unless the node failed in the middle of its reboot. It also marks a failed node as Skipped, or removes
// the finalizer from the progress object, under the conditions described below.
func tidyUp(r *run, n *nodeView) transition {
	p, failed := n.progress, n.phase().IsFailure()
	retriedAfterReboot := p.Spec.Step == "" && p.Status.Agent != nil
	rebooted := accepted(p) || midReboot(p) || p.Spec.GoBack != nil || retriedAfterReboot
	isStillNeeded := rebooted || onlySupplies(p)
	switch {
	case failed && midReboot(p) && !n.hasOutlivedReboot() && (n.reasonToLeave() == "" || n.isLost()):
		// The node failed while its reboot was unfinished, so it may still go down or come back. The cordon stays until the node is
		// back, or a person skips it or aborts the rollout.
		return stay()
	case failed && (n.skipped || (n.node == nil && !p.HasRebooted())):
		// A failed node becomes Skipped if a person skips it, or if its Node was deleted and it was never told to reboot. If the node was
		// told to reboot, the new image may be the reason why the Node is gone, so the node stays failed until a person skips it.
		return releaseThen(n, reportPhase(n, v1alpha1.NodeSkipped, n.reasonToLeave()+"; the earlier failure was: "+p.Status.Message))
	case hasFinalizer(p) && (!isStillNeeded || r.upgrade.Status.StartedAt == nil):
		// Remove the finalizer if the node has not rebooted, or if the upgrade has been deleted (sweep then passes a placeholder upgrade, whose
		// StartedAt is nil). A node that has rebooted keeps the finalizer on its progress object until the upgrade ends. If that object were
		// deleted earlier, the rollout would create a new one, and could write the image to the node again.
		return releaseThen(n, update(kindWithdraw, p, WithoutFinalizer(p)))
	}
	return releaseThen(n, stay())
}

// handleRechecking handles a node that had already succeeded, or had been skipped as up to date, and has rebooted since. It waits for the
// agent to report the running version. It fails the node if that version is not the target, or if no report arrives within the node
// timeout.
func handleRechecking(r *run, n *nodeView) transition {
	switch {
	case n.failure() != "":
		// kindConclude makes the controller read the objects from the API server before it fails the node. A stale cache could show the
		// version from an earlier boot as the running version.
		return updateStatus(kindConclude, n, n.failedStatus(v1alpha1.NodeFailed, v1alpha1.CauseSite, n.failure()))
	case n.running.Unknown():
		status := n.statusIn(n.phase(), v1alpha1.ReasonAwaitingAgent,
			"the node has rebooted since it reached the target version, and its agent has not reported the running version")
		return reportUntil(n, status, status.Since.Add(r.nodeTimeout()), fmt.Sprintf("%s within %s", status.Message, r.nodeTimeout()))
	case n.phase() == v1alpha1.NodeSkipped:
		return report(n, upToDateStatus(n))
	}
	return reportPhase(n, n.phase(), "")
}

// handleDegraded handles a node that became unhealthy after it had passed its gate. If the node does not recover within the gate timeout,
// the node fails, which halts the rollout. Meanwhile, watch.hold decides whether other nodes must wait before their cordon or reboot.
func handleDegraded(r *run, n *nodeView) transition {
	switch {
	case n.laterFault.None() && r.watch.missing.Any():
		return lookUpMissing(r.watch.missing)
	case n.laterFault.None():
		return reportPhase(n, v1alpha1.NodeSucceeded, "")
	}
	status := n.statusIn(v1alpha1.NodeSucceeded, v1alpha1.ReasonDegraded, "the node had passed its gate, but now "+n.laterFault.Message)
	if !n.hasPassed(status.Since.Add(r.gateTimeout())) {
		return report(n, status).recheckAt(n.now.Add(gate.Poll))
	}
	fault, first := diagnose(r, n.laterFault)
	if first != nil {
		return *first
	}
	cause := causeIfItStays(n, fault)
	message := fmt.Sprintf("the node had passed its gate, but now %s; the node has not recovered within %s", fault.Message, r.gateTimeout())
	if _, version := n.progress.Request(); version != "" {
		message += " and stays on " + version + suspicion(cause)
	}
	status = n.failedStatus(v1alpha1.NodeFailed, cause, message)
	status.Reason, status.Gate = v1alpha1.ReasonDegraded, copyOfGate(n.progress)
	status.Gate.Passed = true
	return updateStatus(kindConclude, n, status)
}

// suspicion returns the words that end the message about a node that stays on the new image.
func suspicion(cause v1alpha1.Cause) string {
	if cause == v1alpha1.CauseSite {
		return ""
	}
	return "; that image is the likely cause"
}
