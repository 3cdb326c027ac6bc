package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// step holds a release, and the nodes that must be upgraded to that release next.
type step struct {
	release releases.Release
	nodes   []string
}

// keepUpToDate returns the next step of a policy whose action is Upgrade, and the state that the policy reports.
func (d *decision) keepUpToDate() (Plan, verdict) {
	problem := d.readCatalog()
	d.status.Behind = nil
	for _, name := range d.nodes {
		if d.status.Version != "" && !d.running[name].Is(d.status.Version) {
			d.status.Behind = append(d.status.Behind, name)
		}
	}
	upToDate := d.status.Version != "" && len(d.status.Behind) == 0 && len(d.nodes) > 0
	switch {
	case d.isActiveWithdrawn():
		return d.abort(endedWithdrawn), reconciling("Withdrawn", "the catalog has withdrawn %s, so this policy is aborting upgrade %s", d.active.Spec.Version, d.active.Name)
	case problem != nil && problem.condition != v1alpha1.ConditionStalled && d.active != nil:
		return Plan{}, d.describeActive()
	case problem != nil && problem.condition != v1alpha1.ConditionStalled && upToDate:
		return Plan{}, ready(problem.reason, "every node runs %s; %s", d.status.Version, problem.message)
	case problem != nil:
		return Plan{}, *problem
	}

	target, _ := d.Check.Catalog.Resolve(d.status.Version) // readCatalog has just resolved this version without an error
	next, release, obstacle := d.nextUpgrade(target)
	switch {
	case d.active != nil:
		return d.steerActive(next != nil && imageID(release) != releases.ChecksumsIn(d.active.Status).ID())
	case next != nil:
		return d.createUnlessHeld(next, "upgrading to "+release.Version)
	case len(d.nodes) == 0:
		return Plan{}, stalled("NoNodes", "the policy selects no managed node: see kubectl monok8s nodes")
	case !upToDate:
		return Plan{}, obstacle
	case d.status.Pending != nil:
		return Plan{}, ready("Delayed", "every node runs %s; %s", target.Version, d.describePending())
	}
	return Plan{}, ready("UpToDate", "every node runs %s", target.Version)
}

// isActiveWithdrawn reports whether the catalog has withdrawn the version of the active upgrade. It ignores a catalog that could not be
// read, or whose serial is lower than the highest serial seen.
func (d *decision) isActiveWithdrawn() bool {
	c := d.Check.Catalog
	if d.active == nil || c == nil || c.Serial < d.status.Serial {
		return false
	}
	_, err := c.Resolve(d.active.Spec.Version)
	return errors.Is(err, catalog.ErrWithdrawn)
}

// steerActive lets the active upgrade continue, or aborts it. hasOtherWork is true if the policy could now roll out a different image.
// Unless the policy is suspended, the upgrade is aborted in these cases:
//   - It is halted, and hasOtherWork is true.
//   - It is halted, and either the user has asked for a retry or an automatic retry is due.
//   - It is running, has disrupted no node yet, and its image is no longer the target of the policy. This case applies only if hasOtherWork
//     is true or every node already runs the target version.
func (d *decision) steerActive(hasOtherWork bool) (Plan, verdict) {
	u := d.active
	isHalted := u.Status.Phase == v1alpha1.UpgradeFailed
	isUntouched := u.Status.Phase == v1alpha1.UpgradeRunning && u.Status.Active+u.Status.Succeeded+u.Status.Failed == 0
	isOutdated := u.Spec.Version != d.status.Version || releases.ChecksumsIn(u.Status).ID() != d.status.Image
	switch {
	case d.policy.Spec.Suspend:
	case hasOtherWork && isHalted:
		return d.abort(endedSuperseded), d.describeActive()
	case d.shouldRetryActive():
		return d.abort(endedToRetry), d.describeActive()
	case isOutdated && isUntouched && (hasOtherWork || len(d.status.Behind) == 0):
		return d.abort(endedSuperseded), d.describeActive()
	}
	return Plan{}, d.describeActive()
}

// shouldRetryActive reports whether the policy should abort its halted upgrade now, in order to try again. A suspended policy never does.
func (d *decision) shouldRetryActive() bool {
	if d.active == nil || d.active.Status.Phase != v1alpha1.UpgradeFailed || d.policy.Spec.Suspend {
		return false
	}
	return slices.Contains(d.status.Forgiven, d.active.Name) || d.isRetryDue()
}

// isRetryDue reports whether the active upgrade, which has halted, should now be retried automatically. Two conditions must hold:
//   - None of the failed nodes had begun to drain or to reboot. That is the case, for example, if the image could not be downloaded. A
//     node's Status.Gate is set when its drain begins, so a nil Gate shows that the node was not drained.
//   - The policy's interval has passed since the upgrade's status last changed. Each earlier retry of the same version doubles this wait,
//     up to maxDoublings times, because every try may cost a download.
func (d *decision) isRetryDue() bool {
	disturbed := slices.ContainsFunc(d.progressOf(d.active), func(p *v1alpha1.OSUpgradeProgress) bool {
		return p.CurrentPhase().IsFailure() && (p.Status.Gate != nil || rollout.HasRebooted(p))
	})
	var earlier int
	for _, u := range d.own {
		if u.Annotations[v1alpha1.EndedByPolicyAnnotation] == endedToRetry && u.Spec.Version == d.active.Spec.Version {
			earlier++
		}
	}
	const maxDoublings = 5
	return !disturbed && d.hasWaited(d.active.Status.UpdatedAt, d.interval()<<min(earlier, maxDoublings))
}

