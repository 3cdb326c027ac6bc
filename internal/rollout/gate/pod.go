package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// These are the kinds of pod owner for which the gate can tell how many pods the owner wants.
const (
	KindDaemonSet   = "DaemonSet"
	KindDeployment  = "Deployment"
	KindReplicaSet  = "ReplicaSet"
	KindStatefulSet = "StatefulSet"
	// KindNode is the kind of owner that a static pod has.
	KindNode = "Node"
)

// Query selects the pods on a node or, if Node is "", the pods of one owner and revision, or of a whole namespace if Owner is "" too.
type Query struct {
	Node string

	Namespace string
	Owner     types.UID
	// Revision is a label selector for one revision, such as "pod-template-hash=abc". It is "" if the pods have no revision label.
	Revision string
}

// Pod holds the facts about a pod that a gate needs.
type Pod struct {
	// Name has the form namespace/name.
	Name, Node string
	UID        types.UID
	Created    time.Time
	// Workload names the pod's workload for use in messages, such as "deployment shop/web".
	Workload string
	Owner    v1alpha1.PodOwner
	// Key identifies the pod across a reboot. It is NAMESPACE/NAME, or NAMESPACE/daemonset/DAEMONSET_NAME for a DaemonSet's pod. "@REVISION" is
	// appended if the pod has a revision label.
	// Container is a prefix of the ID of the pod's first container. A reboot replaces every container, so if the ID is unchanged after a
	// reboot, the pod's status is out of date.
	Key, Container string
	// Replicas is the query that selects this pod and the other replicas of the same owner and revision. Replicas.Owner is set only if a
	// replacement could run on another node, so it is empty for a DaemonSet's pod, a static pod, and a pod with no owner.
	Replicas Query
	// Agent is set for the pod of our own node agent.
	Agent bool
	// Pinned is set if the pod may be unable to run on another node (see IsPinned).
	Pinned bool

	Ready bool
	// Unschedulable is set if the scheduler has found no node for the pod.
	Unschedulable bool
	// Crashing is set if a container has failed, or cannot be started.
	Crashing bool
	// Restarts is the sum of the restart counts of the pod's containers.
	Restarts int32
	// Restarted is the time of the most recent restart among the pod's running containers.
	// RanBriefly describes the container that restarted at that time. It is set if the container's previous run was shorter than SteadyAfter,
	// and was not ended by a reboot.
	Restarted  time.Time
	RanBriefly bool
	// LastRun is the latest run of a container that has ended, unless a reboot ended it.
	LastRun Run
	// CannotPull is set if the node lacks a container image of the pod, and cannot fetch it.
	CannotPull bool
	// Cause is the reason that Kubernetes gives for the pod not being ready, such as "CrashLoopBackOff", or "".
	Cause string
	// Exit says how a container last failed, such as "exit code 137, OOMKilled", or is "".
	Exit string
}

// Trim returns the fields of a pod that a gate needs. It returns false for the pods that a gate ignores:
//   - a pod that is terminating, or is meant to run to completion;
//   - a pod that has ended, unless it belongs to a DaemonSet;
//   - our controller's pod, because a controller that runs the gate is evidently alive.
func Trim(pod *corev1.Pod) (Pod, bool) {
	var ourComponent string
	if pod.Labels[component.PartOfLabel] == component.Product {
		ourComponent = pod.Labels[component.ComponentLabel]
	}
	owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{})
	// A pod that has ended never runs again, so the gate ignores it and looks at its replacement.
	// An ended DaemonSet pod counts as unready instead. It may have ended because the kubelet rejected it, and the kubelet may reject
	// each replacement in the same way.
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	replaced := pod.DeletionTimestamp != nil || (ended && owner.Kind != KindDaemonSet)
	if replaced || ourComponent == component.Controller || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		return Pod{}, false
	}
	p := Pod{
		Name: pod.Namespace + "/" + pod.Name, Node: pod.Spec.NodeName, UID: pod.UID, Created: pod.CreationTimestamp.Time,
		Agent: ourComponent == component.Agent, Pinned: IsPinned(pod), Cause: pod.Status.Reason,
	}
	p.identify(pod, owner)
	var readyChanged time.Time
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			p.Ready, readyChanged = c.Status == corev1.ConditionTrue && !ended, c.LastTransitionTime.Time
		} else if c.Type == corev1.PodScheduled && c.Status != corev1.ConditionTrue {
			p.Cause, p.Unschedulable = c.Reason, c.Reason == corev1.PodReasonUnschedulable
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		p.noteContainer(c)
	}
	p.LastRun = lastRun(pod.Status.ContainerStatuses, readyChanged)
	if len(pod.Status.ContainerStatuses) > 0 {
		_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
		p.Container = strings.Clone(id[:min(len(id), 12)])
	}
	return p, true
}

// identify sets the fields that name the pod's owner and workload, and the fields by which the pod's replacement can be recognized.
func (p *Pod) identify(pod *corev1.Pod, owner *metav1.OwnerReference) {
	var revision string
	p.Replicas.Namespace = pod.Namespace
	for _, label := range []string{appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey} {
		if hash, ok := pod.Labels[label]; ok {
			revision, p.Replicas.Revision = hash, label+"="+hash
		}
	}
	p.Key, p.Workload = p.Name, "pod "+p.Name
	p.Owner = v1alpha1.PodOwner{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}
	switch owner.Kind {
	case "", KindNode:
	case KindDaemonSet:
		// The key uses the DaemonSet's name, because the pod's replacement will have a different name.
		p.Key, p.Workload = pod.Namespace+"/daemonset/"+owner.Name, describeOwner(p.Owner, "")
		p.Owner.Revision = pod.Labels["pod-template-generation"]
	default:
		p.Replicas.Owner, p.Workload = owner.UID, describeOwner(p.Owner, revision)
	}
	if revision != "" {
		p.Key += "@" + revision
	}
}

