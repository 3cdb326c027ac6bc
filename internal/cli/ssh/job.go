package ssh

import (
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/patch"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
	"github.com/monok8s/kubectl-monok8s/pkg/render"
)

// newJob returns a Job that runs a temporary sshd on a node. The sshd listens on the node's loopback address, so it needs no pod network.
// The cluster removes the Job after the sshd's last connection has closed, or after ttl at the latest. Of the settings, only the image,
// the pull secret, the authorized keys and the patches are used.
func newJob(namespace, node string, port int, ttl time.Duration, settings render.Settings) (*batchv1.Job, error) {
	base := podspec.Base{Component: component.Shell, Image: settings.Image, PullSecret: settings.ImagePullSecret}
	// The empty first argument means that the pod does not mount the node's /var. The mount is not needed, because an ssh session enters
	// the node's Linux namespaces and sees the node's files there. The mount could also keep the pod from starting: CRI-O keeps its own
	// storage under /var, and refuses to mount that directory without shared mount propagation.
	pod := base.SSHD("", "/run/monok8s")
	c := &pod.Spec.Containers[0]
	pod.Spec.HostNetwork = true
	c.Env = append(c.Env, corev1.EnvVar{Name: "AUTHORIZED_KEYS", Value: podspec.Literal(settings.AuthorizedKeys)}, corev1.EnvVar{Name: "PORT", Value: strconv.Itoa(port)})
	return patch.Shell(settings.Patches, podspec.Job(namespace, node, ttl, pod))
}
