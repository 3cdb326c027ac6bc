package rollout

import "github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"

// state says how far a node has progressed in its rollout. A state is never stored: in every decision, observe derives the state from the
// node's objects. The phase in a node's status is a coarser summary for people.
type state string

// These are the states of a node. docs/architecture.md has a diagram of them.
const (
	// stateNew: the node has no progress object yet.
	stateNew state = "New"
	// statePending: the node waits for its turn to stage.
	statePending state = "Pending"
	// stateUpToDate: the node needs no work, for example because it already runs the target version.
	stateUpToDate state = "UpToDate"
	// stateLeftCordoned: the node still has the cordon that this rollout set in an earlier attempt.
	stateLeftCordoned state = "LeftCordoned"
	// stateStaging: the agent has been told to stage, which for an upgrade means to write the image to the idle slot.
	stateStaging state = "Staging"
	// stateStaged: the node is in service, and waits for its turn to be cordoned.
	stateStaged state = "Staged"
	// stateDraining: the node is cordoned, and its pods are leaving.
	stateDraining state = "Draining"
	// stateAwaitingWorkloads: the pods have left, and their workloads must be ready again before the node may reboot.
	stateAwaitingWorkloads state = "AwaitingWorkloads"
	// stateRebootRequested: the agent has been told to reboot. The request can still be withdrawn.
	stateRebootRequested state = "RebootRequested"
	// stateRebooting: the agent has accepted the request to reboot, and the node is not back yet.
	stateRebooting state = "Rebooting"
	// stateVerifying: the node is back, usually on trial, and must pass its gate.
	stateVerifying state = "Verifying"
	// stateConfirming: the agent has been told to make the new image permanent.
	stateConfirming state = "Confirming"
	// stateWentBack: the node is back on its previous image, and its pods get time to recover.
	stateWentBack state = "WentBack"
	// stateFailing: the agent's report shows a failure that has not been recorded in the node's phase yet.
	stateFailing state = "Failing"
	// stateLost: the Node object was deleted during the node's reboot and is still missing, and a user has asked to retry the node.
	stateLost state = "Lost"
	// stateLeaving: the rollout must stop working on the node. This happens when the node is skipped, when the rollout is aborted, or when
	// the Node or the progress object is deleted.
	stateLeaving state = "Leaving"
	// stateFinished: the node's attempt has ended. The node has succeeded, failed, been rolled back or been skipped.
	stateFinished state = "Finished"
	// stateRechecking: the node had succeeded or was up to date, but its agent now reports another version or no version, as happens after a
	// reboot. The version must be checked again.
	stateRechecking state = "Rechecking"
	// stateDegraded: the node had passed its gate, and has become unhealthy.
	stateDegraded state = "Degraded"
)

// handler returns what should happen to a node in one state. A handler only reads its arguments.
type handler func(*run, *nodeView) transition

// handlers maps each state to its handler.
var handlers = map[state]handler{
	stateNew:               handleNew,
	statePending:           handlePending,
	stateUpToDate:          handleUpToDate,
	stateLeftCordoned:      handleLeftCordoned,
	stateStaging:           handleStaging,
	stateStaged:            handleStaged,
	stateDraining:          handleDraining,
	stateAwaitingWorkloads: handleAwaitingWorkloads,
	stateRebootRequested:   handleRebootRequested,
	stateRebooting:         handleRebooting,
	stateVerifying:         handleVerifying,
	stateConfirming:        handleConfirming,
	stateWentBack:          handleWentBack,
	stateFailing:           handleFailing,
	stateLost:              handleLost,
	stateLeaving:           handleLeaving,
	stateFinished:          handleFinished,
	stateRechecking:        handleRechecking,
	stateDegraded:          handleDegraded,
}

