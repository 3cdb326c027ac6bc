package rollout

import (
	"cmp"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// compareAge orders upgrades as the queue does: the oldest first, and then by name.
func compareAge(a, b *v1alpha1.OSUpgrade) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// Queued reports whether an upgrade is waiting for its turn: it has not started, failed or ended, and is not being aborted or deleted.
func Queued(u *v1alpha1.OSUpgrade) bool {
	return u.Status.StartedAt == nil && !u.Status.Phase.Final() && u.Status.Phase != v1alpha1.UpgradeFailed && !stopping(u)
}

func stopping(u *v1alpha1.OSUpgrade) bool { return u.Spec.Abort || u.DeletionTimestamp != nil }

// Current returns the upgrade that is under way. If there is none, it returns the first upgrade in the queue or, if the queue is empty, the
// newest upgrade. It returns nil if there are no upgrades.
func (w World) Current() *v1alpha1.OSUpgrade {
	var next, newest *v1alpha1.OSUpgrade
	for _, u := range w.Upgrades {
		if u.Status.Underway() {
			return u
		}
		if Queued(u) && (next == nil || compareAge(u, next) < 0) {
			next = u
		}
		if newest == nil || compareAge(u, newest) > 0 {
			newest = u
		}
	}
	return cmp.Or(next, newest)
}

// ahead returns the upgrade that is just before u in the queue, ignoring upgrades that are still waiting for their catalog. If there is no
// such upgrade, it returns the upgrade that is under way. If no upgrade is under way either, it returns nil.
// The caller names the result in u's status message, as the upgrade that u is waiting for. If that message named the head of the queue
// instead, every queued upgrade's status would have to be rewritten each time an upgrade ended.
func (w World) ahead(u *v1alpha1.OSUpgrade) *v1alpha1.OSUpgrade {
	var before, underway *v1alpha1.OSUpgrade
	for _, other := range w.Upgrades {
		if other.Status.Underway() {
			underway = other
		} else if Queued(other) && !other.Status.AwaitingCatalog && compareAge(other, u) < 0 && (before == nil || compareAge(before, other) < 0) {
			before = other
		}
	}
	return cmp.Or(before, underway)
}
