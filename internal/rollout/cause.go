package rollout

import (
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Going back and blaming the image are two decisions. A node goes back at the first lasting fault. The image is blamed only if the node
// worked before (handle_staged.go), failed on the new image, and works again on the old one (handle_going_back.go).

// diagnose completes a fault that has ended a wait: it adds the failing pod's last warning, and compares with the nodes that have the old
// image. If something must be looked up first, it returns that transition.
func diagnose(r *run, fault gate.Fault) (_ gate.Fault, first *transition) {
	warning, known := r.world.Warnings[fault.Pod]
	if warning != "" && !strings.Contains(fault.Message, warning) {
		fault.Message += "; the pod's last warning: " + warning
	}
	if r.upgrade.Spec.Action == v1alpha1.ActionReboot {
		fault.Cause = v1alpha1.CauseSite
	}
	fault, missing := r.cluster.Compare(fault)
	lookups := Lookups{NeedsLists: missing.Lists}
	if fault.Pod != "" && !known {
		lookups.NeedsWarnings = []string{fault.Pod}
	}
	if lookups.NeedsLookups() {
		return fault, new(lookUp(lookups))
	}
	return fault, nil
}

// causeIfItStays returns the cause of a fault on a node that does not go back, and so cannot show whether the old image would cure it.
// Only a fault that came with the reboot, in a workload that works on the old image, is evidence without that.
func causeIfItStays(n *nodeView, fault gate.Fault) v1alpha1.Cause {
	cameWithReboot := accepted(n.progress) && !n.hasResult()
	isEvidence := cameWithReboot && fault.WorksOnOldImage
	switch {
	case fault.Silent:
		return v1alpha1.CauseSite
	case fault.Cause == v1alpha1.CauseImage && !isEvidence:
		return v1alpha1.CauseUnknown
	}
	return fault.Cause
}

// causeByEvidence returns the cause that the agent's evidence shows, or else the given cause.
func causeByEvidence(n *nodeView, otherwise v1alpha1.Cause) v1alpha1.Cause {
	switch n.progress.Status.Agent.Evidence {
	case v1alpha1.EvidenceFault:
		return v1alpha1.CauseImage
	case v1alpha1.EvidenceFaultRemains:
		return v1alpha1.CauseSite
	default:
		return otherwise
	}
}

// oldImageSince implements gate.Cluster.OldImageSince.
func (r *run) oldImageSince(name string) (time.Time, bool) {
	node, running := r.world.Nodes[name], r.scheduler.running[name]
	if node == nil || !component.NodeReady(node) || running.Unconfirmed() {
		return time.Time{}, false
	}
	since := component.ReadyCondition(node).LastTransitionTime.Time
	n := r.byName[name]
	if n == nil || n.progress == nil {
		return since, !releases.SameVersion(running.Version, r.target.Version)
	}
	if checks := n.progress.Status.Gate; checks != nil && checks.Since != nil && checks.Since.After(since) {
		since = checks.Since.Time
	}
	if r.upgrade.Spec.Action == v1alpha1.ActionReboot {
		return since, !n.runsNewImage()
	}
	hasTarget := n.progress.WasUpToDate() || keepsImage(n.progress, running)
	return since, !hasTarget && !n.runsNewImage()
}

// keepsImage reports whether a node runs its progress object's image from a confirmed slot.
func keepsImage(p *v1alpha1.OSUpgradeProgress, running Running) bool {
	// After a reinstall, only the idle slot tells the images apart: staging emptied it, and it holds a previous image again after a switch.
	version := p.Spec.Image.Version
	hasSwitched := !releases.SameVersion(VersionBefore(p), version) || running.Previous() != ""
	return p.HasRebooted() && running.Is(version) && hasSwitched
}
