package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// maxMessage is the maximum length of the message in a node's status.
const maxMessage = 1024

// nodeView is what one decision knows about one selected node. None of its methods changes anything.
type nodeView struct {
	name    string
	now     time.Time
	upgrade *v1alpha1.OSUpgrade
	// node is nil if the Node was deleted.
	node *corev1.Node
	// progress is nil until the rollout has created the node's progress object.
	progress *v1alpha1.OSUpgradeProgress
	running  Running
	rules    attemptRules
	// skipped is set if the node is in spec.skipNodes.
	skipped bool
	// busyWith names an unfinished progress object for this node that does not belong to this rollout.
	busyWith string
	// laterFault describes the fault that newWatch has found on a node that had already passed its gate.
	laterFault gate.Fault
}

func (n *nodeView) phase() v1alpha1.NodePhase {
	if n.progress == nil {
		return v1alpha1.NodePending
	}
	return n.progress.CurrentPhase()
}

// hasResult reports whether the node's current attempt has ended, in success or in failure.
func (n *nodeView) hasResult() bool { return n.phase().Done() || n.phase().IsFailure() }

func (n *nodeView) ready() bool { return n.node != nil && component.NodeReady(n.node) }

// hasOurCordon reports whether the Node has the annotation that marks a cordon as set by this rollout.
func (n *nodeView) hasOurCordon() bool {
	return n.node != nil && n.node.Annotations[v1alpha1.CordonAnnotation] == n.upgrade.Name
}

// reasonToLeave returns the reason why the rollout must stop working on the node, or "" if there is none.
func (n *nodeView) reasonToLeave() string {
	switch {
	case n.node == nil:
		return "the node was deleted"
	case n.skipped:
		return "the node was skipped on request"
	case stopping(n.upgrade):
		return "the rollout was aborted"
	case n.progress != nil && n.progress.DeletionTimestamp != nil && !accepted(n.progress):
		return "the node's osupgradeprogress is being deleted"
	}
	return ""
}

// isStaged reports whether the agent has said, in the current boot, that the node is ready to reboot.
// A report from an earlier boot does not count, because it does not prove that the agent is running now. Only a running agent can reboot
// the node.
func (n *nodeView) isStaged() bool {
	if n.rules.rebootsRegardless {
		// The node is going back from an unconfirmed image. Any reboot boots the old image, so the agent has nothing to stage, and any
		// report from the current boot is enough.
		return inBoot(n.node, n.progress.Status.Agent.BootID)
	}
	return n.progress.CurrentState() == v1alpha1.AgentStaged && inBoot(n.node, n.progress.Status.Agent.BootID)
}

// rebootOrder returns the time, boot ID and version that were recorded when the node was told to reboot.
// If someone set the progress object's spec.step to Reboot by hand, there is no such record, and the result has only a time.
func (n *nodeView) rebootOrder() v1alpha1.RebootOrder {
	if order := n.progress.Spec.Order; order != nil {
		return *order
	}
	return v1alpha1.RebootOrder{At: metav1.Time(*cmp.Or(n.progress.Status.Since, microTime(n.now)))}
}

// hasBooted reports whether the agent has reported Booted after the request to reboot, and the kubelet reports the same new boot ID.
func (n *nodeView) hasBooted() bool {
	p := n.progress
	if !accepted(p) || p.CurrentState() != v1alpha1.AgentBooted {
		return false
	}
	return p.Status.Agent.BootID != n.rebootOrder().BootID && inBoot(n.node, p.Status.Agent.BootID)
}

// isUnconfirmed reports whether the node may be running from a slot that is not confirmed. That is the case if the node's OSNode says so,
// or if the agent began a reboot, in any attempt, and has not been seen to confirm a slot since.
func (n *nodeView) isUnconfirmed() bool {
	if n.running.Unconfirmed() {
		// Trust the OSNode unless the agent has reported Booted. The agent reports Booted only after it has confirmed the slot, so in that
		// case the OSNode is out of date.
		return n.progress == nil || !n.hasBooted()
	}
	if n.progress == nil || !midReboot(n.progress) {
		return false
	}
	upgradable := n.running.Upgradable()
	return upgradable == nil || upgradable.Status != metav1.ConditionTrue || n.running.OSNode.BootID == n.progress.Status.Agent.BootID
}

