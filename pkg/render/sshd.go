package render

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

func (b builder) sshd() ([]runtime.Object, error) {
	if b.AuthorizedKeys == "" {
		return nil, errors.New("sshd has no keys: pass a file of SSH public keys with --authorized-keys FILE")
	}
	pod := b.customized(b.base().SSHD(cmp.Or(b.HostVar, component.DefaultHostVar), "/host/var/lib/monok8s/sshd"))
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(b.AuthorizedKeys)))
	pod.Annotations = map[string]string{"monok8s.io/keys-hash": hash}
	pod.Spec.Volumes = slices.Insert(pod.Spec.Volumes, 0, corev1.Volume{Name: "authorized-keys", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: b.name()},
			DefaultMode:          new(int32(0o600)),
		},
	}})
	c := &pod.Spec.Containers[0]
	c.VolumeMounts = slices.Insert(c.VolumeMounts, 0, corev1.VolumeMount{Name: "authorized-keys", MountPath: "/authorized-keys", ReadOnly: true})
	c.Env = append(c.Env, corev1.EnvVar{Name: "KEYS_SHA256", Value: hash})
	c.Ports = []corev1.ContainerPort{port("ssh", component.SSHPort)}
	c.Ports[0].HostPort = b.SSHDHostPort
	// The probe checks for the PID file, which sshd writes once it is listening. A TCP probe would add a line to sshd's log each time.
	c.ReadinessProbe = &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "test -s /run/monok8s/sshd.pid"}}},
		PeriodSeconds:  5,
		TimeoutSeconds: 5,
	}

	nodes := slices.Compact(slices.Sorted(slices.Values(b.SSHDNodes)))
	if len(nodes) > 0 {
		pod.Spec.Affinity = b.onePodPerNode(nodes)
	} else {
		pod.Spec.NodeSelector = b.managedNodes()
		// The pod is not tied to a node, so Kubernetes should evict and reschedule it if its node dies. The template tolerates every taint,
		// which prevents eviction, so replace its tolerations with a shorter list.
		pod.Spec.Tolerations = tolerateUpgrade()
	}

	return []runtime.Object{
		&corev1.ConfigMap{ObjectMeta: b.meta(), Data: map[string]string{"authorized_keys": b.AuthorizedKeys}},
		b.criticalQuota(),
		&appsv1.Deployment{ObjectMeta: b.meta(), Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(max(len(nodes), 1))),
			Selector: b.selector(),
			// Recreate stops the old pod first. In a rolling update, the new pod could wait forever for a host port that the old pod holds,
			// and the old pod would keep accepting revoked keys.
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			Template: b.withUserTolerations(pod),
		}},
	}, nil
}

func (b builder) onePodPerNode(nodes []string) *corev1.Affinity {
	var terms []corev1.NodeSelectorTerm
	for _, node := range nodes { // each node needs its own term, because a MatchFields requirement takes only one value
		terms = append(terms, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}})
	}
	return &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		},
		PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelHostname, LabelSelector: b.selector()},
			},
		},
	}
}
