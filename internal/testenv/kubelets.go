package testenv

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// runTestPods simulates the kubelets that run the test pods, until ctx ends. A test pod is the pod that the controller starts on a node to
// check that the node can run new pods. Each pod succeeds, unless a.TestPodFails reports a problem for its node.
func (a *Agents) runTestPods(ctx context.Context) {
	changed := make(chan struct{}, 1)
	pods := kube.NewCache(a.Client, kube.CacheOptions[*corev1.Pod]{Kind: "Pod", FieldSelector: "status.phase=Pending,metadata.namespace=" + component.DefaultNamespace, Changed: changed})
	watching := make(chan error)
	go func() { watching <- pods.Run(ctx) }()
	defer func() { <-watching }()
	isTestPod := labels.SelectorFromSet(component.Selector(component.TestPod))
	for ctx.Err() == nil {
		var pending []*corev1.Pod
		for _, pod := range pods.Snapshot() {
			if isTestPod.Matches(labels.Set(pod.Labels)) && pod.Status.Phase == corev1.PodPending {
				pending = append(pending, pod.DeepCopy())
			}
		}
		// If a status update fails, the pod stays pending, and the next iteration tries again.
		_ = kube.Each(pending, func(_ int, pod *corev1.Pod) error {
			var problem string
			if a.TestPodFails != nil {
				problem = a.TestPodFails(pod.Spec.NodeName, a.boot(pod.Spec.NodeName))
			}
			if problem != "" && problem == pod.Status.Message {
				return nil
			}
			pod.Status.Message = problem
			if problem == "" {
				pod.Status.Phase = corev1.PodSucceeded
			}
			if problem == "" && a.HasDNS != nil && a.HasDNS(a.boot(pod.Spec.NodeName)) {
				ended := &corev1.ContainerStateTerminated{Message: component.NameWasResolved}
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: component.TestPod, State: corev1.ContainerState{Terminated: ended}}}
			}
			if a.Client.Status().Update(ctx, pod) == nil {
				pods.Observe(pod)
			}
			return nil
		})
		select {
		case <-changed:
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// renewLease renews a node's Lease, or creates the Lease if it is missing. It does nothing if a.DeadKubelet returns true for the node. Errors
// are ignored, because the next iteration of Run tries again.
func (a *Agents) renewLease(ctx context.Context, node string) {
	if a.DeadKubelet != nil && a.DeadKubelet(node) {
		return
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node}}
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
	if err := a.Client.Patch(ctx, lease, client.RawPatch(types.MergePatchType, patch)); apierrors.IsNotFound(err) {
		_ = a.Client.Create(ctx, lease)
	}
}
