package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/nodejob"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
)

// This file checks that a small pod can start with the new image and Secrets before an install replaces working pods.
//
// Without the check, a mistyped image or Secret would cut off access to a remote cluster. The old pods of the agent and sshd would stop
// first, and their replacements would never start. The user could not fall back on a temporary sshd pod either, because that pod takes its
// image from the stored settings, which would hold the same mistake.

// maxCheckedNodes is the maximum number of nodes on which an image is tried. The check passes as soon as the image starts on one node.
const maxCheckedNodes = 3

// startNeeds lists the images and Secrets that a pod needs in order to start.
type startNeeds struct {
	images, pullSecrets []string
	volumes             []corev1.Volume
}

// CheckImages runs a test pod for each component whose images or Secrets the plan changes. It fails unless the test pod starts on a node
// where that component has a ready pod now. It skips a component that has no ready pod. Before it starts each test pod, it calls
// trying(image, node).
func (p *Plan) CheckImages(ctx context.Context, trying func(image, node string)) error {
	var proven []string
	for _, name := range p.Components {
		change := p.Changes[slices.IndexFunc(p.Changes, func(c apply.Change) bool { return c.Ref == p.state.workloadRef(name) })]
		if change.Action != apply.Update {
			continue
		}
		pod := podOf(change.Desired)
		needs := p.needsOf(pod)
		if needs.key() == p.needsOf(podOf(change.Live)).key() || slices.Contains(proven, needs.key()) {
			continue
		}
		nodes, err := p.state.nodesWithReadyPods(ctx, name)
		if err != nil {
			return err
		} else if len(nodes) == 0 {
			// Skip the check: the component has no ready pod, so a bad image cannot replace a working pod.
			continue
		}
		for _, node := range nodes {
			job := podspec.ImageCheck(p.state.Namespace, node, pod, needs.volumes)
			trying(job.Spec.Template.Spec.Containers[0].Image, node)
			if err = nodejob.Run(ctx, p.state.Client, "the new "+name, job); err == nil {
				break
			}
		}
		if err != nil {
			// The error is not wrapped, because it may be a *ready.Error. Wrapping that type would make the command exit with the code that
			// means "applied, but not ready", although nothing has been applied.
			return errors.Join(ctx.Err(), fmt.Errorf("%s\nNothing was changed, and the old pods keep running. To install without first testing the image in a pod, pass --wait=false", err.Error()))
		}
		proven = append(proven, needs.key())
	}
	return nil
}

func podOf(workload apply.Object) (pod corev1.PodSpec) {
	spec, _, _ := unstructured.NestedMap(workload.Object, "spec", "template", "spec")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod) // the API server has already validated the spec
	return pod
}

// needsOf returns what a pod needs in order to start. It leaves out the volume of any Secret that is part of the plan, because that Secret
// may not exist until the plan is carried out.
func (p *Plan) needsOf(pod corev1.PodSpec) (needs startNeeds) {
	for _, container := range pod.Containers {
		needs.images = append(needs.images, container.Image)
	}
	for _, secret := range pod.ImagePullSecrets {
		needs.pullSecrets = append(needs.pullSecrets, secret.Name)
	}
	for _, volume := range pod.Volumes {
		isPlanned := func(c apply.Change) bool { return c.Ref == p.state.ref("Secret", volume.Secret.SecretName) }
		if volume.Secret != nil && !slices.ContainsFunc(p.Changes, isPlanned) {
			needs.volumes = append(needs.volumes, volume)
		}
	}
	return needs
}

// key returns a string for comparing needs. Two pods with the same needs have the same key.
func (n startNeeds) key() string {
	var secrets []string
	for _, volume := range n.volumes {
		secrets = append(secrets, volume.Secret.SecretName)
	}
	return fmt.Sprint(n.images, n.pullSecrets, secrets)
}

func (s *liveState) nodesWithReadyPods(ctx context.Context, name string) (nodes []string, err error) {
	enough := errors.New("enough nodes were found")
	options := metav1.ListOptions{LabelSelector: labels.FormatLabels(component.Selector(name)), Limit: 5 * maxCheckedNodes}
	err = kube.EachListed(ctx, s.Client.Typed.CoreV1().Pods(s.Namespace).List, options, func(pod *corev1.Pod) error {
		if kube.PodReady(pod) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		if len(nodes) == maxCheckedNodes {
			return enough
		}
		return nil
	})
	if errors.Is(err, enough) {
		return nodes, nil
	}
	return nodes, err
}
