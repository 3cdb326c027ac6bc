package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleWentBack handles a node that runs its previous image again. It uncordons the node, and runs the gate once more, to see whether the
// old image cures the fault.
func handleWentBack(r *run, n *nodeView) transition {
	switch {
	case n.hasOurCordon():
		return uncordon(n)
	case !n.gateHasBegun():
		return beginGate(n, "")
	}
	back, wait, suspect := n.progress.Spec.GoBack, waitAfterReboot(r, n), suspectOf(n)
	found := inspectOldImage(r, n, wait, suspect == v1alpha1.CauseImage)
	message, isLeaving := back.Cause+"; the node went back to "+back.Version, n.reasonToLeave() != ""
	switch {
	case found.first != nil:
		return *found.first
	case found.fault.None() && back.IsDrill():
		return concludeDrill(n)
	case found.fault.None():
		if found.lacksWitness {
			suspect = v1alpha1.CauseUnknown
		}
		soak := timeToFailAgain(r, back)
		status := wait.soakStatus(fmt.Sprintf("the pods must stay ready on the old image for %s, to show that the new image was the cause", soak), found.restarts)
		if end := status.Since.Add(soak); suspect == v1alpha1.CauseImage && back.Pod != "" && !n.hasPassed(end) {
			return report(n, status).recheckAt(end).recheckAt(n.now.Add(gate.Poll))
		}
		return endIn(n, v1alpha1.NodeRolledBack, suspect, message)
	}

	status, judged := wait.faultStatus(found.fault, "")
	isSameFault := found.fault.Pod == back.Pod || (back.Workload.Owner != "" && found.fault.Workload == queryOf(back.Workload))
	if isLasting := judged.Final || (wait.isSoaking() && isSameFault); !isLasting && isLeaving {
		return endIn(n, v1alpha1.NodeRolledBack, v1alpha1.CauseUnknown, message)
	} else if !isLasting {
		return report(n, status).withTestPods(found.testPods).recheckAt(n.now.Add(gate.Poll))
	}
	message += ", but a fault remains: " + found.fault.Message
	isOnNewImage := len(found.fault.Nodes) > 0 && !slices.ContainsFunc(found.fault.Nodes, func(node string) bool { return !r.cluster.Upgraded(node) })
	if !isOnNewImage || suspect != v1alpha1.CauseImage {
		return endIn(n, v1alpha1.NodeRolledBack, v1alpha1.CauseSite, message)
	}
	// The workload has moved to other nodes with the new image. They must give it up to the old image before it can show the cause.
	fault, first := diagnose(r, found.fault)
	if first != nil {
		return *first
	}
	t := endIn(n, v1alpha1.NodeRolledBack, causeIfItStays(n, fault), message)
	t.blame = blameFor(r, n, fault)
	return t
}

// timeToFailAgain returns how long a workload must stay ready on the old image. A pod that exits on any image is ready for a while after each
// start, so it gets longer than it lasted on the new image.
func timeToFailAgain(r *run, back *v1alpha1.GoBack) time.Duration {
	return min(max(r.shortSoak(), 3*time.Duration(back.RanSeconds)*time.Second), 2*r.gateTimeout())
}

// suspectOf returns the cause of a node's return, if the old image proves to be well.
func suspectOf(n *nodeView) v1alpha1.Cause {
	back := n.progress.Spec.GoBack
	if back.Silent && n.progress.Status.Agent.Evidence != v1alpha1.EvidenceConnected {
		return causeByEvidence(n, v1alpha1.CauseUnknown)
	}
	return cmp.Or(back.Suspect, v1alpha1.CauseImage)
}

// inspectOldImage returns the first fault of a node that has gone back. The test pod and the workload that failed are looked at only if
// the new image is still suspected.
func inspectOldImage(r *run, n *nodeView, wait gateWait, isSuspected bool) finding {
	if fault := nodeFault(n); !fault.None() || r.upgrade.Spec.Gate.Skip {
		return finding{fault: fault}
	}
	found := inspectPods(r, n, wait, isSuspected)
	if found.first != nil || !found.fault.None() || !isSuspected {
		return found
	}
	workload := queryOf(n.progress.Spec.GoBack.Workload)
	testimony, missing := r.cluster.OnOldImage(workload)
	if found.lacksWitness = workload.Owner != "" && testimony.Working == 0; missing.Any() {
		found.first = new(lookUpMissing(missing))
	} else if testimony.Clears() {
		found.fault = testimony.Fault
	}
	return found
}

// awaitWitness keeps a drained node from leaving a confirmed image until the workload that failed on it is seen to work on the old image,
// where the drain has just put it. If the workload fails there too, the node stays on the new image.
func awaitWitness(r *run, n *nodeView) transition {
	back := n.progress.Spec.GoBack
	testimony, missing := r.cluster.OnOldImage(queryOf(back.Workload))
	if missing.Any() {
		return lookUpMissing(missing)
	}
	wait, fault := waitAfterDrain(r, n), testimony.Fault
	if fault.None() && testimony.Unscheduled > 0 {
		fault.Message = "a pod has no node yet"
	}
	if fault.None() {
		soak := timeToFailAgain(r, back)
		status := wait.soakStatus(fmt.Sprintf("the workload that failed must stay ready on the old image for %s", soak), nil)
		if end := status.Since.Add(soak); testimony.Working > 0 && !n.hasPassed(end) {
			return report(n, status).recheckAt(end).recheckAt(n.now.Add(gate.Poll))
		}
		return requestReboot(r, n)
	}
	status, fault := wait.faultStatus(fault, "waiting for the workload that failed to work on the old image: ")
	switch {
	case !fault.Final:
		return report(n, status).recheckAt(n.now.Add(gate.Poll))
	case testimony.Failing == 0:
		return requestReboot(r, n)
	}
	status = n.failedStatus(v1alpha1.NodeFailed, v1alpha1.CauseSite, "")
	status.Message = text.Clip(fmt.Sprintf("%s; on the old image too, %s; so the node stays on %s", back.Cause, fault.Message, n.running.Version), maxMessage)
	status.Gate = wait.gate
	status.Gate.Passed = true
	return updateStatus(kindConclude, n, status)
}

func queryOf(w v1alpha1.WorkloadRef) gate.Query {
	return gate.Query{Namespace: w.Namespace, Owner: w.Owner, Revision: w.Revision}
}
