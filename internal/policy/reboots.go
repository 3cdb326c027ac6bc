package policy

import (
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/maintenance"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// keepRebooted returns the next step of a policy whose action is Reboot, and the state that the policy reports.
func (d *decision) keepRebooted() (Plan, verdict) {
	s := &d.status
	s.Version, s.Image, s.Pending, s.Behind = "", "", nil, nil
	u := d.newUpgrade()
	u.Spec.Action, u.Spec.IfRequired = v1alpha1.ActionReboot, true
	for _, name := range d.nodes {
		if osNode := d.running[name].OSNode; osNode != nil && osNode.RebootRequired {
			s.Behind = append(s.Behind, name)
		}
	}
	asking := text.List(s.Behind)
	_, refusal := d.Select(u.Spec, releases.Release{})
	rejection := d.rejectionOf(releases.Release{})
	closed, _ := maintenance.Closed(u.Spec.Windows, d.Now)
	switch {
	case d.shouldRetryActive():
		return d.abort(endedToRetry), d.describeActive()
	case d.active != nil:
		return Plan{}, d.describeActive()
	case len(s.Behind) == 0:
		return Plan{}, ready("UpToDate", "no node requires a reboot")
	case rejection != nil:
		return Plan{}, stalled("Rejected", "%s", describeRejection(*rejection))
	case closed != "":
		// A reboot has no image to stage in advance, so creating the upgrade before its maintenance window opens would only block other
		// rollouts.
		return Plan{}, reconciling("AwaitingWindow", "a reboot is due on %s, and %s", asking, closed)
	case d.hasJustRebooted():
		// Reboot rollouts are at least spec.interval apart, unless the user has asked for a retry. Without this pause, a node that requests a
		// reboot right after each boot would be rebooted in a tight loop.
		return Plan{}, reconciling("Delayed", "a reboot is due on %s, but must wait until spec.interval has passed since the last reboot rollout", asking)
	case refusal != nil:
		return Plan{}, stalled("Refused", "%v", refusal)
	}
	return d.createUnlessHeld(u, "rebooting "+asking)
}

func (d *decision) hasJustRebooted() bool {
	if len(d.own) == 0 {
		return false
	}
	last := d.own[len(d.own)-1]
	return !slices.Contains(d.status.Forgiven, last.Name) && !d.hasWaited(last.Status.UpdatedAt, d.interval())
}
