package rollout

import (
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file has the handlers for the states after the verdict. The verdict is the controller's decision either to confirm a node's new
// slot, or to send the node back to its previous image.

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
		return fail(n, trial.Failure)
	case n.hasBooted() && n.ready():
		return reportPhase(n, v1alpha1.NodeSucceeded, "")
	case n.isOnTrial() && r.watch.condemned != "":
		return goBack(n, gate.Fault{Message: r.watch.condemned})
	case timedOut && n.isOnTrial():
		return goBack(n, gate.Fault{Message: fmt.Sprintf("after %s, %s", timeout, waitingFor)})
	case timedOut && n.hasBooted():
		return fail(n, fmt.Sprintf("after %s, %s; the node stays on %s", timeout, waitingFor, n.running.Version))
	case timedOut:
		return fail(n, fmt.Sprintf("the node rebooted while its slot was being confirmed, and its agent has not reported the running version within %s", timeout))
	case !n.hasPassed(trial.RenewedAt.Add(confirmReportDelay)):
		return stay().recheckAt(trial.RenewedAt.Add(confirmReportDelay))
	}
	return report(n, n.statusIn(v1alpha1.NodeVerifying, v1alpha1.ReasonConfirming, waitingFor)).recheckAt(trial.RenewedAt.Add(timeout))
}

// handleWentBack handles a node that runs its previous image again. It uncordons the node, and waits to see whether the node's pods
// recover.
func handleWentBack(r *run, n *nodeView) transition {
	switch {
	case n.hasOurCordon():
		return uncordon(n)
	case !n.gateHasBegun():
		return beginGate(n, "")
	}
	wait, fault := waitAfterReboot(r, n), nodeFault(n)
	if fault.None() && !r.upgrade.Spec.Gate.Skip {
		result := r.cluster.AfterReboot(n.name, wait.gate, displacedReplicas(r), false)
		if result.Missing.Any() {
			return lookUpMissing(result.Missing)
		}
		fault = result.Fault
	}
	back := n.progress.Spec.GoBack
	message := back.Cause + "; the node went back to " + back.Version
	status, judged := wait.faultStatus(fault, "")
	switch {
	case fault.None() && back.IsDrill():
		return concludeDrill(n)
	case fault.None():
	case judged.Final || n.reasonToLeave() != "":
		message += ", but a fault remains: " + fault.Message
	default:
		return report(n, status).recheckAt(n.now.Add(gate.Poll))
	}
	return reportPhase(n, v1alpha1.NodeRolledBack, message)
}
