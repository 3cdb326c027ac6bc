package rollout

import (
	"cmp"
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// confirmReportDelay is how long the agent may take to confirm a slot before the node's status reports the wait. Most confirmations finish at
// once.
const confirmReportDelay = 5 * time.Second

// handleConfirming waits for the agent to make the slot permanent. By confirming the slot, the agent also proves that it is still alive on
// the new image.
func handleConfirming(r *run, n *nodeView) transition {
	trial := n.progress.Spec.Trial
	timeout := max(r.gateTimeout(), minTrialTimeout)
	waitingFor := "the agent has not confirmed the new slot"
	if n.hasBooted() {
		waitingFor = "the new image is now permanent, but the node is NotReady"
	} else if message := n.progress.Status.Agent.Message; message != "" {
		waitingFor += ": " + message
	}
	switch timedOut := n.hasPassed(trial.RenewedAt.Add(timeout)); {
	case n.hasBooted() && trial.Failure != "":
		return endIn(n, v1alpha1.NodeFailed, cmp.Or(trial.Cause, v1alpha1.CauseImage), trial.Failure)
	case n.hasBooted() && n.ready():
		return reportPhase(n, v1alpha1.NodeSucceeded, "")
	case n.isOnTrial() && !r.watch.condemned.None():
		return goBack(n, r.watch.condemned)
	case timedOut && n.isOnTrial():
		return goBack(n, gate.Fault{Message: fmt.Sprintf("after %s, %s", timeout, waitingFor), Cause: v1alpha1.CauseUnknown})
	case timedOut && n.hasBooted():
		return fail(n, fmt.Sprintf("after %s, %s; the node stays on %s", timeout, waitingFor, n.running.Version))
	case timedOut:
		return fail(n, fmt.Sprintf("the node rebooted while its slot was being confirmed, and its agent has not reported the running version within %s", timeout))
	case !n.hasPassed(trial.RenewedAt.Add(confirmReportDelay)):
		return stay().recheckAt(trial.RenewedAt.Add(confirmReportDelay))
	}
	return report(n, n.statusIn(v1alpha1.NodeVerifying, v1alpha1.ReasonConfirming, waitingFor)).recheckAt(trial.RenewedAt.Add(timeout))
}
