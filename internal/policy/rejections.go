package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A rejection records that an image failed, was aborted or was rolled back, so that the policy does not try the image again. Rejections are
// derived from OSUpgrades, including image upgrades that the policy did not create. While an upgrade exists, its rejections are recomputed
// on every call of Decide, so they disappear if a retry of the upgrade succeeds. After the upgrade has been deleted, its rejections stay in
// the policy's status.

// maxRejections is the maximum number of rejections that the status keeps. The oldest are dropped first.
const maxRejections = 32

// These are the reasons why an image is rejected. They are worded to fit into the message of describeRejection.
const (
	outcomeFailed     = "failed"
	outcomeAborted    = "was aborted"
	outcomeRolledBack = "was rolled back"
)

func attemptOf(u *v1alpha1.OSUpgrade, outcome string) v1alpha1.Attempt {
	return v1alpha1.Attempt{
		Upgrade: u.Name, CreatedAt: u.CreationTimestamp, Outcome: outcome,
		Version: cmp.Or(u.Status.Version, u.Spec.Version), Image: releases.ChecksumsIn(u.Status).ID(),
	}
}

// updateRejections recomputes the policy's status.Rejected, status.Forgiven and status.Active.
func (d *decision) updateRejections() {
	s, names := &d.status, slices.Sorted(maps.Keys(d.Upgrades))
	if retries := d.policy.Spec.Retries; retries != s.ObservedRetries {
		s.Rejected, s.Active, s.Forgiven, s.ObservedRetries = nil, nil, names, retries
	}
	// status.Forgiven lists the upgrades that no longer cause a rejection, because the user has since asked for a retry. An upgrade stays in
	// the list only if it has ended, halted or been aborted. Any other upgrade may still fail, and such a new failure must cause a rejection.
	s.Forgiven = slices.DeleteFunc(slices.Clone(s.Forgiven), func(name string) bool {
		u := d.Upgrades[name]
		hasStopped := u != nil && (u.Status.Phase.Final() || u.Status.Phase == v1alpha1.UpgradeFailed || u.Spec.Abort)
		return !hasStopped
	})

	rejected := slices.DeleteFunc(s.Rejected, func(a v1alpha1.Attempt) bool {
		u := d.Upgrades[a.Upgrade]
		return u != nil && u.CreationTimestamp.Equal(&a.CreatedAt)
	})
	if deleted := s.Active; deleted != nil && d.Upgrades[deleted.Upgrade] == nil && !slices.ContainsFunc(rejected, func(a v1alpha1.Attempt) bool { return a.Upgrade == deleted.Upgrade }) {
		deleted.Outcome = outcomeAborted
		rejected = append(rejected, *deleted)
	}
	for _, name := range names {
		if !slices.Contains(s.Forgiven, name) {
			rejected = append(rejected, d.rejectionsFrom(d.Upgrades[name])...)
		}
	}
	rejected = slices.DeleteFunc(rejected, d.isOverruled)
	slices.SortStableFunc(rejected, func(a, b v1alpha1.Attempt) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt.Time), cmp.Compare(a.Upgrade, b.Upgrade))
	})
	s.Rejected, s.Active = rejected[max(len(rejected)-maxRejections, 0):], nil
	if d.active != nil && d.active.Annotations[v1alpha1.EndedByPolicyAnnotation] == "" {
		s.Active = new(attemptOf(d.active, ""))
	}
}

// rejectionsFrom returns the rejections that follow from one upgrade.
func (d *decision) rejectionsFrom(u *v1alpha1.OSUpgrade) (rejections []v1alpha1.Attempt) {
	if d.upgrades() && (u.Spec.Action == v1alpha1.ActionRollback || u.Spec.AllowDowngrade) {
		for _, version := range d.versionsLeftBy(u) {
			rejections = append(rejections, v1alpha1.Attempt{Upgrade: u.Name, CreatedAt: u.CreationTimestamp, Version: version, Outcome: outcomeRolledBack})
		}
	}
	endedBy := u.Annotations[v1alpha1.EndedByPolicyAnnotation]
	isStopped := u.Status.Phase == v1alpha1.UpgradeAborted || (!u.Status.Phase.Final() && (u.Spec.Abort || u.DeletionTimestamp != nil))
	switch {
	case u.Spec.Action.OrDefault() != d.policy.Spec.Action.OrDefault():
	case !d.upgrades() && u.Labels[v1alpha1.PolicyLabel] != d.policy.Name:
		// A policy whose action is Reboot ignores the reboots that it did not create.
	case endedBy == endedImageFailed || d.hasFailedAfterReboot(u):
		rejections = append(rejections, attemptOf(u, outcomeFailed))
	case isStopped && endedBy == "" && !u.Spec.Drill:
		rejections = append(rejections, attemptOf(u, outcomeAborted))
	}
	return rejections
}

