package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// previewDrains adds the pods that would stay on the nodes to a preview, and a warning for each disruption budget that would block a drain
// now. That is no error, because the budget may allow more by the time of the drain.
func (c Client) previewDrains(ctx context.Context, preview *Preview, nodes []string, options v1alpha1.Drain) {
	var budgets policyv1.PodDisruptionBudgetList
	drained := make([]kube.DrainedPods, len(nodes))
	err := kube.Together(
		func() error { return c.API.List(ctx, &budgets) },
		func() error {
			return kube.Each(nodes, func(i int, node string) (err error) {
				drained[i], err = c.API.PodsToDrain(ctx, node, options)
				return err
			})
		},
	)
	for i, pods := range drained {
		for _, pod := range pods.Staying {
			preview.Staying = append(preview.Staying, pod.Namespace+"/"+pod.Name)
		}
		for _, pod := range slices.DeleteFunc(slices.Concat(pods.Leaving, pods.Staying), managedByOperator) {
			if j := slices.IndexFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool { return forbids(&b, &pod) }); j >= 0 {
				preview.Warnings = append(preview.Warnings, fmt.Sprintf("node %s cannot be drained yet: the disruption budget %s does not allow the eviction of pod %s/%s",
					nodes[i], budgets.Items[j].Name, pod.Namespace, pod.Name))
			}
		}
	}
	if err != nil {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("cannot finish checking for pods that would block a drain: %v", err))
	}
}

func forbids(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	if budget.Namespace != pod.Namespace || budget.Status.DisruptionsAllowed > 0 || !kube.PodReady(pod) {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}

// managedByOperator reports whether a pod's owner is a custom resource. A Kubernetes operator, such as Longhorn, may set such a pod's
// disruption budget to allow no evictions until the node is cordoned. Before the cordon, the budget therefore does not show whether the
// drain would be blocked.
func managedByOperator(pod corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(&pod)
	return owner != nil && !slices.Contains([]string{"v1", "apps/v1", "batch/v1"}, owner.APIVersion)
}

// DescribeStaying names the pods that stay on their nodes through a reboot.
func (p *Preview) DescribeStaying() string {
	return strings.Join(p.Staying, ", ") + " (not evicted, because each has an emptyDir or no controller; see --delete-emptydir-data and --drain-force)"
}
