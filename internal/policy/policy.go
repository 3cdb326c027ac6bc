// Package policy decides what an OSUpgradePolicy does next. The decision is a pure function of the cluster's objects, the clock and the
// last check of the catalog. A policy never changes a node itself. It only creates, aborts and deletes OSUpgrades, so every rule of a
// rollout holds for a policy too.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// DefaultInterval is the default of spec.interval. It must match the default in the CRD's schema.
const DefaultInterval = time.Hour

const maxMessage = 1024

// World holds every input of a decision.
type World struct {
	rollout.World

	// Check is the last check of the catalog of the policy that is being decided, or nil if there has been no check.
	Check *CatalogCheck
}

// Plan says what the controller must do next. It makes at most one change. A new status comes first, so that it is always stored before the
// policy acts on it.
type Plan struct {
	// NeedsCheck asks the caller to read the catalog, and to call Decide again with the result in World.Check.
	NeedsCheck bool
	// Write stores the policy's status, or creates or edits an upgrade. It is the zero Write if there is nothing to write.
	Write rollout.Write
	// Delete is an old upgrade to delete, or nil.
	Delete *v1alpha1.OSUpgrade
	// RequeueAfter is how long to wait before the next decision, if no object changes sooner.
	RequeueAfter time.Duration
}

// Acts reports whether the plan creates, edits or deletes an upgrade. If it does, the caller must refresh its cache, call Decide once
// more, and carry out that second plan instead, so that no upgrade is changed on the basis of stale data.
func (p Plan) Acts() bool { return p.Delete != nil || (p.Write.New != nil && !p.Write.Status) }

// verdict is the state that a policy reports in its status. Its first field is the type of the condition that is true: Ready, Reconciling
// or Stalled.
type verdict struct{ condition, reason, message string }

func ready(reason, format string, args ...any) verdict {
	return verdict{v1alpha1.ConditionReady, reason, fmt.Sprintf(format, args...)}
}

func reconciling(reason, format string, args ...any) verdict {
	return verdict{v1alpha1.ConditionReconciling, reason, fmt.Sprintf(format, args...)}
}

func stalled(reason, format string, args ...any) verdict {
	return verdict{v1alpha1.ConditionStalled, reason, fmt.Sprintf(format, args...)}
}

// decision holds the state of one call of Decide, including the policy's next status.
type decision struct {
	World

	policy  *v1alpha1.OSUpgradePolicy
	status  v1alpha1.OSUpgradePolicyStatus
	nodes   []string
	running map[string]rollout.Running
	// The field `own` holds the upgrades that the policy created, oldest first. The field `active` is the oldest of those upgrades that has
	// neither succeeded nor been aborted, or nil. A halted upgrade is therefore still active.
	own    []*v1alpha1.OSUpgrade
	active *v1alpha1.OSUpgrade
}

// Decide returns the next step of the named policy. The plan is empty if the policy does not exist or is being deleted.
func Decide(w World, name string) Plan {
	p := w.Policies[name]
	if p == nil || p.DeletionTimestamp != nil {
		return Plan{}
	}
	d := &decision{World: w, policy: p, status: *p.Status.DeepCopy(), running: w.Running(), own: upgradesOf(w, p)}
	if d.upgrades() && d.untilCheck() <= 0 {
		return Plan{NeedsCheck: true}
	}
	if i := slices.IndexFunc(d.own, func(u *v1alpha1.OSUpgrade) bool { return !u.Status.Phase.Final() }); i >= 0 {
		d.active = d.own[i]
	}
	d.updateRejections()

	var plan Plan
	var v verdict
	var err error
	d.nodes, err = selected(w, p)
	switch {
	case err != nil:
		v = stalled("BadSelector", "%v", err)
	case Overlap(w, p) != "":
		v = stalled("Overlap", "%s", Overlap(w, p))
	case d.upgrades():
		plan, v = d.keepUpToDate()
	default:
		plan, v = d.keepRebooted()
	}
	if !plan.Acts() {
		plan.Delete = d.oldUpgrade()
	}
	if changed := d.withStatus(v); changed != nil {
		plan = Plan{Write: rollout.Write{Old: p, New: changed, Status: true}}
	}
	// Decide again at least once a minute, because a maintenance window may open, a retry may become due, or the wall clock may jump,
	// without a change to any object.
	plan.RequeueAfter = time.Minute
	if d.upgrades() {
		plan.RequeueAfter = min(plan.RequeueAfter, max(d.untilCheck(), time.Millisecond))
	}
	return plan
}

func (d *decision) upgrades() bool { return d.policy.Spec.Action.OrDefault() == v1alpha1.ActionUpgrade }

func (d *decision) interval() time.Duration {
	return cmp.Or(d.policy.Spec.Interval, &metav1.Duration{Duration: DefaultInterval}).Duration
}

// hasWaited reports whether the given duration has passed since the given time. It also returns true if the time is nil, or if the time is
// over a minute in the future, which means that the clock has jumped back.
func (d *decision) hasWaited(since *metav1.Time, wait time.Duration) bool {
	return since == nil || d.Now.Sub(since.Time) >= wait || since.Sub(d.Now) > time.Minute
}

// selected returns the managed nodes that a policy selects and does not skip.
func selected(w World, p *v1alpha1.OSUpgradePolicy) ([]string, error) {
	nodes, err := w.MatchingSelector(v1alpha1.OSUpgradeSpec{NodeSelector: p.Spec.NodeSelector})
	return slices.DeleteFunc(nodes, func(name string) bool { return slices.Contains(p.Spec.Template.SkipNodes, name) }), err
}

// Overlap returns a message if another policy has the same action as p, and selects a node that p also selects. Otherwise it returns "".
func Overlap(w World, p *v1alpha1.OSUpgradePolicy) string {
	// The error is ignored, because an invalid selector selects no nodes, and so cannot overlap.
	ours, _ := selected(w, p)
	var found []string
	for name, other := range w.Policies {
		if name == p.Name || other.Spec.Action.OrDefault() != p.Spec.Action.OrDefault() {
			continue
		}
		theirs, _ := selected(w, other)
		if i := slices.IndexFunc(theirs, func(node string) bool { return slices.Contains(ours, node) }); i >= 0 {
			found = append(found, fmt.Sprintf("policy %s also selects node %s: narrow the selectors, or run kubectl monok8s upgrade unfollow %[1]s", name, theirs[i]))
		}
	}
	slices.Sort(found)
	return cmp.Or(found...)
}

// withStatus returns a copy of the policy with its new status, or nil if the status is unchanged.
func (d *decision) withStatus(v verdict) *v1alpha1.OSUpgradePolicy {
	status, generation := d.status, d.policy.Generation
	status.Message, status.ObservedGeneration = text.Clip(v.message, maxMessage), generation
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

// obstacleOf returns the state to report if a node cannot take the policy's action now, and otherwise nil. A node that is down is left to
// the rollout, which counts it against maxUnavailable.
func (d *decision) obstacleOf(name string) *verdict {
	action := d.policy.Spec.Action
	switch fitness := rollout.CanTake(d.Nodes[name], d.running[name], action); {
	case fitness.Answer == rollout.No:
		return new(stalled("NotUpgradable", "node %s cannot be %s: %s", name, rollout.PastTense(action), fitness.Reason))
	case fitness.Answer == rollout.NotYet && fitness.Obstacle != rollout.NodeDown:
		return new(reconciling("AwaitingAgent", "waiting for node %s: %s", name, fitness.Reason))
	}
	return nil
}
