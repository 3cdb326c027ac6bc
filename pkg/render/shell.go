package render

import (
	"errors"
	"fmt"
	"math"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

// Shell returns a Job that runs a temporary sshd on a node, reachable by
// port-forward alone. The cluster removes it after its last connection, and at
// ttl at the latest. Of the settings it uses the image, its pull secret, the
// keys and HostVar.
func Shell(namespace, node string, ttl time.Duration, settings Settings) (*batchv1.Job, error) {
	if err := errors.Join(validNamespace(namespace), settings.Validate()); err != nil {
		return nil, err
	}
	if settings.AuthorizedKeys == "" {
		return nil, errors.New("a temporary sshd needs a key")
	}
	if ttl < time.Second {
		return nil, fmt.Errorf("--ttl %s is less than a second", ttl)
	}
	b := builder{component: component.Shell, namespace: namespace, Settings: settings}
	pod := b.sshdPod("/run/monok8s")
	pod.Spec.NodeName, pod.Spec.NodeSelector = node, nil
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	c := &pod.Spec.Containers[0]
	c.Args = []string{"-o", "ListenAddress=127.0.0.1"}
	c.Env = append(c.Env, corev1.EnvVar{Name: "AUTHORIZED_KEYS", Value: settings.AuthorizedKeys})

	job := &batchv1.Job{ObjectMeta: b.meta(), Spec: batchv1.JobSpec{
		BackoffLimit:            new(int32(0)),
		ActiveDeadlineSeconds:   new(int64(math.Ceil(ttl.Seconds()))),
		TTLSecondsAfterFinished: new(int32(3)), // long enough to read why it failed
		Template:                pod,
	}}
	job.Name, job.GenerateName = "", b.name()+"-"
	return job, nil
}
