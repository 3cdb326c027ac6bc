package podspec

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// ImageCheck returns a Job that succeeds if the image of one of our own pods starts on a node. Its pod mounts the given volumes, and has no privileges.
func ImageCheck(namespace, node string, ours corev1.PodSpec, volumes []corev1.Volume) *batchv1.Job {
	pod := corev1.PodTemplateSpec{Spec: TestPod(ours, node).Spec}
	pod.Labels = component.Labels(component.ImageCheck)
	pod.Spec.ServiceAccountName, pod.Spec.AutomountServiceAccountToken, pod.Spec.Volumes = "", new(false), volumes
	c := &pod.Spec.Containers[0]
	c.Name, c.Args = component.ImageCheck, []string{"version"}
	for _, volume := range volumes {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: "/mnt/" + volume.Name, ReadOnly: true})
	}
	job := Job(namespace, node, time.Hour, pod)
	job.Spec.TTLSecondsAfterFinished = new(int32(60)) // the result must still be there when it is read over a slow link
	return job
}
