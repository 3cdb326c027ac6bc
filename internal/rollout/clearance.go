package rollout

import (
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Clearance is what an upgrade's policy says now, by its latest spec and a catalog that it read seconds ago. The zero value allows
// everything.
type Clearance struct {
	// Hold says why no node may be cordoned, or is "".
	Hold string
	// Withdrawn is set if the catalog has withdrawn the upgrade's image.
	Withdrawn bool
	// IsBadInput is set if the reason for Hold is that the policy or its catalog makes no sense.
	IsBadInput bool
}

// clearance returns what the policy says. If that must be looked up first, it returns that transition.
func (r *run) clearance() (_ Clearance, first *transition) {
	switch {
	case r.world.PolicyOf(r.upgrade) == nil:
		return Clearance{}, nil
	case r.world.Clearance == nil:
		return Clearance{}, new(lookUp(Lookups{NeedsClearance: true}))
	}
	return *r.world.Clearance, nil
}

// ifCleared returns `next` if the policy allows a node to be disturbed.
func ifCleared(r *run, n *nodeView, next transition) transition {
	if !n.rules.takesTurns {
		return next
	}
	clearance, first := r.clearance()
	if first != nil {
		return *first
	} else if clearance.Hold != "" {
		if n.phase() != v1alpha1.NodeStaged {
			return releaseThen(n, reportPhase(n, v1alpha1.NodeStaged, ""))
		}
		// The node is in no step now, so it must not look as if a timeout were running.
		return waitInService(r, n, v1alpha1.NodeStaged, clearance.Hold)
	}
	return next
}

// confirmUnlessWithdrawn returns the transition that confirms a slot, unless the catalog has just withdrawn its image. A catalog that cannot
// be understood may be a mistyped withdrawal, so the trial goes on for a while, and then the node goes back.
func confirmUnlessWithdrawn(r *run, n *nodeView, confirmation transition) transition {
	clearance, first := r.clearance()
	switch status := n.progress.Status; {
	case first != nil:
		return *first
	case clearance.Withdrawn:
		return goBack(n, withdrawal)
	case !clearance.IsBadInput || stopping(r.upgrade):
		return confirmation
	case n.hasPassed(status.Since.Add(r.soak() + r.nodeTimeout())):
		return goBack(n, gate.Fault{Message: clearance.Hold, Cause: v1alpha1.CauseSite})
	default:
		status.Message = text.Clip("the slot is not confirmed yet, because "+clearance.Hold, maxMessage)
		return report(n, status).recheckAt(n.now.Add(gate.Poll))
	}
}

var withdrawal = gate.Fault{Message: "the catalog has withdrawn the image", Cause: v1alpha1.CauseSite}

// whyPolicyHolds returns the reason why an upgrade's policy allows no cordon, as far as the policy's object shows, or "".
func (w World) whyPolicyHolds(u *v1alpha1.OSUpgrade) string {
	switch policy := w.PolicyOf(u); {
	case policy == nil:
	case policy.Spec.Suspend:
		return "policy " + policy.Name + " is suspended"
	case policy.Status.BadInput:
		return "policy " + policy.Name + " cannot go on: " + policy.Status.Message
	}
	return ""
}