// hasOutlivedReboot reports whether the node is up again, from a confirmed slot, since its agent last reported in the progress object.
func (n *nodeView) hasOutlivedReboot() bool {
	osNode := n.running.OSNode
	return n.ready() && osNode != nil && osNode.BootID != n.progress.Status.Agent.BootID && !n.running.Unconfirmed()
}

func (n *nodeView) isRetriedAfterReboot() bool {
	return n.progress != nil && n.progress.Spec.Retries > 0 && n.progress.HasRebooted() && !n.hasResult()
}

// isLost reports whether the Node object was deleted while the node was rebooting or on trial, and the user has neither skipped the node nor
// aborted or deleted the upgrade. A bad image can cause this in a cluster that automatically deletes Nodes which stay down.
func (n *nodeView) isLost() bool {
	deletedInReboot := n.node == nil && n.progress != nil && midReboot(n.progress)
	return deletedInReboot && !n.skipped && !stopping(n.upgrade)
}

// isGoingBack reports whether the controller has sent the node back to its previous image, and that attempt has not ended yet.
func (n *nodeView) isGoingBack() bool {
	return n.progress != nil && n.progress.Spec.GoBack != nil && !n.hasResult()
}

// isOnTrial reports whether the node runs this attempt's image from a slot that is not confirmed.
func (n *nodeView) isOnTrial() bool {
	p := n.progress
	return p != nil && !n.hasResult() && p.CurrentState() == v1alpha1.AgentTrial && inBoot(n.node, p.Status.Agent.BootID)
}

// runsNewImage reports whether the node has booted this rollout's new image. Only a node that is on trial, is in its gate or has succeeded
// counts. The result is false for a node that has failed, been sent back or been deleted, even if that node still runs the new image.
func (n *nodeView) runsNewImage() bool {
	if n.node == nil || n.progress == nil || n.progress.Spec.GoBack != nil {
		return false
	}
	return n.phase() == v1alpha1.NodeSucceeded || n.isOnTrial() || (n.phase() == v1alpha1.NodeVerifying && n.gateHasBegun())
}

func (n *nodeView) awaitsWorkloads() bool {
	reason := n.progress.Status.Reason
	return n.phase() == v1alpha1.NodeDraining && (reason == v1alpha1.ReasonAwaitingWorkloads || reason == v1alpha1.ReasonSoaking)
}

// gateHasBegun reports whether the gate has begun in the current attempt.
func (n *nodeView) gateHasBegun() bool {
	gate := n.progress.Status.Gate
	return gate != nil && gate.Attempt == n.progress.Spec.Attempt
}

// retriesGate reports whether a retried node already runs the new image but has not passed its gate.
// Such a node needs no reboot. It must go through the gate again, and must not be skipped as up to date.
func (n *nodeView) retriesGate() bool {
	p := n.progress
	gate := p.Status.Gate
	if gate == nil || p.Spec.Step != "" || !n.rules.judgesImage {
		return false
	} else if n.upgrade.Spec.Action == v1alpha1.ActionReboot {
		return n.gateHasBegun() || (gate.Since != nil && UpToDate(n.upgrade.Spec, n.node, n.running, ""))
	}
	// `moved` is true if the node may have switched to the new image. Either of these signs is enough:
	//   - The node's version before the drain differs from the target version.
	//   - An earlier attempt began the checks that follow the reboot, and the idle slot holds the image that the node ran before.
	//
	// The second sign is needed for a reinstall, because a reinstall does not change the version.
	moved := !releases.SameVersion(gate.FromVersion, p.Spec.Image.Version) || (gate.Since != nil && n.running.Previous() != "")
	return n.gateHasBegun() || (moved && n.running.Is(p.Spec.Image.Version) && !n.isUnconfirmed())
}

// mustRunTarget reports whether the node is expected to run the target version, because it has succeeded or was skipped as up to date. It
// returns false for a node that is deleted or in spec.skipNodes. It also returns false if the rollout only reboots nodes, or is being
// aborted or deleted.
func (n *nodeView) mustRunTarget() bool {
	switch {
	case n.node == nil || n.skipped || stopping(n.upgrade) || n.upgrade.Spec.Action == v1alpha1.ActionReboot:
		return false
	case n.phase() == v1alpha1.NodeSkipped:
		return n.progress.WasUpToDate()
	}
	return n.phase() == v1alpha1.NodeSucceeded
}

