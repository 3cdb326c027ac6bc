package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const skewAdvice = "upgrade it first, or set allowSkew (--allow-skew)"

// controlPlaneBehind describes a control-plane node that a worker at target would be a minor version ahead of.
func (w World) controlPlaneBehind(target Release, running map[string]Running, except []string) string {
	var first string
	for name, node := range w.Nodes {
		if runsAPIServer(node) && !slices.Contains(except, name) && minorBehind(running[name].kubernetes(target), target.kubernetes()) {
			first = min(cmp.Or(first, name), name)
		}
	}
	if first == "" {
		return ""
	}
	return fmt.Sprintf("workers at %s would be ahead of control-plane node %s, which runs %s: %s", target.kubernetes(), first, running[first].kubernetes(target), skewAdvice)
}

// apiServerBehind describes the skew if a node at target would be a minor version ahead of the API server, or is "".
// The API server needs a check of its own, because it may not run on any Node, or may not be part of its node's image.
func (w World) apiServerBehind(target Release) string {
	if !minorBehind(w.APIServer, target.kubernetes()) {
		return ""
	}
	return fmt.Sprintf("nodes at %s would be ahead of the API server, which runs %s: %s", target.kubernetes(), w.APIServer, skewAdvice)
}

// madeByKubeadm reports whether a control-plane node runs its API server as a static pod, which a new OS image leaves as it is.
// kubeadm gives the role's label no value. k3s, RKE2 and k0s, whose API server comes with their program, set it to "true".
func madeByKubeadm(node *corev1.Node) bool {
	value, found := node.Labels["node-role.kubernetes.io/control-plane"]
	return found && value == ""
}

// kubeadmBehind describes the step that a kubeadm cluster lacks before any kubelet may have the target's minor version, or is "".
func (w World) kubeadmBehind(target Release, nodes []string) string {
	i := slices.IndexFunc(nodes, func(name string) bool { return madeByKubeadm(w.Nodes[name]) })
	if i < 0 || !minorBehind(w.APIServer, target.kubernetes()) {
		return ""
	}
	return fmt.Sprintf("the kubelet of %s on node %s would be ahead of its API server, which runs %s: under kubeadm, run kubeadm upgrade first; "+
		"if the image does that itself when it boots, set allowSkew (--allow-skew)", target.kubernetes(), nodes[i], w.APIServer)
}

// workerAhead describes a worker that would be left a minor version ahead if a node were rolled back.
func (w World) workerAhead(spec v1alpha1.OSUpgradeSpec, node string, running map[string]Running, except []string) string {
	previous := running[node].PreviousKubernetes()
	if spec.Action != v1alpha1.ActionRollback || spec.AllowSkew || !runsAPIServer(w.Nodes[node]) {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(w.Nodes)) {
		at := running[name].kubernetes(Release{})
		if slices.Contains(except, name) {
			at = running[name].PreviousKubernetes()
		}
		if !ControlPlane(w.Nodes[name]) && minorBehind(previous, at) {
			return fmt.Sprintf("node %s at %s would be ahead of control-plane node %s at %s: roll it back first, or set allowSkew (--allow-skew)", name, at, node, previous)
		}
	}
	return ""
}
