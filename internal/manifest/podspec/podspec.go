// Package podspec builds the pod templates that the installed components share
// with each other, and with the temporary pod of the ssh command. It does no I/O.
package podspec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

// Base holds the settings that all our pods have in common.
type Base struct {
	Component string
	// If Image is empty, the pod uses the project's own container image, tagged with this program's version. The pull policy is then Never,
	// so that image must already be on the node.
	Image, PullSecret string
}

// Pod returns a pod template that holds only the given container. It sets the container's name and image from b.
func (b Base) Pod(container corev1.Container) corev1.PodTemplateSpec {
	container.Name = b.Component
	container.Image, container.ImagePullPolicy = b.Image, corev1.PullIfNotPresent
	if b.Image == "" {
		container.Image, container.ImagePullPolicy = component.ImageRepository+":"+version.Tag(), corev1.PullNever
	}
	// With this policy, the end of a crashed container's log appears in the pod's status, where users without the permission to read logs
	// can see it.
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError

	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: component.Labels(b.Component)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}},
	}
	if b.PullSecret != "" {
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: b.PullSecret}}
	}
	return pod
}

// Resources returns a small CPU request, and the given memory request and limit.
func Resources(memoryRequest, memoryLimit string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("10m"),
			corev1.ResourceMemory: resource.MustParse(memoryRequest),
		},
		Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)},
	}
}

// Literal escapes s, so that the kubelet does not expand $(NAME) or $$ in a command or an environment variable.
func Literal(s string) string { return strings.NewReplacer("$$", "$$$$", "$(", "$$(").Replace(s) }

// CriticalPriority is the PriorityClass of the pods that must be able to run on any node.
const CriticalPriority = "system-node-critical"

// MakeCritical sets a pod's priority and tolerations so that the pod is admitted even on a node that is tainted, full or under resource
// pressure.
func MakeCritical(pod *corev1.PodSpec) {
	pod.PriorityClassName = CriticalPriority
	pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}
