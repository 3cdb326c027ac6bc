package render

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
)

func (b builder) base() podspec.Base {
	return podspec.Base{Component: b.component, Image: b.Image, PullSecret: b.ImagePullSecret}
}

// customized returns the pod template with its labels and its node selector set. The labels are the component's plus the user's, and the
// node selector is the user's.
func (b builder) customized(pod corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod.Labels, pod.Spec.NodeSelector = b.labels(), b.NodeSelector
	return pod
}

// daemon returns the pod template that the controller and the agent share. It adds the health port, the probes, the service account and the
// proxy and download settings to the given container and its pod.
func (b builder) daemon(container corev1.Container) corev1.PodTemplateSpec {
	container.Env = append([]corev1.EnvVar{fieldEnv(component.NodeNameEnv, "spec.nodeName")}, container.Env...)
	if b.Proxy != "" {
		container.Env = append(container.Env, corev1.EnvVar{Name: component.ProxyEnv, Value: podspec.Literal(b.Proxy)})
	}
	if b.NoProxy != "" {
		container.Env = append(container.Env, corev1.EnvVar{Name: component.NoProxyEnv, Value: b.NoProxy})
	}
	container.Ports = append([]corev1.ContainerPort{port(component.HealthPortName, component.HealthPort)}, container.Ports...)
	container.LivenessProbe = healthProbe(component.LivenessPath, 5, 60)
	container.ReadinessProbe = healthProbe(component.ReadinessPath, 2, 5)

	pod := b.customized(b.base().Pod(container))
	pod.Spec.ServiceAccountName = b.name()
	pod.Spec.AutomountServiceAccountToken = new(true)
	if b.DownloadSecret != "" {
		c := &pod.Spec.Containers[0]
		c.Env = append(c.Env, corev1.EnvVar{Name: component.DownloadSecretEnv, Value: mountSecret(&pod.Spec, "download", b.DownloadSecret)})
	}
	if b.Proxy != "" && b.ProxySecret != "" {
		c := &pod.Spec.Containers[0]
		c.Env = append(c.Env, corev1.EnvVar{Name: component.ProxySecretEnv, Value: mountSecret(&pod.Spec, "proxy", b.ProxySecret)})
	}
	return pod
}

func fieldEnv(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}}
}

// mountSecret mounts a Secret read-only in the pod's first container, and returns the mount path.
func mountSecret(pod *corev1.PodSpec, volume, secret string) (dir string) {
	c, dir := &pod.Containers[0], "/"+volume
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: dir, ReadOnly: true})
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}})
	return dir
}

func (b builder) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: component.Selector(b.component)}
}

// managedNodes returns the user's node selector, narrowed to the managed nodes.
func (b builder) managedNodes() map[string]string {
	selector := map[string]string{}
	maps.Copy(selector, b.NodeSelector)
	selector[component.ManagedNodeLabel] = "true"
	return selector
}

// withUserTolerations appends the user's tolerations to a pod template. Call it last, because other steps overwrite the tolerations.
func (b builder) withUserTolerations(pod corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, b.Tolerations...)
	return pod
}

// criticalQuota returns a ResourceQuota for critical pods. Some clusters, such as GKE's, refuse
// critical pods outside kube-system unless the namespace has such a quota.
func (b builder) criticalQuota() *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: b.meta(), Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1M")},
		ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{{
			ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{podspec.CriticalPriority},
		}}},
	}}
}

func port(name string, number int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: number, Protocol: corev1.ProtocolTCP}
}

func healthProbe(path string, delay, period int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(component.HealthPortName)},
		},
		InitialDelaySeconds: delay,
		PeriodSeconds:       period,
		TimeoutSeconds:      2,
		FailureThreshold:    3,
	}
}

// tolerateUpgrade returns tolerations for control-plane nodes and for cordoned nodes. A pod needs both to run on a single-node cluster
// during an upgrade.
func tolerateUpgrade() []corev1.Toleration {
	return []corev1.Toleration{
		{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		// k0s uses this older taint for its control-plane nodes.
		{Key: "node-role.kubernetes.io/master", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	}
}
