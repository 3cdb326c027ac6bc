package rollout

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file starts, renews and confirms trials. During a trial, the node's new slot is not confirmed, so any reboot boots the old image. The
// agent reboots the node by itself if the trial is not renewed within the trial's timeout. A running controller keeps renewing the trial, so
// a long gate or soak never makes a good image fall back.

const (
	// minTrialTimeout is the shortest timeout of a trial. It gives a controller that went down with the node enough time to start again and
	// win the leader election.
	minTrialTimeout = time.Minute
	// renewalsPerTimeout is how many times a trial is renewed in the length of one timeout. With 4 renewals, a trial survives a controller
	// outage of up to three quarters of the timeout.
	renewalsPerTimeout = 4
)

// needsTrial reports whether the node's next reboot should start a trial, in which the new slot stays unconfirmed until the controller
// decides whether to keep it. There is no trial for a plain reboot, for a node that is going back, or at a point of no return.
func needsTrial(r *run, n *nodeView) bool {
	target := r.target
	action, _ := n.progress.Request()
	if action == v1alpha1.ActionRollback {
		target = releases.Release{Version: n.running.PreviousKubernetes()}
	}
	return action != v1alpha1.ActionReboot && n.rules.judgesImage && (copiesDatastore(r, n) || !MigratesData(n.node, n.running, target))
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

// renewTrialOr returns a transition that renews the node's trial if a renewal is due or the configured timeout has changed. Otherwise it
// returns the transition `next`.
func renewTrialOr(r *run, n *nodeView, next transition) transition {
	trial := n.progress.Spec.Trial
	trialRuns, endsTrial := trial != nil && midReboot(n.progress), next.halts || next.kind == kindVerdict
	if !trialRuns || endsTrial {
		return next
	}
	renewed := newTrial(r)
	if due := trial.RenewedAt.Add(trial.Timeout.Duration / renewalsPerTimeout); !n.hasPassed(due) && trial.Timeout == renewed.Timeout {
		return next.recheckAt(due)
	}
	changed := n.progress.DeepCopy()
	changed.Spec.Trial, changed.Spec.Rules = renewed, nodeRules(r.upgrade.Spec)
	t := update(kindPrepare, n.progress, changed)
	// The renewal replaces `next`, so it must repeat any request in `next` to move the controller's pod. A plan that omits that request
	// cancels the move.
	t.move = next.move
	return t
}

// confirm returns the transition that tells the agent to make the node's slot permanent. The argument `failure` is "" if the node passed
// its gate. Otherwise it says why the node failed its gate but keeps the new image, and the transition also halts the rollout.
func confirm(r *run, n *nodeView, failure string, cause v1alpha1.Cause) transition {
	confirmed := n.progress.DeepCopy()
	confirmed.Spec.Trial = newTrial(r)
	confirmed.Spec.Trial.Confirm, confirmed.Spec.Trial.Failure = true, text.Clip(failure, maxMessage)
	confirmed.Spec.Trial.Cause = cause
	t := update(kindVerdict, n.progress, confirmed)
	t.halts = failure != ""
	return confirmUnlessWithdrawn(r, n, t)
}
