package rollout

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A policy's upgrade is retried in place, so that the nodes that have passed are still watched, and what is staged is not fetched again.

// PolicyOf returns the policy that created an upgrade, or nil if a person did or the policy is gone.
func (w World) PolicyOf(u *v1alpha1.OSUpgrade) *v1alpha1.OSUpgradePolicy {
	if p := w.Policies[u.Labels[v1alpha1.PolicyLabel]]; p != nil && p.DeletionTimestamp == nil {
		return p
	}
	return nil
}

// Tries returns the progress objects in which a policy's unforgiven upgrades have given an image to a node. It leaves out those from before
// the node was replaced by another machine.
func (w World) Tries(policy *v1alpha1.OSUpgradePolicy, node, checksum string) (tries []*v1alpha1.OSUpgradeProgress) {
	for _, p := range w.Progress {
		if p.Spec.NodeName != node || p.Spec.Image.Checksum != checksum {
			continue
		}
		u := w.Upgrades[p.Labels[v1alpha1.UpgradeLabel]]
		counts := u != nil && u.Labels[v1alpha1.PolicyLabel] == policy.Name && !slices.Contains(policy.Status.Forgiven, u.Name)
		if counts && (w.Nodes[node] == nil || !p.CreationTimestamp.Before(&w.Nodes[node].CreationTimestamp)) {
			tries = append(tries, p)
		}
	}
	return tries
}

// Boots returns how many times a node was told to boot in all the given progress objects.
func Boots(tries []*v1alpha1.OSUpgradeProgress) (boots int32) {
	for _, p := range tries {
		boots += p.Spec.Boots
	}
	return boots
}

// Rejects reports whether a node's failure is the end of its image at this site: the image was the cause, or has used up its boots.
func (w World) Rejects(u *v1alpha1.OSUpgrade, p *v1alpha1.OSUpgradeProgress, running Running) bool {
	policy := w.PolicyOf(u)
	switch cause := p.Cause(); {
	case cause == v1alpha1.CauseImage:
		return true
	case cause == "" || policy == nil:
		return false
	}
	boots := p.Spec.Boots
	if checksum := p.Spec.Image.Checksum; checksum != "" {
		boots = max(boots, Boots(w.Tries(policy, p.Spec.NodeName, checksum)))
	}
	needsBoot := p.CurrentPhase() == v1alpha1.NodeRolledBack || (!running.Unknown() && !keepsImage(p, running))
	return boots >= v1alpha1.MaxBoots && needsBoot
}

// nextTry returns when the policy will retry a node whose progress object is p, or nil if it will not.
func (r *run) nextTry(n *nodeView, p *v1alpha1.OSUpgradeProgress) *metav1.Time {
	policy := r.world.PolicyOf(r.upgrade)
	if policy == nil || policy.Spec.Suspend || stopping(r.upgrade) || r.world.Rejects(r.upgrade, p, n.running) {
		return nil
	}
	if n.node == nil && !r.mayGoOnWithout(n) {
		return nil
	}
	failedAt := cmp.Or(p.Status.Since, microTime(n.now))
	return &metav1.Time{Time: failedAt.Add(policy.Spec.RetryWait(p.Spec.Retries)).Truncate(time.Second)}
}

// mayGoOnWithout reports whether the rollout may leave a deleted node behind. The image may be why the node is gone. So the image must have
// passed on another node, or else this must be the only node that it has lost, and a new machine must have taken its place.
func (r *run) mayGoOnWithout(lost *nodeView) bool {
	hasLostAnother := slices.ContainsFunc(r.nodes, func(n *nodeView) bool {
		return n != lost && n.node == nil && n.progress != nil && n.progress.HasRebooted()
	})
	return r.scheduler.succeeded > 0 || (!hasLostAnother && len(r.world.Joined(r.upgrade)) > 0)
}

// retryAt returns when the failed nodes are retried, which is all at once. It returns nil if any of them will not be.
func (r *run) retryAt() (at *metav1.Time) {
	for _, n := range r.nodes {
		if !n.phase().IsFailure() || n.skipped {
			continue
		}
		next := r.nextTry(n, n.progress)
		if next == nil {
			return nil
		} else if at == nil || at.Before(next) {
			at = next
		}
	}
	return at
}

// retryIsDue reports whether the wait is over, and every failed node is there to be retried.
func (r *run) retryIsDue() bool {
	at := r.retryAt()
	return at != nil && !r.world.Now.Before(at.Time) && !slices.ContainsFunc(r.nodes, func(n *nodeView) bool {
		isAway := n.phase().IsFailure() && !n.skipped && n.node != nil && n.fitness().Answer == NotYet
		return isAway || n.isGoingBack()
	})
}

// retryOr retries a failed node if that is due. Otherwise it keeps the time of the next try in the node's status, and then returns `next`.
func retryOr(r *run, n *nodeView, next transition) transition {
	status := n.progress.Status
	switch status.NextTryAt = r.nextTry(n, n.progress); {
	case next.writes():
		return next
	case r.retriesNow && n.node == nil:
		return updateStatus(kindConclude, n, n.statusIn(v1alpha1.NodeSkipped, "", n.reasonToLeave()+"; the earlier failure was: "+status.Message))
	case r.retriesNow:
		return update(kindConclude, n.progress, Retried(n.progress))
	case !status.NextTryAt.Equal(n.progress.Status.NextTryAt):
		return report(n, status)
	case status.NextTryAt != nil && !n.hasPassed(status.NextTryAt.Time):
		return next.recheckAt(status.NextTryAt.Time)
	}
	return next
}

// noteNextTry adds the time of the next try to a transition that records a failure, so that the two are announced together.
func noteNextTry(r *run, n *nodeView, t transition) {
	if p, isProgress := t.write.New.(*v1alpha1.OSUpgradeProgress); isProgress && t.write.Status && p.CurrentPhase().IsFailure() {
		p.Status.NextTryAt = r.nextTry(n, p)
	}
}
