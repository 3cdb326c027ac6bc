package gate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// Lists holds the answers to queries.
type Lists map[Query][]Pod

// Query names the pods on a node, or else those of one owner and revision.
type Query struct {
	Node string

	Namespace string
	Owner     types.UID
	// Revision is a label selector, or "".
	Revision string
}

// Pod is all that a gate needs of a pod.
type Pod struct {
	// Name has the namespace in it.
	Name, Node string
	UID        types.UID
	// Key and Container are as in an ExpectedPod.
	Key, Container string
	// Replicas finds the pod and its like. It has no Owner unless another could take its place, on any node.
	Replicas Query
	Ready    bool
	// Restarted is when one of its containers last started, after a run that was short.
	Restarted time.Time
	// Cause is Kubernetes' word for why it is not ready, if it has one.
	Cause string
}

// Trim keeps what a gate needs of a pod. It reports false for one that is on its way out, is meant to end, or whose return the rollout itself shows.
func Trim(pod *corev1.Pod) (Pod, bool) {
	ours := pod.Labels[component.PartOfLabel] == component.Product && pod.Labels[component.ComponentLabel] != component.SSHD
	owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{})
	// A pod that has ended stays so, and its owner makes another. But a DaemonSet's may be one that the kubelet refuses again and again.
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if ours || pod.DeletionTimestamp != nil || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways || (ended && owner.Kind != "DaemonSet") {
		return Pod{}, false
	}
	p := Pod{Name: pod.Namespace + "/" + pod.Name, Node: pod.Spec.NodeName, UID: pod.UID, Cause: pod.Status.Reason, Replicas: Query{Namespace: pod.Namespace}}
	if owner.Kind != "DaemonSet" && owner.Kind != "Node" {
		p.Replicas.Owner = owner.UID
	}
	for _, label := range []string{appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey} {
		if hash, ok := pod.Labels[label]; ok {
			p.Replicas.Revision = label + "=" + hash
		}
	}
	if p.Key = p.Name; owner.Kind == "DaemonSet" { // its next pod has another name
		p.Key = pod.Namespace + "/daemonset/" + owner.Name
	}
	if _, hash, ok := strings.Cut(p.Replicas.Revision, "="); ok {
		p.Key += "@" + hash
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			p.Ready = c.Status == corev1.ConditionTrue && !ended
		} else if c.Type == corev1.PodScheduled && c.Status != corev1.ConditionTrue {
			p.Cause = c.Reason
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if last := c.LastTerminationState.Terminated; last != nil && c.State.Running != nil && last.FinishedAt.Sub(last.StartedAt.Time) < steadyAfter {
			p.Restarted = c.State.Running.StartedAt.Time
		}
		if c.State.Waiting != nil {
			p.Cause = cmp.Or(p.Cause, c.State.Waiting.Reason)
		} else if c.State.Terminated != nil && c.State.Terminated.ExitCode != 0 {
			p.Cause = cmp.Or(p.Cause, c.State.Terminated.Reason)
		}
	}
	if len(pod.Status.ContainerStatuses) > 0 {
		_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
		p.Container = strings.Clone(id[:min(len(id), 12)])
	}
	return p, true
}

// steadyAfter tells a pod that is ready from one that is only between two crashes.
const steadyAfter = time.Minute

func (p Pod) isSteady(now time.Time) bool { return p.Ready && now.Sub(p.Restarted) > steadyAfter }
