package image

import (
	"cmp"
	_ "embed"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
)

//go:embed load.sh
var loadScript string

// loadDeadline is the loading Job's deadline. Its only purpose is to end a load whose connection died unnoticed. The deadline is long
// enough to send a 25 MB image at 2,000 bytes a second.
const loadDeadline = 6 * time.Hour

// maxPauseBytes is the size above which an image is not accepted as a pause image, the small image that a runtime uses for pod sandboxes.
// The limit is several times the size of a real pause image.
const maxPauseBytes = 8 << 20

// borrowable returns an image on the node that is safe to use for the privileged loading pod, or "" if there is none. It prefers a pause
// image, which the runtime needs for every pod and so is very likely still on the node. It falls back to a monok8s image, which is less
// reliable: the image list in the Node's status can be out of date, and may still name a monok8s image that was just removed.
//
// A workload's image is not safe: it would bring its own environment and configuration files into a pod that is root on the node.
func borrowable(node *corev1.Node) string {
	var pause, ours string
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			parsed, err := reference.ParseNormalizedNamed(name)
			switch {
			case err != nil:
			case parsed.Name() == component.ImageRepository && !strings.Contains(name, "@"):
				ours = name
			case slices.Contains([]string{"pause", "mirrored-pause"}, path.Base(parsed.Name())) && image.SizeBytes <= maxPauseBytes:
				// A later match replaces an earlier one. This prefers the smallest image, because the kubelet lists images from largest to
				// smallest. It also prefers a tag to a digest, because the kubelet lists an image's tags after its digests.
				pause = name
			}
		}
	}
	return cmp.Or(pause, ours)
}

// newJob returns the Job that loads the image. Its pod uses the image t.Borrowed, but runs the node's own programs, which it mounts from
// /usr, /bin, /sbin and /lib. The pod needs no pod network. If mountLib64 is set, the node's /lib64 is mounted too. That mount fails on a
// node that has no /lib64, and the caller then tries again without mountLib64.
func newJob(namespace string, t Target, mountLib64 bool) *batchv1.Job {
	container := corev1.Container{
		Command: []string{"nsenter", "-t", "1", "-m", "--", "/bin/sh", "-c", podspec.Literal(loadScript), "load", t.runtime, t.Archive.Tag, t.Archive.ID},
		// PATH includes /opt/bin, because Flatcar Linux keeps programs there.
		Env:             []corev1.EnvVar{{Name: "PATH", Value: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"}, {Name: "LD_PRELOAD"}, {Name: "LD_LIBRARY_PATH"}, {Name: "BASH_ENV"}},
		WorkingDir:      "/",
		Stdin:           true,
		StdinOnce:       true,
		Resources:       podspec.Resources("32Mi", "512Mi"),
		SecurityContext: &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
	}
	var volumes []corev1.Volume
	dirs := []string{"usr", "bin", "sbin", "lib"}
	if mountLib64 {
		dirs = append(dirs, "lib64")
	}
	for _, dir := range dirs {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: dir, MountPath: "/" + dir, ReadOnly: true})
		volumes = append(volumes, corev1.Volume{Name: dir, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/" + dir, Type: new(corev1.HostPathDirectory)}}})
	}
	pod := podspec.Base{Component: component.Loader, Image: t.Borrowed}.Pod(container)
	pod.Spec.Volumes, pod.Spec.HostPID, pod.Spec.HostNetwork = volumes, true, true
	pod.Spec.AutomountServiceAccountToken, pod.Spec.TerminationGracePeriodSeconds = new(false), new(int64(2))
	podspec.MakeCritical(&pod.Spec)
	return podspec.Job(namespace, t.Node, loadDeadline, pod)
}

// newCheck returns a Job that succeeds if the node's kubelet can start the image without pulling it.
func newCheck(namespace string, t Target) *batchv1.Job {
	loaded := corev1.PodSpec{Containers: []corev1.Container{{Image: t.Archive.Tag, ImagePullPolicy: corev1.PullNever}}}
	job := podspec.ImageCheck(namespace, t.Node, loaded, nil)
	job.Spec.Template.Spec.HostNetwork = true
	podspec.MakeCritical(&job.Spec.Template.Spec)
	return job
}
