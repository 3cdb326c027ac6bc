package podspec

import (
	_ "embed"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// These scripts are the same for every install. Settings reach them as environment variables, and are never inserted into their text, where
// a setting could be run as shell code.
var (
	//go:embed sshd.sh
	sshdScript string
	//go:embed session.sh
	sessionScript string
	//go:embed audit.sh
	auditScript string
)

// SSHD returns the pod template that the installed sshd and a temporary ssh pod share. sshd keeps its host key in hostKeyDir, which is a
// path in the pod. hostVar is the directory on the node to mount at /host/var. If hostVar is empty, nothing is mounted there.
func (b Base) SSHD(hostVar, hostKeyDir string) corev1.PodTemplateSpec {
	pod := b.Pod(corev1.Container{
		Command: []string{"sh", "-c", Literal(sshdScript), "sshd"},
		Env: []corev1.EnvVar{
			{Name: "HOST_KEY_DIR", Value: hostKeyDir},
			{Name: "HOST_KEY_PREFIX", Value: component.HostKeyPrefix},
			{Name: "HOST_VAR", Value: Literal(hostVar)},
			{Name: "AUDIT", Value: Literal(auditScript)},
			{Name: "SESSION", Value: Literal(sessionScript)},
		},
		Resources:       Resources("16Mi", "128Mi"),
		SecurityContext: &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
	})
	pod.Spec.HostPID = true
	pod.Spec.AutomountServiceAccountToken = new(false)
	pod.Spec.EnableServiceLinks = new(false)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(2))
	MakeCritical(&pod.Spec)

	mount := func(dir, from string, readOnly bool) {
		name, c := "host-"+dir, &pod.Spec.Containers[0]
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/host/" + dir, ReadOnly: readOnly})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: from, Type: new(corev1.HostPathDirectory)},
		}})
	}
	for _, dir := range []string{"bin", "sbin", "lib", "usr"} {
		mount(dir, "/"+dir, true)
	}
	for _, dir := range []string{"etc", "run", "proc", "sys", "dev"} {
		mount(dir, "/"+dir, false)
	}
	if hostVar != "" {
		mount("var", hostVar, false)
	}
	return pod
}
