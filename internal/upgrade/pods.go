package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// evictionRetry spaces the attempts on a pod whose eviction is refused.
const evictionRetry = 2 * time.Second

type refusal struct {
	reason string
	at     time.Time
}

// kubectlFlags turns the advice in kubectl's messages into ours.
var kubectlFlags = strings.NewReplacer(
	"use --force to override", "set drain.force to evict them",
	"use --delete-emptydir-data to override", "set drain.deleteEmptyDirData to evict them",
	"cannot delete ", "",
)

// inspect lists each node's pods, and sorts them as kubectl drain would.
func (r *Reconciler) inspect(ctx context.Context, nodes []string, options v1alpha1.Drain) (map[string]rollout.Workload, error) {
	helper := drain.Helper{
		Ctx: ctx, Client: r.client.Typed, IgnoreAllDaemonSets: true,
		Force: options.Force, DeleteEmptyDirData: options.DeleteEmptyDirData,
		PodSelector: component.ManagedByLabel + "!=" + component.FieldManager,
	}
	found := make([]rollout.Workload, len(nodes))
	if err := kube.Each(nodes, func(i int, node string) error {
		list, errs := helper.GetPodsForDeletion(node)
		if list == nil {
			return fmt.Errorf("listing the pods on %s: %w", node, errors.Join(errs...))
		}
		obstacles := make([]string, len(errs))
		for j, err := range errs {
			obstacles[j] = kubectlFlags.Replace(err.Error())
		}
		found[i].Obstacle = strings.Join(slices.Sorted(slices.Values(obstacles)), "; ")
		for _, pod := range list.Pods() {
			// A reboot costs a finished pod nothing. But an evicted one finishes before its volumes are released.
			finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
			if !finished || pod.DeletionTimestamp != nil {
				found[i].Pods = append(found[i].Pods, r.describe(&pod))
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	workloads := map[string]rollout.Workload{}
	for i, node := range nodes {
		workloads[node] = found[i]
	}
	return workloads, nil
}

func (r *Reconciler) describe(pod *corev1.Pod) rollout.Pod {
	p := rollout.Pod{NamespacedName: client.ObjectKeyFromObject(pod), UID: pod.UID, Terminating: pod.DeletionTimestamp != nil}
	p.IgnoresCordon = namesItsNode(pod) || slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && t.Value == "" && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
	if refused, ok := r.refusals.Load(pod.UID); ok && !p.Terminating {
		p.Refusal = refused.(refusal).reason
	}
	return p
}

// namesItsNode reports whether a pod was made with its node's name. A scheduler's binding leaves no such trace.
func namesItsNode(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:nodeName"`)
	})
}

// evict asks once. A refusal is remembered for the node's status, and is no error of the pass.
func (r *Reconciler) evict(ctx context.Context, pod rollout.Pod) error {
	if refused, ok := r.refusals.Load(pod.UID); ok && time.Since(refused.(refusal).at) < evictionRetry {
		return nil
	}
	err := r.client.Typed.CoreV1().RESTClient().Post().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}).
		MaxRetries(0). // a budget's refusal can carry Retry-After, and no pass waits
		Do(ctx).Error()
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil || kube.Stale(err):
		return nil
	case !answered || apierrors.IsUnauthorized(err):
		return fmt.Errorf("evicting pod %s: %w", pod.NamespacedName, err)
	}
	reason := status.ErrStatus.Message
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		reason = cause.Message // which names the budget
	}
	r.refusals.Store(pod.UID, refusal{reason, time.Now()})
	return nil
}