// describeOwner returns an owner's kind and name for use in messages. A ReplicaSet named NAME-REVISION is described as the Deployment NAME.
func describeOwner(owner v1alpha1.PodOwner, revision string) string {
	if name, found := strings.CutSuffix(owner.Name, "-"+revision); found && owner.Kind == KindReplicaSet {
		return "deployment " + owner.Namespace + "/" + name
	}
	return strings.ToLower(owner.Kind) + " " + owner.Namespace + "/" + owner.Name
}

// crashReasons are the waiting reasons that the kubelet reports for a container that has failed, or that the runtime cannot start.
var crashReasons = []string{"CrashLoopBackOff", "RunContainerError", "CreateContainerError"}

// IsPullFailure reports whether a container's waiting reason means that its node lacks the container image, and cannot fetch it.
func IsPullFailure(reason string) bool {
	return slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "RegistryUnavailable"}, reason)
}

// Siblings returns the query for all pods of the same owner and revision. Unlike Replicas, it covers a DaemonSet too. It is the zero Query
// for a static pod, and for a pod with no owner.
func (p Pod) Siblings() Query {
	if p.Owner.Kind == KindDaemonSet {
		return Query{Namespace: p.Owner.Namespace, Owner: p.Owner.UID, Revision: p.Replicas.Revision}
	} else if p.Replicas.Owner == "" {
		return Query{}
	}
	return p.Replicas
}

// endedByReboot is the termination reason that the container runtime reports for a container that it found dead after a reboot.
const endedByReboot = "Unknown"

func (p *Pod) noteContainer(c corev1.ContainerStatus) {
	p.Restarts += c.RestartCount
	if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil && ended.ExitCode != 0 && ended.Reason != endedByReboot {
		p.Exit = strings.TrimSuffix(fmt.Sprintf("exit code %d, %s", ended.ExitCode, ended.Reason), ", ")
	}
	switch last := c.LastTerminationState.Terminated; {
	case c.State.Waiting != nil:
		p.Cause = cmp.Or(p.Cause, c.State.Waiting.Reason)
		p.CannotPull = p.CannotPull || IsPullFailure(c.State.Waiting.Reason)
		p.Crashing = p.Crashing || slices.Contains(crashReasons, c.State.Waiting.Reason)
	case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
		p.Cause, p.Crashing = cmp.Or(p.Cause, c.State.Terminated.Reason), true
	case c.State.Running != nil && last != nil && c.State.Running.StartedAt.After(p.Restarted):
		p.Restarted = c.State.Running.StartedAt.Time
		p.RanBriefly = last.FinishedAt.Sub(last.StartedAt.Time) < SteadyAfter && last.Reason != endedByReboot
	}
}

// IsPinned reports whether a pod may be unable to run on another node. That is the case if the pod has a PersistentVolumeClaim, a required
// node affinity, or a node selector on any label other than the OS and the architecture.
func IsPinned(pod *corev1.Pod) bool {
	for key := range pod.Spec.NodeSelector {
		if key != corev1.LabelOSStable && key != corev1.LabelArchStable {
			return true
		}
	}
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return true
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

// SteadyAfter is how long a pod that may be in a crash loop must run without a restart before it counts as steady (see Pod.IsSteady).
const SteadyAfter = time.Minute

// justRestarted reports whether it is too early to tell if the pod keeps crashing. That is the case if the pod restarted within the last
// SteadyAfter, and either its previous run was brief or it is not ready yet.
func (p Pod) justRestarted(now time.Time) bool {
	return (p.RanBriefly || !p.Ready) && isNear(now, p.Restarted, SteadyAfter)
}

// isNear reports whether a time from a node's clock is at most d from now. A time far in the future only shows that the clocks disagree.
func isNear(now, t time.Time, d time.Duration) bool { return now.Sub(t).Abs() <= d }

// IsSteady reports whether the pod is ready and does not seem to be in a crash loop. A gate expects a pod to be ready after a reboot only
// if the pod was steady before the drain.
func (p Pod) IsSteady(now time.Time) bool { return p.Ready && !p.justRestarted(now) }

// describe returns the pod's name for use in a message that concerns the node named by `about`. If the pod runs on a different node, the
// result also names the pod's node.
func (p Pod) describe(about string) string {
	name := "pod " + p.Name
	if p.Agent {
		name = "the agent's " + name
	}
	if p.Node != about && p.Node != "" {
		name += ", on node " + p.Node + ","
	}
	return name
}

// ailment describes a pod that is not ready, or is ready after a restart.
func (p Pod) ailment(about string) string {
	if p.Ready {
		return p.describe(about) + " has just restarted"
	}
	return p.notReady(about)
}

func (p Pod) notReady(about string) string {
	return p.describe(about) + " is not ready" + p.details(p.Cause)
}

// details returns the cause and p.Exit together in parentheses, for appending to a message. It returns "" if both are empty.
func (p Pod) details(cause string) string {
	switch {
	case cause == "" && p.Exit == "":
		return ""
	case p.Exit == "":
		return " (" + cause + ")"
	case strings.HasSuffix(p.Exit, cause):
		return " (" + p.Exit + ")"
	}
	return " (" + cause + " after " + p.Exit + ")"
}
