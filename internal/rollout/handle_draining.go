package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// drainPoll is how often a drain lists the node's pods. Pods are polled and not watched, to keep the controller's memory small.
const drainPoll = time.Second

// moveTimeout is how long a drain waits for a replacement controller pod to become ready. It allows time for the pod's node to pull the
// controller's container image. The wait is also limited to half of the drain timeout.
// If the new OS image is blamed for the replacement not being ready (see awaitController), the gate's timeout applies instead of both limits.
const moveTimeout = 3 * time.Minute

// handleDraining evicts the pods of a cordoned node. Pinned pods, which may be unable to run on another node, are evicted last, after the
// other pods are ready elsewhere. If all pods were evicted together, an app could fail only because its pinned database is down, and the
// gate would blame the new image.
func handleDraining(r *run, n *nodeView) transition { return renewTrialOr(r, n, drain(r, n)) }

func drain(r *run, n *nodeView) transition {
	workload, first := inspectDrain(r, n)
	switch {
	case first != nil:
		return *first
	case n.phase() == v1alpha1.NodeStaged:
		return beginDrain(kindReport, r, n, workload)
	}

	pods := podsDueToLeave(n, workload)
	controller := awaitController(r, n, workload.Controller)
	waitingFor := cmp.Or(describeRemains(n, workload), controller.waitingFor)
	// The node was cordoned when the drain began, so it is schedulable only if someone else has uncordoned it.
	uncordoned := !n.node.Spec.Unschedulable
	if waitingFor == "" && !uncordoned {
		return awaitWorkloads(r, n, workload)
	}

	// If an eviction was refused, check whether the new image is the cause. A PodDisruptionBudget refuses further evictions when the
	// replicas that have already moved are failing on upgraded nodes.
	suspect := controller.fault
	if suspect.None() && n.rules.judgesImage && slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Refusal != "" }) {
		result := r.cluster.AfterDrain(n.name, copyOfGate(n.progress), n.progress.Status.Draining, false)
		if result.Missing.Any() {
			return lookUpMissing(result.Missing)
		}
		if slices.ContainsFunc(result.Fault.Nodes, r.cluster.Upgraded) {
			suspect, waitingFor = result.Fault, waitingFor+"; "+result.Fault.Message
		}
	}
	status := n.statusIn(v1alpha1.NodeDraining, "", waitingFor)
	suspect = gate.Clock{Start: status.Since.Time, FaultSince: status.Since.Time, Timeout: r.gateTimeout()}.Judge(suspect, n.now)
	timedOut := suspect.None() && n.hasPassed(status.Since.Add(r.drainTimeout()))
	var t transition
	switch {
	case suspect.Final:
		return failDrain(r, n, suspect)
	case n.rules.rebootsRegardless && !uncordoned && (timedOut || !n.ready()):
		// This node is going back from an unconfirmed image. Reboot it even though the drain is incomplete, so that it does not stay on that
		// image.
		return requestReboot(r, n)
	case timedOut:
		return fail(n, fmt.Sprintf("the node was not drained within %s: %s", r.drainTimeout(), cmp.Or(waitingFor, "something keeps uncordoning the node")))
	case uncordoned:
		// Cordon the node again, but keep it in the phase Draining, because starting a new drain would restart the drain timeout.
		t = ifCleared(r, n, cordon(n)).recheckAt(n.now.Add(drainPoll))
	default:
		t = report(n, status).recheckAt(n.now.Add(drainPoll))
		t.evictions = slices.DeleteFunc(pods, func(pod Pod) bool { return pod.Terminating || pod.Stays })
	}
	t.move = controller.move
	return t
}

// inspectDrain returns the pods of a cordoned node. If it returns a non-nil transition, the caller must return that transition instead of
// continuing the drain. The transition either asks for the pod list, or returns the node to service because the drain may not continue.
func inspectDrain(r *run, n *nodeView) (Workload, *transition) {
	returnToService := releaseThen(n, reportPhase(n, v1alpha1.NodeStaged, ""))
	if !mayKeepDraining(r, n) {
		return Workload{}, &returnToService
	}
	workload, known := r.world.workloadOf(n.name)
	switch {
	case !known:
		return workload, new(lookUpWorkload(r, n))
	case !n.node.Spec.Unschedulable && r.scheduler.whyNotDisrupt(n) != "":
		return workload, &returnToService
	}
	return workload, nil
}

// lookUpWorkload skips the drain if its pod selector is invalid. Only a node that is going back gets this far with one.
func lookUpWorkload(r *run, n *nodeView) transition {
	drain := r.upgrade.Spec.Drain
	drain.Skip = drain.Skip || checkPodSelector(drain) != nil
	return lookUp(Lookups{NeedsPods: []string{n.name}, Drain: drain})
}

func checkPodSelector(drain v1alpha1.Drain) error {
	if _, err := metav1.LabelSelectorAsSelector(drain.PodSelector); err != nil {
		return fmt.Errorf("invalid spec.drain.podSelector: %w", err)
	}
	return nil
}

