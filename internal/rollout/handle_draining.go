package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// drainPoll is how often a node's pods are looked at. They are not watched, to keep the controller small.
const drainPoll = time.Second

// moveTimeout is how long the controller gets to start on another node, which may have to pull its image.
const moveTimeout = 3 * time.Minute

// handleDraining empties a cordoned node, and then requests its reboot. A wait that must come between the
// cordon and the reboot belongs here. If the reasons for cordoning the node no longer hold, the node is returned to service.
func handleDraining(r *run, n *nodeView) transition {
	returnToService := releaseThen(n, reportPhase(n, v1alpha1.NodeStaged, ""))
	if !mayKeepDraining(r, n) {
		return returnToService
	}
	workload, known := r.world.workloadOf(n.name)
	uncordoned := !n.node.Spec.Unschedulable // by someone else
	switch {
	case !known:
		return lookUp(Lookups{NeedsPods: []string{n.name}})
	case uncordoned && (r.scheduler.whyNotDisrupt(n) != "" || workload.Obstacle != ""):
		return returnToService
	case n.phase() == v1alpha1.NodeStaged:
		return beginDrain(kindReport, r, n, workload)
	}

	pods := workload.podsToEvict(n.progress.Status.Draining)
	waitingFor := cmp.Or(workload.Obstacle, describePods(pods), describeVolumes(workload.Volumes))
	move := controllerMove(r, n, workload.Controller)
	if move != nil {
		waitingFor = cmp.Or(waitingFor, "waiting for the controller to move to another node")
	}
	status := n.statusIn(v1alpha1.NodeDraining, "", waitingFor)
	var t transition
	switch {
	case waitingFor == "" && !uncordoned:
		return requestReboot(n)
	case n.hasPassed(status.Since.Add(r.drainTimeout())):
		return fail(n, fmt.Sprintf("not drained within %s: %s", r.drainTimeout(), cmp.Or(waitingFor, "something keeps uncordoning it")))
	case uncordoned: // beginning the drain anew would restart its clock
		t = cordon(n)
	default:
		t = report(n, status).recheckAt(n.now.Add(drainPoll))
		t.evictions = slices.DeleteFunc(pods, func(pod Pod) bool { return pod.Terminating })
	}
	t.move = move
	return t
}

// mayKeepDraining reports whether the reasons for cordoning a node still hold.
func mayKeepDraining(r *run, n *nodeView) bool {
	justCordoned := n.phase() == v1alpha1.NodeStaged && n.node.Spec.Unschedulable
	if n.phase() != v1alpha1.NodeDraining && !justCordoned {
		return false
	}
	return n.ready() && n.isStaged() && !r.scheduler.halts(n) && r.scheduler.whyNoRoom(n) == ""
}

// beginDrain records which pods are on the node, and what its gate will expect.
func beginDrain(kind transitionKind, r *run, n *nodeView, workload Workload) transition {
	status := n.statusIn(v1alpha1.NodeDraining, "", "")
	status.Draining = workload.podUIDs()
	if n.isGoingBack() { // the gate keeps what it expected before the bad image
		return updateStatus(kind, n, status)
	}
	status.Gate = &v1alpha1.GateStatus{FromVersion: n.running.Version, FromKubelet: n.running.Kubelet}
	if !r.upgrade.Spec.Gate.Skip {
		baseline, missing := gate.Baseline(r.world.Lists, n.name, status.Draining, n.now)
		if len(missing) > 0 {
			return lookUp(Lookups{NeedsLists: missing})
		}
		status.Gate.Pods, status.Gate.Replicas = baseline.Pods, baseline.Replicas
	}
	if !gate.WatchesPods(status.Gate) && r.upgrade.Spec.AfterNode == "" {
		status.Gate = nil
	}
	return updateStatus(kind, n, status)
}

// controllerMove returns the move that takes the controller off a node which may not come back, or nil if there is nothing to wait for.
// The controller is not evicted, since its successor might never start. If none does, the controller goes down with the node.
func controllerMove(r *run, n *nodeView, pod *ControllerPod) *Move {
	move := Move{From: n.name, For: fmt.Sprintf("%s/%d", n.progress.Name, n.progress.Spec.Attempt)}
	deadline := n.statusIn(v1alpha1.NodeDraining, "", "").Since.Add(min(moveTimeout, r.drainTimeout()/2))
	if pod == nil || pod.MadeBy == move || n.hasPassed(deadline) || !r.scheduler.hasNodeInService() {
		return nil
	}
	return &move
}

// requestReboot tells the agent to reboot. The finalizer keeps the request in sight until it has an outcome.
func requestReboot(n *nodeView) transition {
	requested := withFinalizer(n.progress)
	requested.Spec.Step = v1alpha1.StepReboot
	requested.Spec.Order = &v1alpha1.RebootOrder{
		At:          metav1.Time{Time: n.now},
		BootID:      n.node.Status.NodeInfo.BootID,
		FromVersion: n.running.Version,
	}
	return update(kindDisrupt, n.progress, requested)
}
