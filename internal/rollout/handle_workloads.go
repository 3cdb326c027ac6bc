package rollout

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleAwaitingWorkloads keeps a drained node from rebooting until its workloads are ready elsewhere.
// During this wait the node still runs the old image, so the workloads can return to the node if they fail on nodes with the new image.
func handleAwaitingWorkloads(r *run, n *nodeView) transition {
	workload, first := inspectDrain(r, n)
	switch {
	case first != nil:
		return *first
	case !n.node.Spec.Unschedulable || describeRemains(n, workload) != "":
		// Someone has uncordoned the node, or a pod or a volume still has to leave it, so the drain resumes.
		return reportPhase(n, v1alpha1.NodeDraining, "")
	}
	return awaitWorkloads(r, n, workload)
}

// awaitWorkloads waits until a drained node's workloads are ready elsewhere. It then resumes the drain if pinned pods (see gate.IsPinned)
// remain, and otherwise requests the reboot.
// Any new wait between the drain and the reboot belongs in this function. The only other caller of requestReboot is drain(), for a node
// that is going back from an unconfirmed image and cannot be drained completely.
func awaitWorkloads(r *run, n *nodeView, workload Workload) transition {
	if n.rules.needsWitness {
		return awaitWitness(r, n)
	} else if !n.rules.judgesImage {
		return requestReboot(r, n)
	}
	wait := waitAfterDrain(r, n)
	expected, nextLook := wait.gate, n.now.Add(gate.Poll)

	var result gate.Result
	if !r.upgrade.Spec.Gate.Skip {
		result = r.cluster.AfterDrain(n.name, expected, n.progress.Status.Draining, wait.isSoaking())
	}
	if result.Missing.Any() {
		return lookUpMissing(result.Missing)
	}
	if !result.Fault.None() {
		status, fault := wait.faultStatus(result.Fault, "waiting for the evicted workloads: ")
		if fault.Final {
			return failDrain(r, n, fault)
		}
		return report(n, status).recheckAt(nextLook)
	}

	// A pod can be ready for a moment before it crashes, so workloads that have moved to nodes with the new image must stay ready for a while.
	// That wait is the soak. It can be longer for a workload that runs on the new image for the first time.
	soak := gate.MinSoak
	if result.FirstOnNewImage {
		soak = r.shortSoak()
	}
	status := wait.soakStatus(fmt.Sprintf("the evicted workloads must stay ready on the new image for %s", soak), result.Restarts)
	if end := status.Since.Add(soak); result.OnNewImage && !n.hasPassed(end) {
		return report(n, status).recheckAt(end).recheckAt(nextLook)
	}
	if t, waiting := r.watch.hold(n); waiting {
		if t.waitingFor == "" {
			// hold has not found an unhealthy node. It only needs a lookup before it can check the upgraded nodes, so there is no wait to report.
			return t
		}
		status.Message = "waiting: " + t.waitingFor
		return report(n, status).recheckAt(nextLook)
	}

	if !expected.EvictPinned && slices.ContainsFunc(workload.podsToEvict(n.progress.Status.Draining), func(pod Pod) bool { return pod.Pinned }) {
		status = n.statusIn(v1alpha1.NodeDraining, "", "")
		status.Since, status.Gate = microTime(n.now), expected
		status.Gate.EvictPinned = true
		return updateStatus(kindDisrupt, n, status)
	}
	return requestReboot(r, n)
}

func waitAfterDrain(r *run, n *nodeView) gateWait {
	expected := copyOfGate(n.progress)
	if !n.awaitsWorkloads() || expected.DrainedAt == nil {
		expected.DrainedAt, expected.Lapses = microTime(n.now), 0
	}
	return gateWait{node: n, phase: v1alpha1.NodeDraining, faultReason: v1alpha1.ReasonAwaitingWorkloads, start: expected.DrainedAt.Time, timeout: r.gateTimeout(), gate: expected}
}

// failDrain halts the rollout because a drained node's workloads do not recover. The node is then returned to service without a reboot.
// If the workloads fail on nodes that this rollout has upgraded, the new image is taken to be the cause, and those nodes are sent back if
// they are allowed to go back. The drained node is marked as failed only if no node is sent back.
func failDrain(r *run, n *nodeView, fault gate.Fault) transition {
	fault, first := diagnose(r, fault)
	if first != nil {
		return *first
	} else if b := blameFor(r, n, fault); len(b.nodes) > 0 {
		return transition{blame: b}
	}
	message := fault.Message + "; the drained node was not rebooted"
	if i := slices.IndexFunc(fault.Nodes, r.cluster.Upgraded); i >= 0 {
		culprit := r.byName[fault.Nodes[i]]
		message += fmt.Sprintf("; node %s stays on %s%s", culprit.name, culprit.running.Version, suspicion(fault.Cause))
	}
	return endIn(n, v1alpha1.NodeFailed, causeIfItStays(n, fault), message)
}

// requestReboot tells the agent to reboot. It also adds a finalizer, which keeps the progress object from being deleted until the reboot
// has an outcome.
func requestReboot(r *run, n *nodeView) transition {
	requested := withFinalizer(n.progress)
	requested.Spec.Step, requested.Spec.Rules = v1alpha1.StepReboot, nodeRules(r.upgrade.Spec)
	requested.Spec.Order = &v1alpha1.RebootOrder{
		At:          metav1.Time{Time: n.now},
		BootID:      n.node.Status.NodeInfo.BootID,
		FromVersion: n.running.Version,
	}
	if n.rules.judgesImage {
		requested.Spec.Boots++
	}
	requested.Spec.CopyDatastore = copiesDatastore(r, n)
	if needsTrial(r, n) {
		requested.Spec.Trial = newTrial(r)
	}
	return update(kindDisrupt, n.progress, requested)
}