// observe returns a node's state. The order of the cases matters. For example, a node that already has a result never enters stateFailing,
// even if its agent reports a new failure.
//
// Once the agent has accepted a request to reboot, the rollout keeps handling the node until the node runs from a confirmed slot, even if
// the node is skipped or the rollout is aborted. This rule does not apply if the Node object has been deleted.
func observe(n *nodeView) state {
	switch {
	case n.progress == nil:
		return stateNew
	case n.hasResult():
		return observeAfterResult(n)
	case n.node == nil && !n.isLost():
		return stateLeaving
	case n.node == nil && !accepted(n.progress):
		return stateLost
	case n.failure() != "":
		return stateFailing
	case accepted(n.progress):
		return observeAfterReboot(n)
	case n.reasonToLeave() != "" && !n.rules.rebootsRegardless:
		return stateLeaving
	case n.retriesGate():
		return stateVerifying
	case isOutOfService(n):
		return observeOutOfService(n)
	}
	return observeInService(n)
}

func isOutOfService(n *nodeView) bool {
	justCordoned := n.phase() == v1alpha1.NodeStaged && n.hasOurCordon()
	return justCordoned || n.phase().Active() || n.progress.Spec.Step == v1alpha1.StepReboot
}

// States returns the name of each node's state in an upgrade that is under way. docs/architecture.md has a diagram of the states.
func (w World) States(u *v1alpha1.OSUpgrade) map[string]string {
	states := map[string]string{}
	for _, n := range newRun(w, u, ownedBy(u)).nodes {
		states[n.name] = string(observe(n))
	}
	return states
}

// observeInService returns the state of a node that the current attempt has not cordoned, drained or rebooted.
func observeInService(n *nodeView) state {
	p := n.progress
	switch {
	case n.hasOurCordon() && !n.isUnconfirmed() && n.busyWith == "":
		return stateLeftCordoned
	case !n.isUnconfirmed() && n.rules.judgesImage && UpToDate(n.upgrade.Spec, n.node, n.running, p.Spec.Image.Version):
		return stateUpToDate
	case p.Spec.Step == "":
		return statePending
	case n.isStaged() && n.phase() == v1alpha1.NodeStaged:
		return stateStaged
	}
	return stateStaging
}

// observeOutOfService returns the state of a node that has been cordoned, and whose agent has not yet accepted a request to reboot.
func observeOutOfService(n *nodeView) state {
	switch {
	case n.progress.Spec.Step == v1alpha1.StepReboot:
		return stateRebootRequested
	case n.awaitsWorkloads():
		return stateAwaitingWorkloads
	}
	return stateDraining
}

// observeAfterReboot returns the state of a node whose agent has accepted the request to reboot.
func observeAfterReboot(n *nodeView) state {
	trial := n.progress.Spec.Trial
	isBack := n.isOnTrial() || (n.hasBooted() && n.ready())
	// Once the gate has begun, a node that becomes NotReady does not return to stateRebooting, because the gate treats NotReady as a fault.
	// The node does return to stateRebooting if both of these are true:
	//   - The rollout must stop working on the node (see reasonToLeave).
	//   - The agent no longer reports that the node is rebooting or on trial.
	gateGoesOn := n.gateHasBegun() && (n.reasonToLeave() == "" || midReboot(n.progress))
	switch {
	case n.node == nil:
		return stateRebooting
	case trial != nil && trial.Confirm:
		return stateConfirming
	case !isBack && !gateGoesOn:
		return stateRebooting
	case n.isGoingBack():
		return stateWentBack
	}
	return stateVerifying
}

// observeAfterResult returns the state of a node whose attempt has ended.
func observeAfterResult(n *nodeView) state {
	reason := n.progress.Status.Reason
	switch {
	case n.mustRunTarget() && (n.failure() != "" || n.running.Unknown() || reason == v1alpha1.ReasonAwaitingAgent):
		return stateRechecking
	case n.phase() == v1alpha1.NodeSucceeded && (!n.laterFault.None() || reason == v1alpha1.ReasonDegraded):
		return stateDegraded
	}
	return stateFinished
}
