package ready

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Reason identifies the few causes that callers handle specially. All other causes have an empty Reason. The values are spelled like the
// reasons of Kubernetes Events.
type Reason string

// These are the possible values of a Reason that is not empty.
const (
	FailedCreate  Reason = "FailedCreate"
	FailedMount   Reason = "FailedMount"
	FailedSandbox Reason = "FailedCreatePodSandBox"
	// NodeNotReady means that a DaemonSet is waiting only for pods on NotReady nodes. All of its other pods are ready, so there is no point
	// in waiting longer.
	NodeNotReady Reason = "NodeNotReady"
)

// Cause says why a workload is stuck. The zero value means that no cause is known.
type Cause struct {
	Reason Reason
	// Message describes the cause in one line. Log holds the last lines of output of a container that crashed, if any.
	Message, Log string
}

func because(format string, args ...any) Cause { return Cause{Message: fmt.Sprintf(format, args...)} }

// Known reports whether a cause was found, that is, whether c is not the zero Cause.
func (c Cause) Known() bool { return c != Cause{} }

func (c Cause) String() string {
	if c.Log == "" {
		return c.Message
	}
	return c.Message + "; its log ends:\n    " + strings.ReplaceAll(c.Log, "\n", "\n    ")
}

// PodCause returns the reason why a pod cannot run. It returns the zero Cause if it finds no problem, as for a pod that is still
// starting.
func PodCause(ctx context.Context, c *kube.Client, pod *corev1.Pod) Cause {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return because("no node can take pod %s: %s%s", pod.Name, condition.Message, tolerationAdvice(ctx, c, pod))
		}
	}
	where := fmt.Sprintf("pod %s on %s", pod.Name, pod.Spec.NodeName)
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if cause := containerCause(status); cause.Known() {
			cause.Message = where + " " + cause.Message
			return cause
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return because("%s failed: %s %s", where, pod.Status.Reason, pod.Status.Message)
	}
	if pod.Status.Phase == corev1.PodPending && pod.Spec.NodeName != "" {
		// A failure to mount a volume or to create the sandbox is reported only in an Event, and not in the pod's status.
		return lastWarning(ctx, c, pod, where+" cannot start: ", FailedMount, FailedSandbox)
	}
	return Cause{}
}

func containerCause(status corev1.ContainerStatus) Cause {
	if waiting := status.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImageNeverPull":
			return because("cannot start, because the node has no image %s: run kubectl monok8s image load, or name another image with --image", status.Image)
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName":
			return because("cannot pull image %s (%s); check --image and --image-pull-secret", status.Image, cmp.Or(innermost(waiting.Message), waiting.Reason))
		case "CreateContainerConfigError", "CreateContainerError":
			return because("cannot start: %s", waiting.Message)
		}
	}
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if ended == nil || status.Ready || status.State.Running != nil {
		return Cause{}
	}
	cause, lines := because("crashed with exit code %d (%s)", ended.ExitCode, ended.Reason), strings.Split(strings.TrimSpace(ended.Message), "\n")
	cause.Log = strings.Join(lines[max(0, len(lines)-5):], "\n")
	return cause
}

// innermost returns the cause at the end of a runtime's message, each layer of which quotes the image or its address again.
func innermost(message string) string {
	layers := strings.Split(message, `": `)
	return text.Clip(layers[len(layers)-1], 160)
}

// Refusal returns the reason why a ReplicaSet, DaemonSet or Job cannot create its pods. It returns the zero Cause if it finds no such
// reason.
func Refusal(ctx context.Context, c *kube.Client, owner client.Object) Cause {
	const refused = "the cluster refuses to create the pod: "
	set, ok := owner.(*appsv1.ReplicaSet)
	if !ok {
		return lastWarning(ctx, c, owner, refused, FailedCreate)
	}
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure {
			return Cause{Reason: FailedCreate, Message: refused + condition.Message}
		}
	}
	return Cause{}
}

// lastWarning returns the object's latest event as a Cause, with prefix in front of its message. It returns the zero Cause if that event
// has none of the given reasons, if there are no events, or if the events cannot be listed.
func lastWarning(ctx context.Context, c *kube.Client, o client.Object, prefix string, reasons ...Reason) Cause {
	var events corev1.EventList
	if c.List(ctx, &events, client.InNamespace(o.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(o.GetUID())}) != nil || len(events.Items) == 0 {
		return Cause{}
	}
	// Only the latest event counts, because a later event, such as the start of an image pull, shows that an earlier problem is over.
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	// A busy kubelet gives up waiting for its own cache after a second, and tries again.
	if !slices.Contains(reasons, Reason(last.Reason)) || strings.Contains(last.Message, "cache: timed out waiting") {
		return Cause{}
	}
	return Cause{Reason: Reason(last.Reason), Message: prefix + last.Message}
}
