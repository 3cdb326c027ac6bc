package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const skewAdvice = "upgrade the control plane first, or set allowSkew (--allow-skew)"

// controlPlaneBehind returns a message about a node that runs an API server and is at least one minor version of Kubernetes behind the
// target, or "" if there is no such node. It ignores the nodes in the `except` list.
func (w World) controlPlaneBehind(target releases.Release, running map[string]Running, except []string) string {
	var first string
	for name, node := range w.Nodes {
		if runsAPIServer(node) && !slices.Contains(except, name) && releases.MinorBehind(running[name].KubernetesFor(target), target.KubernetesVersion()) {
			first = min(cmp.Or(first, name), name)
		}
	}
	if first == "" {
		return ""
	}
	return fmt.Sprintf("the workers would get Kubernetes %s, and so would be ahead of control-plane node %s, which runs %s: %s",
		target.KubernetesVersion(), first, running[first].KubernetesFor(target), skewAdvice)
}

// apiServerBehind returns a message if the API server is at least one minor version behind the target, and "" otherwise. Checking the
// nodes' versions is not enough, because the API server might run outside the cluster, or might not be part of its node's OS image.
func (w World) apiServerBehind(target releases.Release) string {
	if !releases.MinorBehind(w.APIServer, target.KubernetesVersion()) {
		return ""
	}
	return fmt.Sprintf("the nodes would get Kubernetes %s, and so would be ahead of the API server, which runs %s: %s",
		target.KubernetesVersion(), w.APIServer, skewAdvice)
}

// madeByKubeadm reports whether the node is a control-plane node that kubeadm set up. Such a node runs its API server as a static pod,
// which a new OS image does not upgrade. The value of the control-plane role label identifies such a node: kubeadm leaves the value empty,
// while k3s, RKE2 and k0s, which include their own API server, set it to "true".
func madeByKubeadm(node *corev1.Node) bool {
	value, found := node.Labels["node-role.kubernetes.io/control-plane"]
	return found && value == ""
}

// kubeadmBehind returns a message that asks for `kubeadm upgrade` if kubeadm set up one of the given nodes, and the API server is at least
// one minor version behind the target. Otherwise it returns "".
func (w World) kubeadmBehind(target releases.Release, nodes []string) string {
	i := slices.IndexFunc(nodes, func(name string) bool { return madeByKubeadm(w.Nodes[name]) })
	if i < 0 || !releases.MinorBehind(w.APIServer, target.KubernetesVersion()) {
		return ""
	}
	return fmt.Sprintf("node %s would get kubelet %s, which would be ahead of its API server (%s). The node was set up by kubeadm, so "+
		"run kubeadm upgrade first. If the image runs that command at boot, set allowSkew (--allow-skew) instead",
		nodes[i], target.KubernetesVersion(), w.APIServer)
}

// workerAhead checks whether rolling back the given node would leave a worker at least one minor version of Kubernetes ahead of that node.
// It returns a message about the first such worker, or "" if there is none. The check applies only to the rollback of a node that runs an
// API server, and spec.allowSkew turns it off.
//
// The `except` list names the nodes that are being rolled back too. A worker in that list is still checked, but with the version that it
// will go back to.
func (w World) workerAhead(spec v1alpha1.OSUpgradeSpec, node string, running map[string]Running, except []string) string {
	previous := running[node].PreviousKubernetes()
	if spec.Action != v1alpha1.ActionRollback || spec.AllowSkew || !runsAPIServer(w.Nodes[node]) {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(w.Nodes)) {
		at := running[name].KubernetesFor(releases.Release{})
		if slices.Contains(except, name) {
			at = running[name].PreviousKubernetes()
		}
		if !ControlPlane(w.Nodes[name]) && releases.MinorBehind(previous, at) {
			return fmt.Sprintf("worker %s, with Kubernetes %s, would be ahead of control-plane node %s, which would go back to %s: "+
				"roll back the worker first, or set allowSkew (--allow-skew)", name, at, node, previous)
		}
	}
	return ""
}
