package podspec

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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
// the argument `ours`, which is the pod spec of a component. The pod requests as little as the namespace's LimitRanges allow,
// which is normally nothing, so that the kubelet admits it even if the node has no CPU or memory left to allocate.
func TestPod(ours corev1.PodSpec, node string, ranges []corev1.LimitRange) *corev1.Pod {
	// Find the component's container by name, because a user's patch may have added a sidecar before it.
	isOurs := func(c corev1.Container) bool { return slices.Contains(component.All(), c.Name) }
	source := ours.Containers[max(slices.IndexFunc(ours.Containers, isOurs), 0)]
	resources := Resources("0", "128Mi")
	resources.Requests[corev1.ResourceCPU] = resources.Requests[corev1.ResourceMemory]
	fitTo(ranges, &resources)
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

// fitTo changes the resources of a pod's only container as little as the LimitRanges require.
func fitTo(ranges []corev1.LimitRange, resources *corev1.ResourceRequirements) {
	var items []corev1.LimitRangeItem
	for _, r := range ranges {
		items = append(items, slices.DeleteFunc(slices.Clone(r.Spec.Limits), func(item corev1.LimitRangeItem) bool { return item.Type == corev1.LimitTypePersistentVolumeClaim })...)
	}
	raise := func(list corev1.ResourceList, name corev1.ResourceName, least resource.Quantity) {
		if least.Cmp(list[name]) > 0 {
			list[name] = least
		}
	}
	for _, item := range items {
		for name, least := range item.Min {
			raise(resources.Requests, name, least)
			if _, isLimited := resources.Limits[name]; isLimited {
				raise(resources.Limits, name, least)
			}
		}
		for name, most := range item.Max {
			if limit, isLimited := resources.Limits[name]; !isLimited || most.Cmp(limit) < 0 {
				resources.Limits[name] = most
			}
			// Without a request of its own, the container would request its whole limit.
			resources.Requests[name] = resources.Requests[name].DeepCopy()
		}
	}
	for _, item := range items {
		for name, ratio := range item.MaxLimitRequestRatio {
			if _, isLimited := resources.Limits[name]; !isLimited {
				resources.Limits[name] = resource.MustParse("100m")
				raise(resources.Limits, name, resources.Requests[name])
			}
			limit := resources.Limits[name]
			raise(resources.Requests, name, wholeUnits(name, limit.AsApproximateFloat64()/ratio.AsApproximateFloat64()))
		}
	}
}

// wholeUnits rounds an amount up to a thousandth of a CPU, or to a byte.
func wholeUnits(name corev1.ResourceName, amount float64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(int64(math.Ceil(amount*1000)), resource.DecimalSI)
	}
	return *resource.NewQuantity(int64(math.Ceil(amount)), resource.BinarySI)
}
