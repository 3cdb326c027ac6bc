package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// Unprivileged returns the security context of the containers that need no privileges, such as the controller's and the test pod's. The
// context meets the "restricted" Pod Security Standard.
func Unprivileged() *corev1.SecurityContext {
	const user = 65532
	return &corev1.SecurityContext{
		RunAsUser:                new(int64(user)),
		RunAsGroup:               new(int64(user)),
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// TestPod returns a pod that succeeds once it has started on a node and has reached the API server. The pod takes its container image from
// the argument `ours`, which is the pod spec of a component. The pod requests no resources, so that the kubelet admits it even if the node
// has no CPU or memory left to allocate.
func TestPod(ours corev1.PodSpec, node string) *corev1.Pod {
	// Find the component's container by name, because a user's patch may have added a sidecar before it.
	isOurs := func(c corev1.Container) bool { return slices.Contains(component.All(), c.Name) }
	source := ours.Containers[max(slices.IndexFunc(ours.Containers, isOurs), 0)]
	resources := Resources("0", "128Mi")
	resources.Requests[corev1.ResourceCPU] = resources.Requests[corev1.ResourceMemory]
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: component.Labels(component.TestPod)},
		Spec: corev1.PodSpec{
			NodeName:                      node,
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			RestartPolicy:                 corev1.RestartPolicyOnFailure,
			TerminationGracePeriodSeconds: new(int64(1)),
			ServiceAccountName:            component.Reader,
			AutomountServiceAccountToken:  new(true),
			ImagePullSecrets:              ours.ImagePullSecrets,
			Containers: []corev1.Container{{
				Name:                     component.TestPod,
				Image:                    source.Image,
				ImagePullPolicy:          source.ImagePullPolicy,
				Args:                     []string{component.TestPod},
				Resources:                resources,
				SecurityContext:          Unprivileged(),
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}
