package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// DrainedPods are the pods of one node that a drain is concerned with.
type DrainedPods struct {
	// Leaving are evicted. Staying would lose data or would not be replaced, so they stay through the reboot.
	Leaving, Staying []corev1.Pod
}

// OthersPods lists the pods of a node that are not this program's own.
func (c *Client) OthersPods(ctx context.Context, node string) ([]corev1.Pod, error) {
	list, err := c.Typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		LabelSelector: component.ManagedByLabel + "!=" + component.FieldManager,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods on %s: %w", node, err)
	}
	return list.Items, nil
}

// PodsToDrain lists and sorts the pods of a node.
func (c *Client) PodsToDrain(ctx context.Context, node string, options v1alpha1.Drain) (DrainedPods, error) {
	all, err := c.OthersPods(ctx, node)
	if err != nil {
		return DrainedPods{}, err
	}
	return SortForDrain(all, options)
}

// SortForDrain leaves out the pods of DaemonSets, static pods, and stopped pods that no longer hold volumes.
func SortForDrain(all []corev1.Pod, options v1alpha1.Drain) (pods DrainedPods, err error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(options.PodSelector, &metav1.LabelSelector{}))
	if err != nil {
		return pods, fmt.Errorf("invalid spec.drain.podSelector: %w", err)
	}
	for _, pod := range all {
		switch {
		case !selector.Matches(labels.Set(pod.Labels)), belongsToNode(&pod), hasReleasedVolumes(&pod):
		case pod.DeletionTimestamp == nil && drainWouldDamage(&pod, options):
			pods.Staying = append(pods.Staying, pod)
		default:
			pods.Leaving = append(pods.Leaving, pod)
		}
	}
	return pods, nil
}

func belongsToNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || (owner != nil && owner.Kind == "DaemonSet")
}

// An evicted pod stops before its volumes are released. The kubelet signals the release by setting the pod's deletion grace period to 0. The
// drain does not wait for the Pod object to disappear, because a finalizer may keep the object.
func hasReleasedVolumes(pod *corev1.Pod) bool {
	return PodStopped(pod) && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
}

func drainWouldDamage(pod *corev1.Pod, options v1alpha1.Drain) bool {
	hasEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	isBare := metav1.GetControllerOfNoCopy(pod) == nil
	return (hasEmptyDir && !options.DeleteEmptyDirData) || (isBare && !options.Force)
}
