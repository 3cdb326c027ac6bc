package rollout

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Workload is what a drain would have to move off a node.
type Workload struct {
	Pods []Pod
	// Volumes lists the volumes that are still attached to the node although no pod there uses them. To save API requests, the controller may
	// skip this lookup while the node still has pods to evict. During that time, an empty list does not mean that there are no such volumes.
	Volumes []string
	// Controller is set if all the ready controller pods are on this node, and describes the newest of them. It is nil if this node has no
	// ready controller pod, or if another node has one.
	Controller *ControllerPod
}

// ControllerPod is a pod of the controller itself.
type ControllerPod struct {
	// MadeBy is the Move that caused the pod to be created, or the zero Move if no Move did.
	MadeBy Move
	// Successor is a controller pod on another node that is not ready yet, or nil if there is no such pod.
	Successor *Successor
}

// Successor is a controller pod that could take over once it is ready.
type Successor struct {
	// Name has the form namespace/name.
	Name, Node string
	Created    time.Time
	MadeBy     Move
	// CannotPull is set if the node lacks our container image, and cannot fetch it.
	CannotPull bool
}

// Move is a request to move the controller off a node that is about to reboot. The controller's pods are replaced with new pods, which run
// on other nodes if possible. The request stays in effect only as long as each new plan repeats it in Plan.Move.
type Move struct {
	// From is the node that the controller must leave.
	// The field For identifies the progress object and the attempt, so that two moves from the same node differ.
	From, For string
}

// Pod describes a pod that a drain would have to remove from its node.
type Pod struct {
	types.NamespacedName

	UID types.UID
	// IgnoresCordon is set if the pod tolerates a cordon, or bypassed the scheduler because it was created with spec.nodeName already set.
	IgnoresCordon bool
	// Pinned is set if the pod may be unable to run on another node.
	Pinned             bool
	Ready, Terminating bool
	// Stays is set for a pod that an eviction would damage. It is never evicted, and is listed only while its eviction would be refused,
	// because the reboot disrupts it just as much.
	Stays bool
	// Refusal is the reason why the pod's last eviction was refused, or "".
	Refusal string
	// Stopped is set if the pod's containers have ended.
	Stopped    bool
	Finalizers []string
}

// workloadOf returns what a drain would have to move off a node. The result `known` is false if that must still be looked up.
func (w World) workloadOf(node string) (_ Workload, known bool) {
	// In a cluster with one node, the pods have nowhere to go, so nothing is drained.
	if len(w.Nodes) == 1 {
		return Workload{}, true
	}
	workload, known := w.Workloads[node]
	return workload, known
}

func (w Workload) podUIDs() (uids []types.UID) {
	for _, pod := range w.Pods {
		if !pod.Stays {
			uids = append(uids, pod.UID)
		}
	}
	slices.Sort(uids)
	return uids
}

// podsToEvict returns the pods that the drain must evict. foundAtStart lists the pods that were on the node when the drain began. A pod that
// arrived later and ignores the cordon is left out, because its replacement would land on the node again.
func (w Workload) podsToEvict(foundAtStart []types.UID) []Pod {
	return slices.DeleteFunc(slices.Clone(w.Pods), func(pod Pod) bool { return pod.IgnoresCordon && !slices.Contains(foundAtStart, pod.UID) })
}

func describePods(pods []Pod) string {
	if len(pods) == 0 {
		return ""
	}
	pod := pods[max(slices.IndexFunc(pods, func(pod Pod) bool { return pod.Refusal != "" }), 0)]
	message := fmt.Sprintf("waiting for pod %s to stop", pod.NamespacedName)
	switch {
	case pod.Stays:
		message = fmt.Sprintf("pod %s stays on the node, and may not be disrupted yet: %s", pod.NamespacedName, pod.Refusal)
	case pod.Refusal != "":
		message = fmt.Sprintf("pod %s cannot be evicted: %s", pod.NamespacedName, pod.Refusal)
	case pod.Stopped:
		message = fmt.Sprintf("pod %s has stopped, but the kubelet has not released the pod's volumes yet", pod.NamespacedName)
	case pod.Terminating && len(pod.Finalizers) > 0:
		message += "; the pod has the finalizer " + text.List(pod.Finalizers)
	}
	if len(pods) > 1 {
		message += fmt.Sprintf(" (%d pods remain)", len(pods))
	}
	return message
}

func describeVolumes(volumes []string) string {
	if len(volumes) == 0 {
		return ""
	}
	return fmt.Sprintf("waiting for volume %s to be detached", text.List(volumes))
}
