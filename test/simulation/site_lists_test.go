package simulation

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
)

// list returns the pods that match a gate's query, as the reconciler would.
func (s *site) list(query gate.Query) (pods []gate.Pod) {
	for _, b := range s.boards {
		if b.name == query.Node {
			dead := s.suffers(b, agentDies)
			pods = append(pods, gate.Pod{Name: "agent", Node: b.name, Agent: true, Ready: !dead && component.NodeReady(s.Nodes[b.name]), Crashing: dead})
		}
	}
	for _, pod := range s.pods {
		isOnNode := pod.board != nil && pod.board.name == query.Node
		if !pod.terminating && (isOnNode || (query.Node == "" && pod.of.uid(pod.revision) == query.Owner)) {
			pods = append(pods, s.trimmed(pod))
		}
	}
	return pods
}

// trimmedPod remembers what gate.Trim made of a pod in one state, because trimming would take much of a simulation's time.
type trimmedPod struct {
	state   simPod
	trimmed gate.Pod
}

func (s *site) trimmed(pod *simPod) gate.Pod {
	if known := s.trimmedPods[pod.name]; known.state == *pod {
		return known.trimmed
	}
	trimmed, _ := gate.Trim(pod.object())
	s.trimmedPods[pod.name] = trimmedPod{*pod, trimmed}
	return trimmed
}

// object returns the pod as its kubelet reports it.
func (pod *simPod) object() *corev1.Pod {
	of := pod.of
	o := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.name, UID: types.UID(pod.name), CreationTimestamp: metav1.NewTime(pod.created)}}
	o.OwnerReferences = []metav1.OwnerReference{{Kind: of.kind, Name: of.name, UID: of.uid(pod.revision), Controller: new(true)}}
	if o.Spec.RestartPolicy = corev1.RestartPolicyAlways; of.home != nil {
		o.Spec.NodeSelector = map[string]string{corev1.LabelHostname: of.home.name}
	}
	if pod.board == nil {
		o.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
		return o
	}
	o.Spec.NodeName = pod.board.name
	ready := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[pod.ready]
	o.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.NewTime(pod.readyChanged)}}

	container := corev1.ContainerStatus{RestartCount: pod.restarts}
	if !pod.lastRun[1].IsZero() {
		container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 1, Reason: map[bool]string{true: "Unknown", false: "Error"}[pod.endedByReboot],
			StartedAt: metav1.NewTime(pod.lastRun[0]), FinishedAt: metav1.NewTime(pod.lastRun[1]),
		}
	}
	switch {
	case pod.cannotPull:
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}
	case pod.crashing:
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	default:
		container.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(pod.started)}
	}
	o.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	return o
}

func (s *site) podsToDrain(node string) (workload rollout.Workload) {
	for _, pod := range s.pods {
		if pod.of == s.daemon || pod.board == nil || pod.board.name != node {
			continue
		}
		drained := rollout.Pod{UID: types.UID(pod.name), Ready: pod.ready, Terminating: pod.terminating, Pinned: pod.of.home != nil}
		if drained.Name = pod.name; pod.refused {
			drained.Refusal = "its budget"
		}
		workload.Pods = append(workload.Pods, drained)
	}
	return workload
}
