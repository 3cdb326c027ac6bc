package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/maintenance"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A policy is Ready, works on a step that has a timeout, waits for a time that it shows, or is Stalled. Anything else is "blocked": it
// counts as Reconciling, but only until it has lasted for nodeTimeout.

// verdict is the state that a policy reports in its status.
type verdict struct {
	// condition is the type of the condition that is true: Ready, Reconciling or Stalled.
	condition, reason, message string
	isBlocked                  bool
	// isBadInput is set if the policy or its catalog makes no sense, so that no node may be changed.
	isBadInput bool
}

func ready(reason, format string, args ...any) verdict {
	return verdict{condition: v1alpha1.ConditionReady, reason: reason, message: fmt.Sprintf(format, args...)}
}

// reconciling is for a policy that works, or that waits for a time which the message shows.
func reconciling(reason, format string, args ...any) verdict {
	return verdict{condition: v1alpha1.ConditionReconciling, reason: reason, message: fmt.Sprintf(format, args...)}
}

func blocked(reason, format string, args ...any) verdict {
	v := reconciling(reason, format, args...)
	v.isBlocked = true
	return v
}

func stalled(reason, format string, args ...any) verdict {
	return verdict{condition: v1alpha1.ConditionStalled, reason: reason, message: fmt.Sprintf(format, args...)}
}

func badInput(v verdict) verdict {
	v.isBadInput = true
	return v
}

const suspendedNote = "; the policy is suspended"

// finalVerdict applies the rules that hold whatever the policy is doing.
func (d *decision) finalVerdict(v verdict) verdict {
	isReconciling := v.condition == v1alpha1.ConditionReconciling
	if away := d.describeAbsentNode(); isReconciling && away != nil && !v.isBadInput {
		v = *away
	}
	switch {
	case d.policy.Spec.Suspend && isReconciling:
		v.reason, v.message, v.isBlocked = "Suspended", v.message+suspendedNote, false
	case d.policy.Spec.Suspend:
		v.message += suspendedNote
	}
	if unmanaged := d.countUnmanaged(); unmanaged > 0 && v.condition == v1alpha1.ConditionReady {
		v.message += "; not managed, and so never upgraded: " + text.Count(unmanaged, "node")
	}

	if !v.isBlocked {
		d.status.BlockedSince = nil
		return v
	}
	if since := d.status.BlockedSince; since == nil || since.After(d.Now) {
		d.status.BlockedSince = new(metav1.NewTime(d.Now).Rfc3339Copy())
	}
	// A stall does not end by turning into another obstacle.
	if d.isStalledBy("") || d.hasWaited(d.status.BlockedSince, d.nodeTimeout()) {
		v.condition, v.reason = v1alpha1.ConditionStalled, strings.Replace(v.reason, "Progressing", "Stuck", 1)
	}
	return v
}

// describeAbsentNode returns the state to report if a selected node or its agent is away, and no step of a rollout accounts for that. Such
// a node holds up the rest sooner or later, whatever else the policy waits for.
func (d *decision) describeAbsentNode() *verdict {
	for _, name := range d.nodes {
		fitness := rollout.CanTake(d.Nodes[name], d.running[name], d.policy.Spec.Action)
		if fitness.Answer != rollout.NotYet || d.isInStep(name) || (d.active != nil && slices.Contains(d.active.Spec.SkipNodes, name)) {
			continue
		}
		if fitness.Obstacle == rollout.NodeDown {
			return new(blocked("NodeNotReady", "waiting for node %s, which is NotReady: repair it, or list it in the policy's template.skipNodes (--skip-node)", name))
		}
		return new(blocked("AwaitingAgent", "waiting for node %s: %s", name, fitness.Reason))
	}
	return nil
}

// isInStep reports whether some rollout is draining, rebooting or verifying a node.
func (d *decision) isInStep(node string) bool {
	for _, u := range d.Upgrades {
		if !u.Status.Underway() {
			continue
		}
		if p := d.Progress[rollout.ProgressName(u, node)]; p != nil && p.CurrentPhase().Active() {
			return true
		}
	}
	return false
}

func (d *decision) countUnmanaged() (n int) {
	for _, node := range d.Nodes {
		if !component.ManagedNode(node.Labels) {
			n++
		}
	}
	return n
}

// isStalledBy reports whether the stored status is Stalled for the given reason, or for any reason if that is "".
func (d *decision) isStalledBy(reason string) bool {
	c := meta.FindStatusCondition(d.policy.Status.Conditions, v1alpha1.ConditionStalled)
	return c != nil && c.Status == metav1.ConditionTrue && (reason == "" || c.Reason == reason)
}

