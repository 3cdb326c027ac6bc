package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// keepUpToDate returns the next step of a policy whose action is Upgrade, and the state that the policy reports.
func (d *decision) keepUpToDate() (Plan, verdict) {
	problem := d.readCatalog()
	d.findBehind()
	upToDate := d.status.Version != "" && len(d.status.Behind) == 0 && len(d.nodes) > 0
	switch {
	case d.isActiveWithdrawn():
		return d.abort(endedWithdrawn), reconciling("Withdrawn", "the catalog has withdrawn %s, so this policy is aborting upgrade %s", d.inheritedBy(d.active).Version, d.active.Name)
	case d.active != nil && len(d.nodes) == 0:
		return d.abort(endedSuperseded), d.describe(d.active)
	case d.whyCatalogIsBad() != nil:
		return Plan{}, badInput(*problem)
	case d.active != nil:
		return d.steerActive(problem)
	case problem != nil && problem.condition != v1alpha1.ConditionStalled && upToDate:
		return Plan{}, ready(problem.reason, "every node runs %s; %s", d.status.Version, problem.message)
	case problem != nil && problem.condition != v1alpha1.ConditionStalled && d.Check.Outage != nil && d.isStalledBy(""):
		// A check that gets no answer does not show that the stall's cause is gone.
		return Plan{}, d.storedStall()
	case problem != nil:
		return Plan{}, *problem
	}

	next, obstacle := d.nextStep()
	switch {
	case next != nil:
		return d.createUnlessHeld(d.upgradeFor(*next), "upgrading to "+next.release.Version)
	case len(d.nodes) == 0:
		return Plan{}, stalled("NoNodes", "the policy selects no managed node: see kubectl monok8s nodes")
	case !upToDate:
		return Plan{}, obstacle
	case d.status.Pending != nil:
		v := d.describePending(ready)
		v.message = fmt.Sprintf("every node runs %s; %s", d.status.Version, v.message)
		return Plan{}, v
	}
	return Plan{}, ready("UpToDate", "every node runs %s", d.status.Version)
}

func (d *decision) findBehind() {
	s := &d.status
	s.Behind = nil
	for _, name := range d.nodes {
		if s.Version != "" && (!d.running[name].Is(s.Version) || d.runsAbandonedBuild(name)) {
			s.Behind = append(s.Behind, name)
		}
	}
}

// runsAbandonedBuild reports whether a node runs a build of the wanted version that the catalog has replaced, and that was rejected, or
// whose rollout the policy gave up.
func (d *decision) runsAbandonedBuild(name string) bool {
	running := d.running[name]
	if running.OSNode == nil || !slices.ContainsFunc(d.abandonedBuilds(), func(a v1alpha1.Attempt) bool { return isRunning(running.OSNode, a) }) {
		return false
	}
	if d.Check.Catalog == nil {
		return slices.Contains(d.policy.Status.Behind, name)
	}
	target, _ := d.Check.Catalog.Resolve(d.status.Version) // with an error there is no image to differ from
	return running.OtherImage(target.For(d.Nodes[name]))
}

func (d *decision) abandonedBuilds() []v1alpha1.Attempt {
	builds := slices.Clone(d.status.Rejected)
	for _, u := range d.own {
		if u.Annotations[v1alpha1.EndedByPolicyAnnotation] != "" && releases.SameVersion(u.Status.Version, d.status.Version) {
			builds = append(builds, imagesOf(v1alpha1.Attempt{}, d.progressOf(u))...)
		}
	}
	return builds
}

func isRunning(osNode *v1alpha1.OSNodeStatus, rejected v1alpha1.Attempt) bool {
	return (rejected.Checksum != "" && osNode.Checksum == rejected.Checksum) || (rejected.Index != "" && osNode.Index == rejected.Index)
}

// isActiveWithdrawn reports whether the catalog has withdrawn the version of the active upgrade. It ignores a catalog that could not be
// read, or whose serial is lower than the highest serial seen.
func (d *decision) isActiveWithdrawn() bool {
	c := d.Check.Catalog
	if d.active == nil || c == nil || c.Serial < d.status.Serial {
		return false
	}
	_, err := c.Resolve(d.inheritedBy(d.active).Version)
	return errors.Is(err, catalog.ErrWithdrawn)
}

// steerActive lets the active upgrade continue, or aborts it. The argument is what readCatalog has returned.
func (d *decision) steerActive(problem *verdict) (Plan, verdict) {
	v, inherited := d.describe(d.active), d.inheritedBy(d.active)
	if problem != nil && problem.condition == v1alpha1.ConditionStalled {
		v = *problem
	}
	if why := d.whyEndAnyUpgrade(); why != "" {
		return d.abort(why), v
	}
	if d.Check.Catalog == nil {
		if now := d.inheritance(); inherited.Follows != now.Follows || inherited.Source != now.Source {
			// Only the catalog can say whether the policy still wants the upgrade's image.
			return Plan{}, badInput(blocked("CatalogUnreachable", "spec.version or spec.catalog has changed, and the policy will try again to read %v", d.Check.Outage))
		}
		return Plan{}, v
	}
	if d.isNoLongerWanted(inherited) || (problem == nil && !d.policy.Spec.Suspend && d.isSuperseded(inherited)) {
		return d.abort(endedSuperseded), v
	}
	return Plan{}, v
}

// isNoLongerWanted reports whether the active upgrade must stop at once: the policy follows another version, the catalog no longer offers
// the upgrade's image, or it no longer recalls the version that the upgrade leaves.
func (d *decision) isNoLongerWanted(inherited inheritance) bool {
	c, u := d.Check.Catalog, d.active
	offered, err := c.Resolve(inherited.Version)
	hasImage := len(releases.ChecksumsIn(u.Status)) > 0
	named, _ := c.Resolve(d.policy.Spec.Version) // whyCatalogIsBad has accepted it
	switch {
	case err != nil || (hasImage && !offered.IsDescribedBy(u.Status)):
		return true
	case u.Spec.Recall != "" && !c.IsRecalled(u.Spec.Recall):
		return true
	}
	return inherited.Follows != d.policy.Spec.Version && named.Version != offered.Version
}

// isSuperseded reports whether the active upgrade should make way for other work, or is not needed any more. An upgrade that has begun to
// change nodes is finished first, unless it has halted.
func (d *decision) isSuperseded(inherited inheritance) bool {
	u := d.active
	isHalted := u.Status.Phase == v1alpha1.UpgradeFailed
	isUntouched := u.Status.Phase == v1alpha1.UpgradeRunning && !slices.ContainsFunc(d.progressOf(u), func(p *v1alpha1.OSUpgradeProgress) bool {
		return p.CurrentPhase().Active() || p.CurrentPhase() == v1alpha1.NodeSucceeded
	})
	isOutdated := inherited.Version != d.status.Version
	if !isHalted && (!isUntouched || !isOutdated) {
		return false
	}
	next, _ := d.nextStep()
	hasOtherWork := next != nil && next.release.Version != inherited.Version
	return hasOtherWork || (isOutdated && len(d.status.Behind) == 0)
}
