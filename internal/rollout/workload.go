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
	// Obstacle is the reason why one of the pods may not be evicted at all, or "" if there is no such pod.
	Obstacle string
	// Volumes lists the volumes that are still attached to the node although no pod there uses them. They are looked up only after the pods
	// have left.
	Volumes []string
	// Controller is set if every controller pod that is ready runs on the node.
	Controller *ControllerPod
}

// ControllerPod is a pod of the controller itself.
type ControllerPod struct {
	// MadeBy is the Move that created the pod, or the zero Move.
	MadeBy Move
	// Successor is a controller pod on another node that is not ready yet, if there is one.
	Successor *Successor
}

// Successor is a controller pod that could take over once it is ready.
type Successor struct {
	// Name has the form namespace/name.
	Name, Node string
	Created    time.Time
	MadeBy     Move
}

// Move asks for the controller's pods to be replaced, on other nodes if there are any. The request is withdrawn as soon as a plan does not
// repeat it.
type Move struct {
	// From is the node that the controller must leave.
	// The field For identifies the progress object and the attempt, so that two moves from the same node differ.
	From, For string
}

// Pod is a pod that a drain applies to.
type Pod struct {
	types.NamespacedName

	UID types.UID
	// IgnoresCordon is set if the pod tolerates a cordon, or bypassed the scheduler because it was created with spec.nodeName already set.
	IgnoresCordon bool
	// Pinned is set if the pod may be unable to run on another node.
	Pinned             bool
	Ready, Terminating bool
	// Refusal is the reason why the pod's last eviction was refused, or "".
	Refusal string
	// Stopped is set if the pod's containers have ended. Finalizers are the pod's finalizers.
	Stopped    bool
	Finalizers []string
}

// workloadOf returns what a drain would have to move off a node, if that has been looked up.
func (w World) workloadOf(node string) (_ Workload, known bool) {
	if len(w.Nodes) == 1 { // in a cluster with one node the pods have nowhere to go, so nothing is drained
		return Workload{}, true
	}
	workload, known := w.Workloads[node]
	return workload, known
}

func (w Workload) podUIDs() (uids []types.UID) {
	for _, pod := range w.Pods {
		uids = append(uids, pod.UID)
	}
	slices.Sort(uids)
	return uids
}

// podsToEvict returns the pods that the drain must evict. It leaves out pods that ignore the cordon and arrived after the drain began,
// because their replacements would land on the node again.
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
	case pod.Refusal != "":
		message = fmt.Sprintf("pod %s cannot be evicted: %s", pod.NamespacedName, pod.Refusal)
	case pod.Stopped:
		message = fmt.Sprintf("pod %s has stopped, but the kubelet has not released the pod's volumes yet", pod.NamespacedName)
	case pod.Terminating && len(pod.Finalizers) > 0:
		message += "; the pod has the finalizer " + text.List(pod.Finalizers)
	}
	if len(pods) > 1 {
		message += fmt.Sprintf(" (%d pods left)", len(pods))
	}
	return message
}

func describeVolumes(volumes []string) string {
	if len(volumes) == 0 {
		return ""
	}
	return fmt.Sprintf("waiting for volume %s to be detached", text.List(volumes))
}
