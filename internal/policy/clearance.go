package policy

import (
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// freshFor is how long a check of the catalog is good enough for a cordon or a confirmation.
const freshFor = 10 * time.Second

// NeedsFreshCheck reports whether a policy's catalog must be read before Clear is asked.
func NeedsFreshCheck(w World, p *v1alpha1.OSUpgradePolicy) bool {
	if p.Spec.Action == v1alpha1.ActionReboot {
		return false
	}
	c := w.Check
	return c == nil || c.For != EditOf(p) || w.Now.Sub(c.At).Abs() > freshFor
}

// Clear says whether a policy's upgrade may cordon or confirm a node. It makes the policy's own decision, so that the upgrade never gets
// ahead of what the policy is about to do. It returns nil if the policy has been edited since its catalog was checked.
func Clear(w World, u *v1alpha1.OSUpgrade) *rollout.Clearance {
	p := w.PolicyOf(u)
	if p == nil {
		return &rollout.Clearance{}
	}
	d := newDecision(w, p)
	if d.upgrades() && (w.Check == nil || w.Check.For != EditOf(p)) {
		return nil
	}
	d.active = u
	plan, v := d.next()
	clearance := &rollout.Clearance{Withdrawn: d.upgrades() && d.isActiveWithdrawn()}
	switch {
	case v.isBadInput:
		clearance.IsBadInput = true
		clearance.Hold = fmt.Sprintf("policy %s cannot go on: %s", p.Name, v.message)
	case plan.Acts():
		clearance.Hold = fmt.Sprintf("policy %s has yet to pass a change on to this upgrade", p.Name)
	}
	return clearance
}
