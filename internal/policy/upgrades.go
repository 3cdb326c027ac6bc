package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// keptUpgrades is how many of its own upgrades a policy keeps. If the policy has more, it deletes its oldest upgrade once that upgrade has
// ended.
const keptUpgrades = 10

// These are the values of v1alpha1.EndedByPolicyAnnotation, which says why a policy aborted its upgrade.
const (
	endedWithdrawn   = v1alpha1.EndedAsWithdrawn
	endedSuperseded  = "Superseded"
	endedImageFailed = "ImageFailed"
	endedToRetry     = "Retry"
)

// upgradesOf returns a policy's upgrades, sorted by the number in their names. Unlike the creation time, the number does not depend on any clock.
func upgradesOf(w World, p *v1alpha1.OSUpgradePolicy) (own []*v1alpha1.OSUpgrade) {
	for _, u := range w.Upgrades {
		if u.Labels[v1alpha1.PolicyLabel] == p.Name {
			own = append(own, u)
		}
	}
	slices.SortFunc(own, func(a, b *v1alpha1.OSUpgrade) int {
		return cmp.Or(cmp.Compare(numberOf(a), numberOf(b)), cmp.Compare(a.Name, b.Name))
	})
	return own
}

func numberOf(u *v1alpha1.OSUpgrade) int {
	number, _ := strconv.Atoi(u.Name[strings.LastIndex(u.Name, "-")+1:]) // a name without a number counts as 0
	return number
}

// newUpgrade returns the policy's next upgrade, named <policy>-<number>. The number is one more than that of the policy's last upgrade, and
// is raised further while an upgrade or a rejection already uses the name. The name is not random, so a decision that is repeated on stale
// data chooses the same name again, and the API server refuses to create a duplicate.
func (d *decision) newUpgrade() *v1alpha1.OSUpgrade {
	number := 1
	if len(d.own) > 0 {
		number = numberOf(d.own[len(d.own)-1]) + 1
	}
	name := func() string { return fmt.Sprintf("%s-%d", d.policy.Name, number) }
	isTaken := func(a v1alpha1.Attempt) bool { return a.Upgrade == name() }
	for d.Upgrades[name()] != nil || slices.ContainsFunc(d.status.Rejected, isTaken) {
		number++
	}
	spec := d.policy.Spec.DeepCopy()
	u := &v1alpha1.OSUpgrade{
		ObjectMeta: metav1.ObjectMeta{Name: name(), Labels: map[string]string{v1alpha1.PolicyLabel: d.policy.Name}},
		Spec:       v1alpha1.OSUpgradeSpec{NodeSelector: spec.NodeSelector, RolloutOptions: spec.Template},
	}
	d.inheritance().recordIn(u)
	return u
}

// abort returns a plan that aborts the active upgrade, or an empty plan if that upgrade is already being aborted or deleted. The reason is
// recorded in EndedByPolicyAnnotation, so that rejectionsFrom can tell this abort from an abort by a person.
func (d *decision) abort(why string) Plan {
	if d.active.Spec.Abort || d.active.DeletionTimestamp != nil {
		return Plan{}
	}
	if why == endedSuperseded && len(d.rejectedTries(d.active)) > 0 {
		why = endedImageFailed
	}
	aborted := d.active.DeepCopy()
	aborted.Spec.Abort = true
	metav1.SetMetaDataAnnotation(&aborted.ObjectMeta, v1alpha1.EndedByPolicyAnnotation, why)
	return Plan{Write: rollout.Write{Old: d.active, New: aborted}}
}

// whyEndAnyUpgrade returns the reason to abort the active upgrade that holds for a policy of any action, or "". An upgrade that has halted
// is otherwise retried in place, by the rollout itself.
func (d *decision) whyEndAnyUpgrade() string {
	u := d.active
	switch {
	case len(d.nodes) == 0 || (u.Spec.Action == v1alpha1.ActionReboot) == d.upgrades():
		return endedSuperseded
	case d.policy.Spec.Suspend || u.Status.Phase != v1alpha1.UpgradeFailed:
	case slices.Contains(d.status.Forgiven, u.Name):
		return endedToRetry
	case u.Status.Refused() && d.hasWaited(u.Status.UpdatedAt, d.policy.Spec.RetryWait(d.refusalsInARow())):
		return endedToRetry
	}
	return ""
}

// refusalsInARow counts the policy's latest upgrades that were aborted before they had started.
func (d *decision) refusalsInARow() (n int32) {
	for _, u := range d.own {
		if u.Status.StartedAt != nil {
			n = 0
		} else if u.Status.Phase.Final() {
			n++
		}
	}
	return n
}

// oldUpgrade returns the policy's oldest upgrade if it should be deleted, and otherwise nil. That upgrade is deleted only if the policy has
// more than keptUpgrades upgrades. It must also have ended, and must have no deletion timestamp yet.
func (d *decision) oldUpgrade() *v1alpha1.OSUpgrade {
	if len(d.own) > keptUpgrades && d.own[0].Status.Phase.Final() && d.own[0].DeletionTimestamp == nil {
		return d.own[0]
	}
	return nil
}

// createUnlessHeld returns a plan that creates u, unless the policy is suspended, or another upgrade is under way or queued. A queued
// upgrade that is still waiting for its catalog does not count. The argument `doing` describes u for the policy's status message, such as
// "upgrading to v1.35.3".
func (d *decision) createUnlessHeld(u *v1alpha1.OSUpgrade, doing string) (Plan, verdict) {
	if d.policy.Spec.Suspend {
		return Plan{}, reconciling("Suspended", "it would be %s", doing)
	}
	var others []string
	for name, other := range d.Upgrades {
		if other.Status.Underway() || (rollout.Queued(other) && !other.Status.AwaitingCatalog) {
			others = append(others, name)
		}
	}
	if len(others) == 0 {
		return Plan{Write: rollout.Write{New: u}}, blocked("Progressing", "%s", doing)
	}
	first := d.Upgrades[slices.Min(others)]
	for _, name := range others {
		if d.Upgrades[name].Status.Underway() {
			first = d.Upgrades[name]
		}
	}
	v := d.describe(first)
	if v.condition == v1alpha1.ConditionStalled {
		return Plan{}, stalled("Blocked", "this policy is blocked by the halted upgrade %s: see kubectl monok8s upgrade status %[1]s", first.Name)
	}
	v.reason, v.message = "Queued", fmt.Sprintf("waiting for upgrade %s to end: %s", first.Name, v.message)
	return Plan{}, v
}
