// Package policy decides what an OSUpgradePolicy does next. The decision is a pure function of the cluster's objects, the clock and the
// last check of the catalog. A policy never changes a node itself. It only creates, edits, aborts and deletes OSUpgrades, so every rule of a
// rollout holds for a policy too.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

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

// NeedsFresh reports whether the caller must refresh its cache, call Decide once more, and carry out that second plan instead. No upgrade
// is changed, and no stall is announced or ended, on the basis of stale data.
func (p Plan) NeedsFresh() bool {
	changed, isStatus := p.Write.New.(*v1alpha1.OSUpgradePolicy)
	return p.Acts() || (isStatus && isStalled(changed) != isStalled(p.Write.Old.(*v1alpha1.OSUpgradePolicy)))
}

func isStalled(p *v1alpha1.OSUpgradePolicy) bool {
	return meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionStalled)
}

// Acts reports whether the plan creates, edits or deletes an upgrade.
func (p Plan) Acts() bool { return p.Delete != nil || (p.Write.New != nil && !p.Write.Status) }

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
	d := newDecision(w, p)
	if d.upgrades() && d.untilCheck() <= 0 {
		return Plan{NeedsCheck: true}
	}
	plan, v := d.next()
	if !plan.Acts() {
		plan.Delete = d.oldUpgrade()
	}
	if changed := d.withStatus(d.finalVerdict(v)); changed != nil {
		plan = Plan{Write: rollout.Write{Old: p, New: changed, Status: true}}
	}
	// Decide again at least once a minute, because a maintenance window may open, a stall may begin, or the wall clock may jump,
	// without a change to any object.
	plan.RequeueAfter = min(time.Minute, d.nodeTimeout())
	if d.upgrades() {
		plan.RequeueAfter = min(plan.RequeueAfter, max(d.untilCheck(), time.Millisecond))
	}
	return plan
}

func newDecision(w World, p *v1alpha1.OSUpgradePolicy) *decision {
	d := &decision{World: w, policy: p, status: *p.Status.DeepCopy(), running: w.Running(), own: upgradesOf(w, p)}
	if i := slices.IndexFunc(d.own, func(u *v1alpha1.OSUpgrade) bool { return !u.Status.Phase.Final() }); i >= 0 {
		d.active = d.own[i]
	}
	return d
}

// next returns what the policy does with its upgrades, and the state that it is in.
func (d *decision) next() (plan Plan, v verdict) {
	d.updateRejections()
	var err error
	d.nodes, err = selected(d.World, d.policy)
	switch overlap := Overlap(d.World, d.policy); {
	case err != nil:
		return plan, badInput(stalled("BadSelector", "%v", err))
	case overlap != "":
		return plan, badInput(stalled("Overlap", "%s", overlap))
	case d.upgrades():
		plan, v = d.keepUpToDate()
	default:
		plan, v = d.keepRebooted()
	}
	if d.active != nil && !plan.Acts() && !v.isBadInput {
		plan = d.passOnEdits()
	}
	return plan, v
}

func (d *decision) upgrades() bool { return d.policy.Spec.Action.OrDefault() == v1alpha1.ActionUpgrade }

func (d *decision) interval() time.Duration { return d.policy.Spec.IntervalOrDefault() }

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

// obstacleOf returns the state to report if a node cannot take the policy's action now, and otherwise nil. A node that is down is left to
// the rollout, which counts it against maxUnavailable.
func (d *decision) obstacleOf(name string) *verdict {
	action := d.policy.Spec.Action
	switch fitness := rollout.CanTake(d.Nodes[name], d.running[name], action); {
	case !component.NodeReady(d.Nodes[name]):
	case fitness.Answer == rollout.No:
		return new(stalled("NotUpgradable", "node %s cannot be %s: %s", name, rollout.PastTense(action), fitness.Reason))
	case fitness.Answer == rollout.NotYet:
		return new(blocked("AwaitingAgent", "waiting for node %s: %s", name, fitness.Reason))
	}
	return nil
}
