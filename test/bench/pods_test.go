//go:build bench

package bench

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// runPod creates a pod and marks it ready. The pod has no grace period, so an eviction deletes it immediately. If static is true, the pod
// is a mirror pod, which a drain does not evict.
func runPod(ctx context.Context, c *ControlPlane, node, app string, static bool) error {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, GenerateName: app + "-", Labels: map[string]string{"pod-template-hash": app},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app, UID: types.UID(app), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{{Name: "app", Image: "registry.example/team/" + app}}},
	}
	if static {
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: app}
	}
	if err := c.Create(ctx, pod); err != nil {
		return err
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	return c.Status().Update(ctx, pod)
}

// replacePods simulates the ReplicaSet controller until ctx ends. It replaces each deleted pod with a ready pod on a node named "spare".
func replacePods(ctx context.Context, c *ControlPlane) error {
	pods := c.Typed.CoreV1().Pods(metav1.NamespaceDefault)
	list, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	if err != nil {
		return err
	}
	for event := range watcher.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Deleted {
			if err := runPod(ctx, c, "spare", pod.OwnerReferences[0].Name, false); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
	return nil
}
