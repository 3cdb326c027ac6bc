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
	endedWithdrawn   = "Withdrawn"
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
	return &v1alpha1.OSUpgrade{
		ObjectMeta: metav1.ObjectMeta{Name: name(), Labels: map[string]string{v1alpha1.PolicyLabel: d.policy.Name}},
		Spec:       v1alpha1.OSUpgradeSpec{NodeSelector: spec.NodeSelector, RolloutOptions: spec.Template},
	}
}

// abort returns a plan that aborts the active upgrade, or an empty plan if that upgrade is already being aborted or deleted.
//
// The reason is recorded in EndedByPolicyAnnotation, so that rejectionsFrom can tell this abort from an abort by a person. The recorded
// value is the first of these that applies:
//   - endedToRetry, if that is the value of `why`. The policy counts these values to know how often it has retried.
//   - endedImageFailed, if a node has failed after its reboot. This value makes rejectionsFrom reject the image.
//   - The value of `why`, in all other cases.
func (d *decision) abort(why string) Plan {
	if d.active.Spec.Abort || d.active.DeletionTimestamp != nil {
		return Plan{}
	}
	if d.hasFailedAfterReboot(d.active) && why != endedToRetry {
		why = endedImageFailed
	}
	aborted := d.active.DeepCopy()
	aborted.Spec.Abort = true
	metav1.SetMetaDataAnnotation(&aborted.ObjectMeta, v1alpha1.EndedByPolicyAnnotation, why)
	return Plan{Write: rollout.Write{Old: d.active, New: aborted}}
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
		return Plan{}, reconciling("Suspended", "the policy is suspended; otherwise it would be %s", doing)
	}
	var others []string
	for name, other := range d.Upgrades {
		if other.Status.Underway() || (rollout.Queued(other) && !other.Status.AwaitingCatalog) {
			others = append(others, name)
		}
	}
	if len(others) == 0 {
		return Plan{Write: rollout.Write{New: u}}, reconciling("Progressing", "%s", doing)
	}
	first := slices.Min(others)
	if d.Upgrades[first].Status.Phase == v1alpha1.UpgradeFailed {
		return Plan{}, stalled("Blocked", "this policy is blocked by the halted upgrade %s: see kubectl monok8s upgrade status %[1]s", first)
	}
	return Plan{}, reconciling("Queued", "waiting for upgrade %s to end", first)
}

// describeActive returns the state that the policy reports while its upgrade has not ended.
func (d *decision) describeActive() verdict {
	u := d.active
	if u.Status.Phase == v1alpha1.UpgradeFailed && !u.Spec.Abort {
		return stalled("Halted", "upgrade %s: %s", u.Name, u.Status.Message)
	}
	if u.Spec.Abort {
		return reconciling("Progressing", "upgrade %s is being aborted", u.Name)
	}
	// The upgrade's own message is not copied. It changes every few seconds, and each change would cause a write of the policy's status.
	return reconciling("Progressing", "upgrade %s is %s", u.Name, strings.ToLower(string(cmp.Or(u.Status.Phase, v1alpha1.UpgradeQueued))))
}