// storedStall returns the stall that the stored status reports.
func (d *decision) storedStall() verdict {
	last := meta.FindStatusCondition(d.policy.Status.Conditions, v1alpha1.ConditionStalled)
	return stalled(last.Reason, "%s", strings.TrimSuffix(last.Message, suspendedNote))
}

func (d *decision) nodeTimeout() time.Duration {
	return cmp.Or(d.policy.Spec.Template.NodeTimeout, &metav1.Duration{Duration: v1alpha1.DefaultNodeTimeout}).Duration
}

// describe returns the state of a policy that depends on an upgrade which has not ended.
func (d *decision) describe(u *v1alpha1.OSUpgrade) verdict {
	var isWorking bool
	var failing *v1alpha1.OSUpgradeProgress
	for _, p := range d.progressOf(u) {
		isHeldByPause := u.Spec.Paused && p.CurrentPhase() == v1alpha1.NodeStaged
		isWorking = isWorking || (rollout.HasTimeout(p) && !isHeldByPause)
		if failures(p) > 1 {
			failing = p
		}
	}
	closed, opens := maintenance.Closed(u.Spec.Windows, d.Now)
	phase := strings.ToLower(string(cmp.Or(u.Status.Phase, v1alpha1.UpgradeQueued)))
	switch halt := u.Status.HaltedBy; {
	case u.Spec.Abort:
		return verdict{condition: v1alpha1.ConditionReconciling, reason: "Progressing", message: "upgrade " + u.Name + " is being aborted", isBlocked: !isWorking}
	case u.Status.Phase == v1alpha1.UpgradeFailed && halt.NextTryAt == nil && !d.policy.Spec.Suspend, u.Status.Refused(), halt.Cause == v1alpha1.CauseImage:
		return stalled("Halted", "upgrade %s: %s", u.Name, u.Status.Message)
	case u.Status.Phase == v1alpha1.UpgradeFailed:
		v := reconciling("Retrying", "upgrade %s%s: %s", u.Name, describeRetry(halt), u.Status.Message)
		if v.isBlocked = halt.NextTryAt != nil && d.Now.After(halt.NextTryAt.Time); failing != nil {
			v.condition = v1alpha1.ConditionStalled
		}
		return v
	case failing != nil:
		return stalled("Retrying", "upgrade %s is trying again on node %s, which has failed %d times", u.Name, failing.Spec.NodeName, failures(failing))
	case isWorking:
		// The upgrade's own message is not copied. It changes every few seconds, and each change would cause a write of the policy's status.
		return reconciling("Progressing", "upgrade %s is %s", u.Name, phase)
	case u.Status.Phase == v1alpha1.UpgradeRunning && opens.After(d.Now) && strings.Contains(u.Status.Message, closed):
		return reconciling("AwaitingWindow", "upgrade %s is staged, and %s", u.Name, closed)
	}
	return blocked("Progressing", "%s", strings.TrimSuffix(fmt.Sprintf("upgrade %s is %s: %s", u.Name, phase, u.Status.Message), ": "))
}

func describeRetry(halt v1alpha1.Halt) string {
	if halt.NextTryAt == nil {
		return ""
	}
	return fmt.Sprintf(" will be tried again at %s (cause: %s)", text.Time(halt.NextTryAt.Time), halt.Cause)
}

// failures returns how many times in a row a node has failed. It is 0 once the node is done.
func failures(p *v1alpha1.OSUpgradeProgress) int32 {
	switch phase := p.CurrentPhase(); {
	case phase.Done():
		return 0
	case phase.IsFailure():
		return p.Spec.Retries + 1
	}
	return p.Spec.Retries
}

// withStatus returns a copy of the policy with its new status, or nil if the status is unchanged.
func (d *decision) withStatus(v verdict) *v1alpha1.OSUpgradePolicy {
	status, generation := d.status, d.policy.Generation
	status.Message, status.BadInput, status.ObservedGeneration = text.Clip(v.message, maxMessage), v.isBadInput, generation
	if d.isStalledBy("") && v.condition != v1alpha1.ConditionStalled {
		status.RecoveredAt = new(metav1.NewTime(d.Now).Rfc3339Copy())
	}
	for _, name := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
		condition := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: v.reason, ObservedGeneration: generation, LastTransitionTime: metav1.Time{Time: d.Now}}
		if name == v.condition {
			condition.Status, condition.Message = metav1.ConditionTrue, status.Message
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(status, d.policy.Status) {
		return nil
	}
	changed := d.policy.DeepCopy()
	changed.Status = status
	return changed
}
