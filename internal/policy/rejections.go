package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// A rejection records that an image was the cause of a failure, used up its boots, was aborted or was rolled back, so that the policy does not try the image again. Rejections are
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
	isRecall := u.Spec.Recall != ""
	if d.upgrades() && !isRecall && (u.Spec.Action == v1alpha1.ActionRollback || u.Spec.AllowDowngrade) {
		rejections = d.rolledBackBy(u)
	}
	endedBy := u.Annotations[v1alpha1.EndedByPolicyAnnotation]
	isStopping := !u.Status.Phase.Final() && (u.Spec.Abort || u.DeletionTimestamp != nil)
	isStopped := u.Status.Phase == v1alpha1.UpgradeAborted || isStopping
	switch failed := d.rejectedTries(u); {
	case u.Spec.Action.OrDefault() != d.policy.Spec.Action.OrDefault() && !isRecall:
	case !d.upgrades() && u.Labels[v1alpha1.PolicyLabel] != d.policy.Name:
		// A policy whose action is Reboot ignores the reboots that it did not create.
	case len(failed) > 0 || endedBy == endedImageFailed:
		rejections = append(rejections, imagesOf(attemptOf(u, outcomeFailed), failed)...)
	case isStopped && endedBy == "" && !u.Spec.Drill:
		rejections = append(rejections, imagesOf(attemptOf(u, outcomeAborted), d.progressOf(u))...)
	}
	return rejections
}

// imagesOf returns a copy of a rejection for each file that the given nodes got. If they got none, the rejection covers its whole release.
func imagesOf(rejection v1alpha1.Attempt, tries []*v1alpha1.OSUpgradeProgress) (rejections []v1alpha1.Attempt) {
	for _, p := range tries {
		image, one := p.Spec.Image, rejection
		one.Version, one.Checksum, one.Index = cmp.Or(one.Version, image.Version), image.Checksum, image.Index
		if !slices.Contains(rejections, one) {
			rejections = append(rejections, one)
		}
	}
	if rejections == nil {
		return []v1alpha1.Attempt{rejection}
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

// rejectedTries returns the progress objects whose failure is the end of their image.
func (d *decision) rejectedTries(u *v1alpha1.OSUpgrade) []*v1alpha1.OSUpgradeProgress {
	return slices.DeleteFunc(d.progressOf(u), func(p *v1alpha1.OSUpgradeProgress) bool {
		wasDeleted := p.CurrentPhase() == v1alpha1.NodeSkipped && p.Status.Cause == "" && d.Nodes[p.Spec.NodeName] == nil
		return wasDeleted || !d.Rejects(u, p, d.running[p.Spec.NodeName])
	})
}

// rolledBackBy returns a rejection for each image that a rollback or a downgrade replaces on its nodes.
func (d *decision) rolledBackBy(u *v1alpha1.OSUpgrade) (rejections []v1alpha1.Attempt) {
	rejection := v1alpha1.Attempt{Upgrade: u.Name, CreatedAt: u.CreationTimestamp, Outcome: outcomeRolledBack}
	if undone := d.Upgrades[u.Spec.Undo]; undone != nil {
		rejection.Version = attemptOf(undone, "").Version
		return imagesOf(rejection, d.progressOf(undone))
	}
	for _, p := range d.progressOf(u) {
		if rejection.Version = rollout.VersionBefore(p); rejection.Version != "" && goesBackwards(u, p) && !slices.Contains(rejections, rejection) {
			rejections = append(rejections, rejection)
		}
	}
	return rejections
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
		isLater := succeeded && byPerson && rejection.CreatedAt.Before(&u.CreationTimestamp)
		if isLater && covers(rejection, u.Status.Version, releases.ChecksumsIn(u.Status)) {
			return true
		}
	}
	return false
}

// rejectionOf returns the newest rejection of a release, or nil if the release may be tried. A reboot has no release, so a policy whose
// action is Reboot calls rejectionOf with the zero Release, which matches the rejections of its reboots.
func (d *decision) rejectionOf(release releases.Release) *v1alpha1.Attempt {
	for i, a := range slices.Backward(d.status.Rejected) {
		if covers(a, release.Version, release.Checksums()) {
			return &d.status.Rejected[i]
		}
	}
	return nil
}

// covers reports whether a rejection applies to a release. A rejected file does under any name, and takes its release's other files with it.
func covers(rejection v1alpha1.Attempt, version string, checksums releases.Checksums) bool {
	if rejection.Checksum != "" {
		return slices.Contains(slices.Collect(maps.Values(checksums)), rejection.Checksum)
	}
	return releases.SameVersion(rejection.Version, version) && (rejection.Image == "" || rejection.Image == checksums.ID())
}
