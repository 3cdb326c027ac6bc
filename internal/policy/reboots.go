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
	closed, opens := maintenance.Closed(u.Spec.Windows, d.Now)
	repeating := slices.DeleteFunc(slices.Clone(s.Behind), func(name string) bool { return d.rebootsInARow(name) < maxRemedies })
	switch {
	case d.active != nil && d.whyEndAnyUpgrade() != "":
		return d.abort(d.whyEndAnyUpgrade()), d.describe(d.active)
	case d.active != nil:
		return Plan{}, d.describe(d.active)
	case len(s.Behind) == 0:
		if len(d.own) > 0 && !d.hasJustRebooted() && d.describeAbsentNode() == nil {
			s.SettledAfter = int32(numberOf(d.own[len(d.own)-1]))
		}
		return Plan{}, ready("UpToDate", "no node requires a reboot")
	case rejection != nil:
		return Plan{}, stalled("Rejected", "%s", describeRejection(*rejection))
	case len(repeating) > 0:
		return Plan{}, stalled(v1alpha1.ReasonRepeating, "a reboot is asked for on %s again right after each one: "+
			"find out what keeps asking, and run kubectl monok8s upgrade retry", text.List(repeating))
	case closed != "" && opens.IsZero():
		return Plan{}, stalled("Refused", "a reboot is due on %s, but %s", asking, closed)
	case closed != "":
		// A reboot has no image to stage in advance, so creating the upgrade before its maintenance window opens would only block other
		// rollouts.
		return Plan{}, reconciling("AwaitingWindow", "a reboot is due on %s, and %s", asking, closed)
	case d.hasJustRebooted():
		// Reboot rollouts are at least spec.interval apart, unless the user has asked for a retry. Without this pause, a node that requests a
		// reboot right after each boot would be rebooted in a tight loop.
		return Plan{}, reconciling("Delayed", "a reboot is due on %s, but must wait until %s, which is spec.interval after the last reboot rollout",
			asking, text.Time(d.own[len(d.own)-1].Status.UpdatedAt.Add(d.interval())))
	case refusal != nil:
		return Plan{}, stalled("Refused", "%v", refusal)
	}
	for _, name := range d.nodes {
		if obstacle := d.obstacleOf(name); obstacle != nil && obstacle.isBlocked {
			return Plan{}, *obstacle
		}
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

// rebootsInARow counts the policy's reboots of a node since the site last went a whole interval without asking for one.
func (d *decision) rebootsInARow(node string) int {
	return successes(slices.DeleteFunc(d.Tries(d.policy, node, ""), func(p *v1alpha1.OSUpgradeProgress) bool {
		return numberOf(d.Upgrades[p.Labels[v1alpha1.UpgradeLabel]]) <= int(d.status.SettledAfter)
	}))
}
