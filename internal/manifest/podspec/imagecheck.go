package podspec

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// ImageCheck returns a Job that succeeds if a component's container image starts on a node. The argument `ours` is the pod spec of that
// component. The Job's pod mounts the given volumes read-only, and has no privileges.
func ImageCheck(namespace, node string, ours corev1.PodSpec, volumes []corev1.Volume) *batchv1.Job {
	pod := corev1.PodTemplateSpec{Spec: TestPod(ours, node, nil).Spec}
	pod.Labels = component.Labels(component.ImageCheck)
	pod.Spec.ServiceAccountName, pod.Spec.AutomountServiceAccountToken, pod.Spec.Volumes = "", new(false), volumes
	c := &pod.Spec.Containers[0]
	c.Name, c.Args = component.ImageCheck, []string{"version"}
	for _, volume := range volumes {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: "/mnt/" + volume.Name, ReadOnly: true})
	}
	job := Job(namespace, node, time.Hour, pod)
	// Keep the finished Job for longer than our other Jobs, so that the plugin can read its result even over a slow network.
	job.Spec.TTLSecondsAfterFinished = new(int32(60))
	return job
}
