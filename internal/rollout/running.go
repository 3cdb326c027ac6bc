package rollout

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Running describes what a node runs in its current boot, which is the boot whose ID the Node object shows.
type Running struct {
	releases.Installed

	// OSNode is the status of the node's OSNode, or nil if the agent has not written it in this boot.
	OSNode *v1alpha1.OSNodeStatus
	// Stale is set if the node's OSNode is from another boot.
	Stale bool
	// OtherBuild is set if the agent has written the OSNode in this boot, and the agent's build is unknown or differs from the controller's.
	OtherBuild bool
	// Network is the network that the node's OSNode reports, even if the OSNode is from another boot.
	Network string
}

// Running returns what each node runs, by node name. The version comes from the first of these sources that has one for the current boot:
// the node's OSNode, the agent's report in a progress object, or the kubelet. Progress objects are consulted because the watch on OSNodes
// may lag behind the other watches.
func (w World) Running() map[string]Running {
	all := make(map[string]Running, len(w.Nodes))
	for name, node := range w.Nodes {
		kubelet := node.Status.NodeInfo.KubeletVersion
		running := Running{Installed: releases.Installed{Version: kubelet, Kubelet: kubelet, FromKubelet: true}}
		switch osNode := w.OSNodes[name]; {
		case osNode == nil:
		case !inBoot(node, osNode.Status.BootID):
			running.Stale = true
		case osNode.Status.Version == "":
			running.OSNode = &osNode.Status
		default:
			running = Running{Installed: releases.Installed{Version: osNode.Status.Version, Kubelet: kubelet}, OSNode: &osNode.Status}
		}
		if osNode := w.OSNodes[name]; osNode != nil {
			running.Network = osNode.Status.Network
		}
		if osNode := running.OSNode; osNode != nil {
			running.OtherBuild = osNode.AgentVersion == "" || (w.Build != "" && osNode.AgentVersion != w.Build)
		}
		all[name] = running
	}
	for _, p := range w.Progress {
		name, report := p.Spec.NodeName, p.Status.Agent
		if running := all[name]; running.FromKubelet && report != nil && report.RunningVersion != "" && inBoot(w.Nodes[name], report.BootID) {
			running.Version, running.FromKubelet = report.RunningVersion, false
			all[name] = running
		}
	}
	return all
}

func inBoot(node *corev1.Node, bootID string) bool {
	return node != nil && node.Status.NodeInfo.BootID == bootID
}

// Upgradable returns the Upgradable condition of the node's OSNode, or nil.
func (r Running) Upgradable() *metav1.Condition {
	if r.OSNode == nil {
		return nil
	}
	return meta.FindStatusCondition(r.OSNode.Conditions, v1alpha1.ConditionUpgradable)
}

// Unconfirmed reports whether the running slot is not confirmed, so that the node may still fall back to its old image.
func (r Running) Unconfirmed() bool {
	c := r.Upgradable()
	return c != nil && c.Reason == v1alpha1.ReasonUnconfirmed
}

// Is reports whether the node is known to run the given version from a confirmed slot.
func (r Running) Is(version string) bool {
	return !r.Unknown() && releases.SameVersion(r.Version, version) && !r.Unconfirmed()
}

// OtherImage reports whether the node is known to run an image whose checksum or chunk index differs from that of the given image.
func (r Running) OtherImage(image v1alpha1.Image) bool {
	return r.OSNode != nil && isOtherImage(r.OSNode.Checksum, r.OSNode.Index, image)
}

// Previous returns the version that a rollback would boot, or "" if the idle slot is not known to hold a previous image.
func (r Running) Previous() string {
	if r.OSNode == nil || r.OSNode.IdleSlot == nil || !r.OSNode.IdleSlot.Previous {
		return ""
	}
	return r.OSNode.IdleSlot.Version
}

// UpToDate reports whether a rollout has nothing to do on a node. A NotReady node is never up to date, because it may be running any
// version when it becomes Ready again.
func UpToDate(spec v1alpha1.OSUpgradeSpec, node *corev1.Node, running Running, target string) bool {
	switch {
	case !component.NodeReady(node):
		return false
	case spec.Action == v1alpha1.ActionReboot:
		return spec.IfRequired && running.OSNode != nil && !running.OSNode.RebootRequired
	case spec.Action == v1alpha1.ActionRollback:
		// Both slots may hold the same version, so the version alone does not show that the rollback is done. The node must also have no
		// previous image left to go back to.
		return running.Is(target) && running.Previous() == ""
	}
	return !spec.Reinstall && running.Is(target)
}

// PreviousKubernetes returns the version of Kubernetes that a rollback would boot, or "" if that is not known.
func (r Running) PreviousKubernetes() string { return r.KubernetesIn(r.Previous()) }

// CanReturnTo reports whether a rollback would boot the given image, as far as the agent knows what the idle slot holds.
func (r Running) CanReturnTo(image v1alpha1.Image) bool {
	if r.Previous() == "" || !releases.SameVersion(r.Previous(), image.Version) {
		return false
	}
	return !isOtherImage(r.OSNode.IdleSlot.Checksum, r.OSNode.IdleSlot.Index, image)
}

func isOtherImage(checksum, index string, image v1alpha1.Image) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && !strings.EqualFold(a, b) }
	return differ(checksum, image.Checksum) || differ(index, image.Index)
}