// failure returns the failure that the agent's reports show, or "" if they show none.
func (n *nodeView) failure() string {
	p := n.progress
	_, target := p.Request()
	switch {
	case n.phase().Done():
		if n.mustRunTarget() && !n.running.FromKubelet && !releases.SameVersion(n.running.Version, target) {
			return fmt.Sprintf("the node had reached the target version, but now runs %s, not %s", n.running.Version, target)
		}
	case p.CurrentState() == v1alpha1.AgentFailed:
		return cmp.Or(p.Status.Agent.Message, "the agent failed, and gave no reason")
	case n.hasBooted() && target != "" && !releases.SameVersion(p.Status.Agent.RunningVersion, target):
		report := p.Status.Agent
		return strings.TrimSuffix(fmt.Sprintf("the node came back with %s, not %s: %s", report.RunningVersion, target, report.Message), ": ")
	}
	return ""
}

// statusIn returns a copy of the node's status with the given phase, reason and message. If the node fails while going back to its previous
// image, the message is prefixed with the cause of that rollback.
// A new phase, reason or attempt resets status.Since, from which timeouts are measured. A new message does not.
func (n *nodeView) statusIn(phase v1alpha1.NodePhase, reason v1alpha1.NodeReason, message string) v1alpha1.OSUpgradeProgressStatus {
	status, attempt := n.progress.Status, n.progress.Spec.Attempt
	sameStep := status.Phase == phase && status.Reason == reason && status.Attempt == attempt
	if !sameStep || status.Since == nil {
		status = v1alpha1.OSUpgradeProgressStatus{Phase: phase, Reason: reason, Attempt: attempt, Since: microTime(n.now), Gate: status.Gate, Agent: status.Agent}
		status.Phases, status.ResolvesNames = n.phasesWith(phase), n.progress.Status.ResolvesNames
		if phase == v1alpha1.NodeSkipped && reason != v1alpha1.ReasonUpToDate && n.progress.HasRebooted() {
			status.Cause = cmp.Or(n.progress.Cause(), v1alpha1.CauseUnknown)
		} else if phase == v1alpha1.NodeSkipped {
			status.Cause = n.progress.Cause()
		}
		if phase == v1alpha1.NodeDraining && n.phase() == phase {
			status.Draining = n.progress.Status.Draining
		}
	}
	if back := n.progress.Spec.GoBack; back != nil && phase == v1alpha1.NodeFailed {
		message = back.Cause + "; the node could not go back to its previous image: " + message
	}
	if phase.Done() || phase.IsFailure() {
		message = withRestore(n.progress, message)
	}
	status.Message = text.Clip(message, maxMessage)
	return status
}

func (n *nodeView) failedStatus(phase v1alpha1.NodePhase, cause v1alpha1.Cause, message string) v1alpha1.OSUpgradeProgressStatus {
	status := n.statusIn(phase, "", message)
	status.Cause = cause
	return status
}

// phasesWith returns the node's history of phases, including the phase that the node is entering.
// A retry and a return to the previous image are both new attempts, but only a retry starts a new history.
func (n *nodeView) phasesWith(phase v1alpha1.NodePhase) []v1alpha1.PhaseTime {
	// The history needs a limit, because a node that keeps rebooting alternates between two phases.
	const maxPhases = 24
	p, phases := n.progress, n.progress.Status.Phases
	if p.Status.Attempt != p.Spec.Attempt && p.Spec.GoBack == nil {
		phases = nil
	}
	if len(phases) > 0 && phases[len(phases)-1].Phase == phase {
		return phases
	}
	return slices.Concat(phases[max(len(phases)+1-maxPhases, 0):], []v1alpha1.PhaseTime{{Phase: phase, At: metav1.Time{Time: n.now.Truncate(time.Second)}}})
}

// hasPassed reports whether the given deadline has been reached.
func (n *nodeView) hasPassed(deadline time.Time) bool { return !n.now.Before(deadline) }

// microTime truncates a time to the precision that the API server stores, so that a status compares equal after it is read back.
func microTime(t time.Time) *metav1.MicroTime {
	return &metav1.MicroTime{Time: t.Truncate(time.Microsecond)}
}

// describeBusy returns the message for a node that is blocked by n.busyWith, a progress object from outside this rollout.
func (n *nodeView) describeBusy() string {
	return fmt.Sprintf("node %s is busy with another request, osupgradeprogress/%s: wait for that request to finish, or delete it", n.name, n.busyWith)
}
