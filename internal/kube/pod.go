package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// PodReady reports whether a pod is ready and not being deleted.
func PodReady(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}

// kubectlFlags rewrites the messages of kubectl's drain library, so that they mention this program's flags and API fields instead of
// kubectl's flags.
var kubectlFlags = strings.NewReplacer(
	"use --force to override", "to evict them, set drain.force or pass --drain-force",
	"use --delete-emptydir-data to override", "to evict them, set drain.deleteEmptyDirData or pass --delete-emptydir-data",
	"cannot delete ", "",
)

// PodsToDrain returns the pods that a drain must wait for. It selects them as kubectl drain would, but leaves out this program's own pods,
// and stopped pods that no longer hold volumes. The return value obstacle, if not empty, explains why the drain cannot proceed: either
// options.PodSelector is invalid, or the options forbid evicting some of the node's pods.
func (c *Client) PodsToDrain(ctx context.Context, node string, options v1alpha1.Drain) (pods []corev1.Pod, obstacle string, err error) {
	helper := drain.Helper{
		Ctx: ctx, Client: c.Typed, IgnoreAllDaemonSets: true,
		Force: options.Force, DeleteEmptyDirData: options.DeleteEmptyDirData,
		PodSelector: component.ManagedByLabel + "!=" + component.FieldManager,
	}
	if options.PodSelector != nil {
		selector, err := metav1.LabelSelectorAsSelector(options.PodSelector)
		if err != nil {
			return nil, "invalid spec.drain.podSelector: " + err.Error(), nil
		}
		helper.PodSelector = strings.TrimSuffix(helper.PodSelector+","+selector.String(), ",")
	}
	list, errs := helper.GetPodsForDeletion(node)
	if list == nil {
		return nil, "", fmt.Errorf("cannot list the pods on %s: %w", node, errors.Join(errs...))
	}
	obstacles := make([]string, len(errs))
	for i, err := range errs {
		obstacles[i] = kubectlFlags.Replace(err.Error())
	}
	// A reboot does not harm a pod that has stopped, so the drain normally does not wait for such a pod. But an evicted pod stops before
	// its volumes are released, and the drain must wait for that release. The kubelet signals the release by setting the pod's deletion
	// grace period to 0. The drain does not wait for the Pod object to disappear, because a finalizer may keep the object.
	return slices.DeleteFunc(list.Pods(), func(pod corev1.Pod) bool {
		return PodStopped(&pod) && (pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0)
	}), strings.Join(slices.Sorted(slices.Values(obstacles)), "; "), nil
}

// PodStopped reports whether a pod is in a terminal phase.
func PodStopped(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