func mayKeepDraining(r *run, n *nodeView) bool {
	justCordoned := n.phase() == v1alpha1.NodeStaged && n.node.Spec.Unschedulable
	isDraining := n.phase() == v1alpha1.NodeDraining || justCordoned
	if !isDraining || !n.isStaged() {
		return false
	}
	if n.rules.takesTurns && checkPodSelector(r.upgrade.Spec.Drain) != nil {
		return false
	}
	keepsItsTurn := n.ready() && !r.scheduler.halts(n) && r.scheduler.whyNoRoom(n) == ""
	return keepsItsTurn || n.rules.rebootsRegardless
}

// podsDueToLeave returns the pods that the drain must evict now. Pinned pods, which may be unable to run on another node, are left out
// until status.Gate.EvictPinned is set. If the node is going back to its previous image, its pinned pods are evicted together with its
// other pods.
func podsDueToLeave(n *nodeView, workload Workload) []Pod {
	expected := n.progress.Status.Gate
	pinnedStay := expected != nil && !expected.EvictPinned && n.rules.judgesImage
	return slices.DeleteFunc(workload.podsToEvict(n.progress.Status.Draining), func(pod Pod) bool { return pod.Pinned && pinnedStay })
}

// describeRemains describes the pods or volumes that must still leave the node at this point of the drain. It returns "" if there are none.
func describeRemains(n *nodeView, workload Workload) string {
	// A PodDisruptionBudget can refuse to let a pod be evicted, even if a bad image has broken that pod. An unready pod serves no traffic, so
	// a node that is going back to its previous image does not wait for an unready pod whose eviction was refused.
	pods := slices.DeleteFunc(podsDueToLeave(n, workload), func(pod Pod) bool { return !n.rules.judgesImage && pod.Refusal != "" && !pod.Ready })
	return cmp.Or(describePods(pods), describeVolumes(workload.Volumes))
}

// beginDrain puts the node in the phase Draining. It records which pods are on the node, and the baseline: the pods and replicas that the
// gate will expect to be ready again.
func beginDrain(kind transitionKind, r *run, n *nodeView, workload Workload) transition {
	status := n.statusIn(v1alpha1.NodeDraining, "", "")
	status.Draining = workload.podUIDs()
	if !n.rules.judgesImage { // keep the baseline that was recorded before the node booted the bad image
		return updateStatus(kind, n, status)
	}
	var baseline v1alpha1.GateStatus
	if !r.upgrade.Spec.Gate.Skip {
		var missing gate.Missing
		if baseline, missing = r.cluster.Baseline(n.name, status.Draining, status.Gate); missing.Any() {
			return lookUpMissing(missing)
		}
	}
	baseline.FromVersion, baseline.FromKubelet = n.running.Version, n.running.Kubelet
	baseline.EvictPinned = !slices.ContainsFunc(baseline.Replicas, func(e v1alpha1.ExpectedReplicas) bool { return e.Evicted > 0 && !e.Pinned })
	status.Gate = &baseline
	return updateStatus(kind, n, status).withTestPods(forgetOldTestPod(n))
}

// controllerWait says how a drain proceeds when every ready controller pod runs on the node that is being drained.
type controllerWait struct {
	// waitingFor is the message that says what the drain is waiting for, or "" if the drain need not wait.
	waitingFor string
	move       *Move
	// fault is set while the replacement controller pod is on a node with the new image, and is not ready. See awaitController for the
	// exceptions.
	fault gate.Fault
}

// awaitController moves the controller off a node that is about to reboot, because the node may not come back. It requests a replacement
// pod (see Move) instead of evicting the controller's pod, because an eviction would leave no controller running if the replacement never
// starts.
// If the replacement does not become ready, the outcome depends on where it was scheduled:
//   - On a Ready node with the new image, this counts as a fault of that image, unless the drained node is going back to its previous image.
//   - In every other case, the drain continues after a timeout, and the controller goes down with the drained node.
func awaitController(r *run, n *nodeView, pod *ControllerPod) controllerWait {
	move := Move{From: n.name, For: fmt.Sprintf("%s/%d", n.progress.Name, n.progress.Spec.Attempt)}
	hadItsChance := n.rules.judgesImage && copyOfGate(n.progress).DrainedAt != nil
	if pod == nil || pod.MadeBy == move || hadItsChance || !r.scheduler.hasNodeInService() {
		return controllerWait{}
	}
	wait := controllerWait{waitingFor: "waiting for the controller to move to another node", move: &move}
	if next := pod.Successor; next != nil && r.world.Nodes[next.Node] != nil && component.NodeReady(r.world.Nodes[next.Node]) {
		if next.MadeBy != move {
			// A second replica of the controller is already starting on another node, and this move did not create it. Wait for that
			// replica instead of requesting a move. A move replaces every controller pod, and could put both replicas on the same node.
			wait.move = nil
		}
		if r.cluster.Upgraded(next.Node) && n.rules.judgesImage {
			wait.fault = gate.Fault{Message: fmt.Sprintf("the controller's pod %s, on node %s, is not ready", next.Name, next.Node), Nodes: []string{next.Node}, Since: next.Created, Pod: next.Name}
			if next.CannotPull {
				wait.fault.Cause = v1alpha1.CauseSite
			}
			return wait
		}
	}
	if n.hasPassed(n.statusIn(v1alpha1.NodeDraining, "", "").Since.Add(min(moveTimeout, r.drainTimeout()/2))) {
		return controllerWait{}
	}
	return wait
}
