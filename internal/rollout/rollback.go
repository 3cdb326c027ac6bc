package rollout

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Manual and automatic rollbacks work in the same way. Each is an attempt that goes through the same states as any other attempt, but whose
// action is ActionRollback (see OSUpgradeProgress.Request). A manual rollback, which the `upgrade rollback` command starts, is each node's
// first attempt. An automatic rollback, which follows a failed gate, is a further attempt in the node's existing progress object.

// whyNotRollBack returns the reason why a node cannot roll back to the given version from its idle slot, or "" if it can.
func whyNotRollBack(n *nodeView, version string) string {
	// An agent of another build may still go back, because going back must never wait for an install.
	if fitness := CanTake(n.node, n.running, v1alpha1.ActionRollback); fitness.Answer != Yes && fitness.Obstacle != OtherBuild {
		return fitness.Reason
	}
	if n.running.Previous() != version {
		return "the idle slot has changed since the rollout began: skip the node, and start a new rollback"
	}
	return ""
}

// goBack starts the attempt that takes a node back to the image which it ran before.
func goBack(n *nodeView, cause gate.Fault) transition {
	back := nextAttempt(n.progress)
	back.Spec.GoBack = &v1alpha1.GoBack{
		Version: n.running.Previous(), Cause: text.Clip(cause.Message, maxMessage/2), Pod: cause.Pod, Suspect: cause.Cause, Silent: cause.Silent,
		Workload:   v1alpha1.WorkloadRef{Namespace: cause.Workload.Namespace, Owner: cause.Workload.Owner, Revision: cause.Workload.Revision},
		RanSeconds: int64(cause.Ran.Seconds()),
	}
	if n.isOnTrial() {
		// During a trial, the node still boots the old slot by default, so the agent has nothing to stage. The new attempt therefore does
		// not wait for a turn to stage: it starts with spec.step set to Stage, and the node counts as staged at once (see isStaged).
		// The new attempt also keeps the trial and renews it. Without the renewal, the trial could expire, and the agent would reboot the
		// node before the node is drained.
		back.Spec.GoBack.Version, back.Spec.Step = VersionBefore(n.progress), v1alpha1.StepStage
		if trial := n.progress.Spec.Trial; trial != nil {
			back.Spec.Trial = &v1alpha1.Trial{Timeout: trial.Timeout, Soak: trial.Soak, RenewedAt: metav1.Time{Time: n.now}}
		}
	}
	t := update(kindVerdict, n.progress, back)
	t.halts = true
	return t
}

// waitInService keeps a node in the given phase, without disrupting the node, and reports why the node is waiting.
func waitInService(r *run, n *nodeView, phase v1alpha1.NodePhase, why string) transition {
	status := n.statusIn(phase, "", "")
	if !n.rules.takesTurns {
		return reportUntil(n, status, status.Since.Add(r.nodeTimeout()), why+"; the node stays on "+n.running.Version).waiting(why)
	}
	return report(n, status).waiting(why)
}

// workloadsSendBack reports whether the rollout sends a node back to its previous image when workloads fail on the new image.
func workloadsSendBack(spec v1alpha1.OSUpgradeSpec) bool {
	return spec.Action.OrDefault() == v1alpha1.ActionUpgrade && spec.Gate.OnFailure != v1alpha1.GateHalt
}

// whyNotGoBack returns the reason why the controller must not send back a node that runs the new image, or "" if it may.
func whyNotGoBack(r *run, n *nodeView) string {
	running, before := n.running, n.progress.Status.Gate
	switch {
	case n.isOnTrial():
		return ""
	case !n.ready():
		return "the node is NotReady"
	case n.progress.DeletionTimestamp != nil:
		return "the node's osupgradeprogress is being deleted"
	case before == nil:
		return "the node's previous version is not known"
	case HoldsData(n.node, running) && hasChangedMinor(*before, running, r.target):
		return "a control-plane node is never rolled back automatically to another minor version of Kubernetes"
	}
	return whyNotRollBack(n, running.Previous())
}

func hasChangedMinor(before v1alpha1.GateStatus, running Running, target releases.Release) bool {
	return releases.OtherMinor(before.FromKubelet, running.Kubelet) ||
		releases.ChangesMinor(releases.Installed{Version: before.FromVersion, Kubelet: before.FromKubelet}, target)
}

// blame lists the upgraded nodes that must go back because workloads that were moved from another node are failing on them.
type blame struct {
	nodes []*nodeView
	// finder is the node whose gate found the failing workloads, and fault is the failure that the gate found.
	finder string
	fault  gate.Fault
}

// blameFor returns the other upgraded nodes on which the workloads from node n are failing. The given fault, which made n fail its gate,
// names those nodes. The result includes only the nodes that the controller may send back. A node that has passed goes back only if the
// image is suspected.
func blameFor(r *run, n *nodeView, fault gate.Fault) blame {
	b := blame{finder: n.name, fault: fault}
	for _, name := range fault.Nodes {
		other := r.byName[name]
		if other == n || !r.cluster.Upgraded(name) || !workloadsSendBack(r.upgrade.Spec) {
			continue
		}
		if other.isOnTrial() || (fault.Cause == v1alpha1.CauseImage && other.reasonToLeave() == "" && whyNotGoBack(r, other) == "") {
			b.nodes = append(b.nodes, other)
		}
	}
	return b
}

func (b blame) cause() gate.Fault {
	b.fault.Message = fmt.Sprintf("the workloads from node %s fail on the new image: %s", b.finder, b.fault.Message)
	return b.fault
}
