package rollout

import (
	"reflect"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// transition is the next step of a node or of an upgrade. Building a transition has no effect until Plan.add puts it into the plan.
type transition struct {
	kind transitionKind
	// write is the change to a Node, a progress object or an upgrade, or the zero Write if there is none. A transition has at most one
	// write, so a crash cannot leave the change half done.
	write     Write
	evictions []Pod
	newJob    *Job
	move      *Move
	testPods  testPodChanges
	// halts is set if the write halts the rollout, because it records a failure or sends a node back.
	halts bool
	// blame names other nodes to send back to their previous image. run.advance replaces the transitions of those nodes.
	blame blame

	// claim is what the node reserves in the scheduler, such as a share of the budget, for the rest of this decision.
	claim claim
	// waitingFor is a message for users that says what the node is waiting for.
	waitingFor string
	// lookups lists the data that the caller must add to the World before the handler can decide.
	lookups Lookups
	// recheck is the time at which to decide again, even if no object has changed. The zero time requests no such decision.
	recheck time.Time
}

// transitionKind says what a transition does. The kind determines whether the transition may be based on cached objects, which can be out
// of date.
type transitionKind int

const (
	// kindStay writes nothing.
	kindStay transitionKind = iota
	// kindReport updates a status in a way that is safe even with a stale cache. For example, the new status follows from the object's own
	// fields, or from a timeout that has passed.
	kindReport
	// kindPrepare creates or edits an object in a way that disrupts no node.
	kindPrepare
	// kindWithdraw takes back a request to reboot, or removes a finalizer from a progress object.
	kindWithdraw

	// kindConclude records a conclusion that depends on other objects. Examples are that a node is up to date, that a node has failed after
	// it had succeeded, and that an upgrade starts or ends.
	kindConclude
	// kindStartJob runs a user's Job.
	kindStartJob
	// kindDisrupt cordons a node, begins its drain, or requests its reboot.
	kindDisrupt
	// kindUncordon lifts the rollout's cordon. It needs a fresh read, because a node must stay cordoned while its progress object holds a
	// request to reboot, and a stale cache may not show that request yet. The write's resourceVersion check cannot detect a stale progress
	// object, because the write goes to the Node.
	kindUncordon
	// kindVerdict makes a node's new image permanent, sends the node back to its previous image, or blames the image.
	kindVerdict
	// kindCleanUp removes the test pods and the finalizer of an upgrade that has ended.
	kindCleanUp
)

// needsFreshRead reports whether a transition of this kind requires a World that was just read from the API server.
// If the cached copy of the object being written is stale, the write fails its resourceVersion check. That check does not cover other
// objects, so a kind that depends on other objects needs a fresh read.
// To be safe, any kind that the switch does not list needs a fresh read.
func (k transitionKind) needsFreshRead() bool {
	switch k {
	case kindStay, kindReport, kindPrepare, kindWithdraw:
		return false
	}
	return true
}

// stay returns a transition that changes nothing.
func stay() transition { return transition{} }

// lookUp returns a transition that asks the caller to do the lookups, add the answers to the World, and decide again.
func lookUp(lookups Lookups) transition { return transition{lookups: lookups} }

// lookUpMissing returns a transition that asks for the data that a gate lacks: lists of pods, and the desired replica counts of the
// workloads that own the pods.
func lookUpMissing(missing gate.Missing) transition {
	return lookUp(Lookups{NeedsLists: missing.Lists, NeedsOwners: missing.Owners})
}

// update returns a transition that writes an object, but not the object's status. If old is nil, the object is created.
func update(kind transitionKind, old, changed Object) transition {
	return transition{kind: kind, write: Write{Old: old, New: changed}}
}

// updateStatus returns a transition that writes the status of a node's progress object, unless the status is unchanged. Writing the phase
// Failed or RolledBack halts the rollout.
func updateStatus(kind transitionKind, n *nodeView, status v1alpha1.OSUpgradeProgressStatus) transition {
	if reflect.DeepEqual(status, n.progress.Status) {
		return stay()
	}
	changed := *n.progress
	changed.Status = status
	return transition{kind: kind, write: Write{Old: n.progress, New: changed.DeepCopy(), Status: true}, halts: status.Phase.IsFailure()}
}

// report calls updateStatus with kindReport, so the write needs no fresh read.
func report(n *nodeView, status v1alpha1.OSUpgradeProgressStatus) transition {
	return updateStatus(kindReport, n, status)
}

// reportPhase sets a node's phase and message, with an empty status.Reason.
func reportPhase(n *nodeView, phase v1alpha1.NodePhase, message string) transition {
	return report(n, n.statusIn(phase, "", message))
}

// endIn ends the node's attempt in the phase Failed or RolledBack, which halts the rollout.
func endIn(n *nodeView, phase v1alpha1.NodePhase, cause v1alpha1.Cause, message string) transition {
	kind := kindReport
	if cause == v1alpha1.CauseImage {
		kind = kindVerdict
	}
	return updateStatus(kind, n, n.failedStatus(phase, cause, message))
}

// fail ends the node's attempt for a reason that involves no image.
func fail(n *nodeView, message string) transition {
	return endIn(n, v1alpha1.NodeFailed, v1alpha1.CauseSite, message)
}

// reportUntil returns a transition that writes the given status or, once the deadline is reached, fails the node with timeoutMessage.
func reportUntil(n *nodeView, status v1alpha1.OSUpgradeProgressStatus, deadline time.Time, timeoutMessage string) transition {
	if n.hasPassed(deadline) {
		return fail(n, timeoutMessage)
	}
	return report(n, status).recheckAt(deadline)
}

func cordon(n *nodeView) transition {
	return update(kindDisrupt, n.node, cordoned(n.node, n.upgrade.Name))
}

func uncordon(n *nodeView) transition { return update(kindUncordon, n.node, Uncordoned(n.node)) }

// releaseThen puts the node back in service, with one write per decision. It first withdraws any request to reboot that the agent has not
// accepted, and then lifts the rollout's cordon. When neither write is needed, releaseThen returns the transition `next`.
func releaseThen(n *nodeView, next transition) transition {
	switch p := n.progress; {
	case p.Spec.Step == v1alpha1.StepReboot && !accepted(p):
		return update(kindWithdraw, p, Withdrawn(p))
	case n.hasOurCordon():
		return uncordon(n)
	}
	return next
}

func (t transition) writes() bool { return t.write.New != nil }

func (t transition) haltsRollout() bool { return t.halts }

func (t transition) withTestPods(changes testPodChanges) transition {
	t.testPods = changes
	return t
}

func (t transition) claiming(c claim) transition {
	t.claim = c
	return t
}

func (t transition) waiting(reason string) transition {
	t.waitingFor = reason
	return t
}

// recheckAt asks for another decision no later than the given time.
func (t transition) recheckAt(at time.Time) transition {
	if t.recheck.IsZero() || at.Before(t.recheck) {
		t.recheck = at
	}
	return t
}
