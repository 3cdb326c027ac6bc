package rollout

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A node's new slot stays unconfirmed until the controller has passed the node, so that any reboot boots the old image.
// The agent reboots the node by itself if it hears nothing for the trial's timeout. A controller that is
// alive therefore renews the trial, and a good image never falls back because its gate or its soak is long.

const (
	// minTrialTimeout leaves a controller that went down with the node the time to start again and take the lease.
	minTrialTimeout = time.Minute
	// renewalsPerTimeout is how often a trial is renewed within its timeout. With 4, the controller may be down for three quarters of the timeout.
	renewalsPerTimeout = 4
)

// PointOfNoReturn reports whether a node is confirmed as soon as it is Ready. That is so for a control-plane or etcd node
// that changes its minor version of Kubernetes, because the old version may not read what the new one has stored.
func PointOfNoReturn(node *corev1.Node, running Running, target Release) bool {
	return ControlPlane(node) && ChangesMinor(running, target)
}

// needsTrial reports whether the reboot that is about to be requested is into a slot that must prove itself.
func needsTrial(r *run, n *nodeView) bool {
	target := r.target
	action, _ := n.progress.Request()
	if action == v1alpha1.ActionRollback {
		target = Release{Version: n.running.PreviousKubernetes()}
	}
	return action != v1alpha1.ActionReboot && !n.isGoingBack() && !PointOfNoReturn(n.node, n.running, target)
}

func newTrial(r *run) *v1alpha1.Trial {
	return &v1alpha1.Trial{
		Timeout:   metav1.Duration{Duration: max(r.gateTimeout()+r.soak(), minTrialTimeout)},
		Soak:      metav1.Duration{Duration: r.soak()},
		RenewedAt: metav1.Time{Time: r.world.Now},
		Drill:     r.upgrade.Spec.Drill,
		AfterNode: r.upgrade.Spec.AfterNode,
	}
}

// renewTrialOr renews the node's trial if that is due, and otherwise returns next. A failure is never put off for a renewal.
func renewTrialOr(r *run, n *nodeView, next transition) transition {
	trial := n.progress.Spec.Trial
	if trial == nil || !midReboot(n.progress) || next.halts || next.kind == kindVerdict {
		return next
	}
	renewed := newTrial(r)
	if due := trial.RenewedAt.Add(trial.Timeout.Duration / renewalsPerTimeout); !n.hasPassed(due) && trial.Timeout == renewed.Timeout {
		return next.recheckAt(due)
	}
	changed := n.progress.DeepCopy()
	changed.Spec.Trial = renewed
	t := update(kindPrepare, n.progress, changed)
	t.move = next.move // a move is withdrawn as soon as a plan does not repeat it
	return t
}

// confirm returns the verdict that makes the node's slot permanent. If failure is not "", the slot is still confirmed, but the rollout halts.
func confirm(r *run, n *nodeView, failure string) transition {
	confirmed := n.progress.DeepCopy()
	confirmed.Spec.Trial = newTrial(r)
	confirmed.Spec.Trial.Confirm, confirmed.Spec.Trial.Failure = true, text.Clip(failure, maxMessage)
	t := update(kindVerdict, n.progress, confirmed)
	t.halts = failure != ""
	return t
}