// nextUpgrade returns the upgrade to create, and its release. If some nodes do not run the target version, but no upgrade can be created,
// `obstacle` says why. Nodes that can upgrade directly to the target go first, so that they do not wait for nodes that need an intermediate
// version.
func (d *decision) nextUpgrade(target releases.Release) (_ *v1alpha1.OSUpgrade, _ releases.Release, obstacle verdict) {
	steps := []step{{release: target}}
	note := func(v verdict) {
		if obstacle.condition != v1alpha1.ConditionStalled {
			obstacle = v
		}
	}
	for _, name := range d.status.Behind {
		release, why := d.nextRelease(name, target)
		if why != nil {
			note(*why)
		} else if i := slices.IndexFunc(steps, func(s step) bool { return s.release.Version == release.Version }); i >= 0 {
			steps[i].nodes = append(steps[i].nodes, name)
		} else {
			steps = append(steps, step{release, []string{name}})
		}
	}
	for _, s := range steps {
		if !slices.ContainsFunc(s.nodes, func(name string) bool { return component.NodeReady(d.Nodes[name]) }) {
			if len(s.nodes) > 0 {
				note(reconciling("NodeNotReady", "waiting for %s to be Ready", text.List(s.nodes)))
			}
			continue
		}
		u := d.upgradeFor(s)
		// Wait if the upgrade would skip a node that is down. A rollout does not count a skipped node against maxUnavailable, so too many
		// nodes could be out of service at once. A policy never takes that risk, but a person can take it by starting an upgrade by hand.
		isSkippedAndDown := func(name string) bool {
			return slices.Contains(u.Spec.SkipNodes, name) && !component.NodeReady(d.Nodes[name])
		}
		if i := slices.IndexFunc(d.nodes, isSkippedAndDown); i >= 0 {
			note(reconciling("NodeNotReady", "waiting for %s to be Ready", d.nodes[i]))
			continue
		}
		if _, err := d.Select(u.Spec, s.release); err != nil {
			note(stalled("Refused", "%v", err))
			continue
		}
		return u, s.release, verdict{}
	}
	return nil, releases.Release{}, obstacle
}

// nextRelease returns the release that an outdated node should run next, or else the reason why the node cannot be upgraded now.
func (d *decision) nextRelease(name string, target releases.Release) (release releases.Release, obstacle *verdict) {
	node, running := d.Nodes[name], d.running[name]
	switch obstacle = d.obstacleOf(name); {
	case obstacle != nil:
		return release, obstacle
	case releases.IsDowngrade(running.Installed, target):
		return release, new(stalled("NodeAhead", "node %s runs %s, which is newer than %s, and a policy never downgrades", name, running.Version, target.Version))
	}
	release = target
	if releases.SkipsMinor(running.Installed, target) && !d.policy.Spec.Template.AllowSkew {
		var found bool
		if release, found = d.intermediateRelease(name); !found {
			return release, new(stalled("NoPath", "node %s runs %s, and cannot go directly to %s, because that would skip a minor version. "+
				"The catalog has no usable image of the next minor version to install first", name, running.Version, target.Version))
		}
	}
	if rejection := d.rejectionOf(release); rejection != nil {
		return release, new(stalled("Rejected", "%s", describeRejection(*rejection)))
	}
	if release.For(node).URL == "" {
		return release, new(stalled("NoImage", "the catalog has no image of %s for %s, the architecture of node %s", release.Version, node.Status.NodeInfo.Architecture, name))
	}
	return release, nil
}

func describeRejection(a v1alpha1.Attempt) string {
	return fmt.Sprintf("%s %s in this cluster (see upgrade %s), so the policy will not try it again unless you run kubectl monok8s upgrade retry",
		cmp.Or(a.Version, "the last reboot"), a.Outcome, a.Upgrade)
}

// intermediateRelease returns the newest release whose minor version is one higher than the minor version that the node runs. It ignores
// releases that are rejected, or that have no image for the node's architecture.
func (d *decision) intermediateRelease(name string) (best releases.Release, found bool) {
	for _, release := range d.Check.Catalog.Releases() {
		usable := releases.IsNextMinor(d.running[name].Installed, release) && release.For(d.Nodes[name]).URL != "" && d.rejectionOf(release) == nil
		if usable && (!found || best.Before(release)) {
			best, found = release, true
		}
	}
	return best, found
}

// upgradeFor returns an upgrade that changes only the nodes in s.nodes. Instead of referring to the policy's catalog, the upgrade has an
// inline catalog that lists only s.release. The upgrade therefore installs the release that the policy chose, even if a channel later
// points to another release.
func (d *decision) upgradeFor(s step) *v1alpha1.OSUpgrade {
	u := d.newUpgrade()
	u.Spec.Version, u.Spec.Catalog.Inline = s.release.Version, catalog.Of(s.release)
	for _, name := range d.nodes {
		// A node that already runs the version is left out of SkipNodes, so that the node counts against maxUnavailable if it goes down.
		if !slices.Contains(s.nodes, name) && !d.running[name].Is(s.release.Version) {
			u.Spec.SkipNodes = append(u.Spec.SkipNodes, name)
		}
	}
	return u
}