// progressOf returns an upgrade's OSUpgradeProgress objects. There is at most one for each node.
func (d *decision) progressOf(u *v1alpha1.OSUpgrade) (objects []*v1alpha1.OSUpgradeProgress) {
	for _, node := range u.Status.Nodes {
		if p := d.Progress[rollout.ProgressName(u, node)]; p != nil {
			objects = append(objects, p)
		}
	}
	return objects
}

// hasFailedAfterReboot reports whether some node of an upgrade has failed after it rebooted, or after it was told to reboot.
func (d *decision) hasFailedAfterReboot(u *v1alpha1.OSUpgrade) bool {
	return slices.ContainsFunc(d.progressOf(u), func(p *v1alpha1.OSUpgradeProgress) bool {
		// A node that is skipped after its reboot has not passed the health gate, so it counts as failed. There are two exceptions. One is a
		// node that was skipped because it was already up to date. The other is a node that was deleted
		// from the cluster.
		givenUp := p.CurrentPhase() == v1alpha1.NodeSkipped && !rollout.WasUpToDate(p) && d.Nodes[p.Spec.NodeName] != nil
		return rollout.HasRebooted(p) && (p.CurrentPhase().IsFailure() || givenUp)
	})
}

// versionsLeftBy returns the versions that a rollback or a downgrade replaces on its nodes.
func (d *decision) versionsLeftBy(u *v1alpha1.OSUpgrade) (versions []string) {
	if undone := d.Upgrades[u.Spec.Undo]; undone != nil {
		versions = append(versions, attemptOf(undone, "").Version)
	}
	for _, p := range d.progressOf(u) {
		if from := rollout.VersionBefore(p); from != "" && goesBackwards(u, p) && !slices.Contains(versions, from) {
			versions = append(versions, from)
		}
	}
	return versions
}

func goesBackwards(u *v1alpha1.OSUpgrade, p *v1alpha1.OSUpgradeProgress) bool {
	if u.Spec.Action == v1alpha1.ActionRollback {
		return true
	}
	before := releases.Installed{Version: rollout.VersionBefore(p)}
	if gate := p.Status.Gate; gate != nil {
		before.Kubelet = gate.FromKubelet
	}
	return releases.IsDowngrade(before, releases.Release{Version: u.Status.Version, Kubernetes: u.Status.Kubernetes})
}

// isOverruled reports whether a later upgrade to the same image has canceled a rejection. That upgrade must have been started by a person,
// and must not be a drill. It must have ended in the phase Succeeded, with at least one node that succeeded.
func (d *decision) isOverruled(rejection v1alpha1.Attempt) bool {
	for _, u := range d.Upgrades {
		succeeded := u.Status.Phase == v1alpha1.UpgradeSucceeded && u.Status.Succeeded > 0 && u.Spec.Action.OrDefault() == d.policy.Spec.Action.OrDefault()
		byPerson := u.Labels[v1alpha1.PolicyLabel] == "" && !u.Spec.Drill
		sameImage := releases.SameVersion(u.Status.Version, rejection.Version) && (rejection.Image == "" || rejection.Image == attemptOf(u, "").Image)
		if succeeded && byPerson && sameImage && rejection.CreatedAt.Before(&u.CreationTimestamp) {
			return true
		}
	}
	return false
}

// rejectionOf returns the newest rejection of a release, or nil if the release may be tried. A reboot has no release, so a policy whose
// action is Reboot calls rejectionOf with the zero Release, which matches the rejections of its reboots.
func (d *decision) rejectionOf(release releases.Release) *v1alpha1.Attempt {
	for i, a := range slices.Backward(d.status.Rejected) {
		if releases.SameVersion(a.Version, release.Version) && (a.Image == "" || a.Image == imageID(release)) {
			return &d.status.Rejected[i]
		}
	}
	return nil
}
