package render

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

// nodeCritical gets a pod admitted on a node that is full or under pressure.
const nodeCritical = "system-node-critical"

// pod returns the template that every component starts from, with one container.
func (b builder) pod(container corev1.Container) corev1.PodTemplateSpec {
	container.Name = b.component
	container.Image, container.ImagePullPolicy = b.Image, corev1.PullIfNotPresent
	if b.Image == "" {
		container.Image, container.ImagePullPolicy = component.ImageRepository+":"+version.Tag(), corev1.PullNever
	}
	// A crash's last words then show in the pod's status, for those who may not read logs.
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError

	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: b.labels()},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}, NodeSelector: b.NodeSelector},
	}
	if b.ImagePullSecret != "" {
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: b.ImagePullSecret}}
	}
	return pod
}

// daemon returns the template for a subcommand of this program that has a health listener.
func (b builder) daemon(container corev1.Container) corev1.PodTemplateSpec {
	container.Env = []corev1.EnvVar{{Name: component.NodeNameEnv, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "spec.nodeName"},
	}}}
	container.Ports = append([]corev1.ContainerPort{port(component.HealthPortName, component.HealthPort)}, container.Ports...)
	container.LivenessProbe = healthProbe(component.LivenessPath, 5, 60)
	container.ReadinessProbe = healthProbe(component.ReadinessPath, 2, 5)

	pod := b.pod(container)
	pod.Spec.ServiceAccountName = b.name()
	pod.Spec.AutomountServiceAccountToken = new(true)
	return pod
}

func (b builder) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: component.Selector(b.component)}
}

// managedNodes is the user's node selector, narrowed to the managed nodes.
func (b builder) managedNodes() map[string]string {
	selector := map[string]string{}
	maps.Copy(selector, b.NodeSelector)
	selector[component.ManagedNodeLabel] = "true"
	return selector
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

func resources(memoryRequest, memoryLimit string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("10m"),
			corev1.ResourceMemory: resource.MustParse(memoryRequest),
		},
		Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)},
	}
}

func tolerateAll() []corev1.Toleration {
	return []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// tolerateUpgrade lets a pod run on a one-node cluster in mid-upgrade.
func tolerateUpgrade() []corev1.Toleration {
	return []corev1.Toleration{
		{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	}
}
