package reconciler

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// attachedVolumes returns the PersistentVolumes that are attached to each of the nodes. It reads
// VolumeAttachments, because a volume disappears from the Node's status before the volume is detached.
func attachedVolumes(ctx context.Context, c *kube.Client, nodes []string) (map[string][]string, error) {
	attached := map[string][]string{}
	if err := kube.EachListed(ctx, c.Typed.StorageV1().VolumeAttachments().List, metav1.ListOptions{Limit: 250}, func(a *storagev1.VolumeAttachment) error {
		node, volume := a.Spec.NodeName, a.Spec.Source.PersistentVolumeName
		if a.Status.Attached && volume != nil && slices.Contains(nodes, node) {
			attached[node] = append(attached[node], *volume)
		}
		return nil
	}); err != nil {
		return nil, fmt.Errorf("listing volume attachments: %w", err)
	}
	return attached, nil
}

// unusedVolumes returns a description of each given volume that no pod on the node still uses. Kubernetes is going to detach these volumes
// from the node, so a drain can wait for that to happen.
func unusedVolumes(ctx context.Context, c *kube.Client, node string, volumes []string) (unused []string, err error) {
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("listing the pods on %s: %w", node, err)
	}
	used := map[types.NamespacedName]bool{}
	for _, pod := range slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return kube.PodStopped(&pod) }) {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim != nil {
				used[types.NamespacedName{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}] = true
			} else if volume.Ephemeral != nil {
				used[types.NamespacedName{Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(&pod, &volume)}] = true
			}
		}
	}
	for _, name := range slices.Sorted(slices.Values(volumes)) {
		volume, err := c.Typed.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if err != nil || volume.Spec.ClaimRef == nil {
			unused = append(unused, name)
		} else if claim := (types.NamespacedName{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name}); !used[claim] {
			unused = append(unused, fmt.Sprintf("%s (claim %s)", name, claim))
		}
	}
	return unused, nil
}
