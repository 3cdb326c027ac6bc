package podspec

import (
	"math"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// Job returns a Job that runs a pod once on a node. The cluster stops the Job if it is still running after ttl, and deletes the Job 3
// seconds after it has ended.
func Job(namespace, node string, ttl time.Duration, pod corev1.PodTemplateSpec) *batchv1.Job {
	pod.Spec.NodeName, pod.Spec.RestartPolicy = node, corev1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Labels[component.NameLabel] + "-", Namespace: namespace, Labels: pod.Labels},
		Spec: batchv1.JobSpec{
			BackoffLimit:            new(int32(0)),
			ActiveDeadlineSeconds:   new(int64(math.Ceil(ttl.Seconds()))),
			TTLSecondsAfterFinished: new(int32(3)), // if the Job fails, this gives the plugin time to read the reason
			Template:                pod,
		},
	}
}
