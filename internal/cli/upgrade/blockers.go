package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// drainBlockers returns a warning for each obstacle that would block a drain of the nodes now. It adds another warning if the check could
// not be completed. The obstacles are not errors, because the pods that cause them may be gone by the time of the drain.
func (c Client) drainBlockers(ctx context.Context, nodes []string, options v1alpha1.Drain) []string {
	budgets, budgetsErr := c.API.Typed.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	blockers, errs := make([][]string, len(nodes)), make([]error, len(nodes))
	_ = kube.Each(nodes, func(i int, node string) error {
		pods, obstacle, err := c.API.PodsToDrain(ctx, node, options)
		errs[i] = err
		if obstacle != "" {
			blockers[i] = append(blockers[i], fmt.Sprintf("node %s cannot be drained yet: %s", node, obstacle))
		}
		for _, pod := range slices.DeleteFunc(pods, managedByOperator) {
			if j := slices.IndexFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool { return forbids(&b, &pod) }); j >= 0 {
				blockers[i] = append(blockers[i], fmt.Sprintf("node %s cannot be drained yet: the disruption budget %s does not allow the eviction of pod %s/%s",
					node, budgets.Items[j].Name, pod.Namespace, pod.Name))
			}
		}
		return nil
	})
	if err := cmp.Or(append(errs, budgetsErr)...); err != nil {
		blockers = append(blockers, []string{fmt.Sprintf("cannot finish checking for pods that would block a drain: %v", err)})
	}
	return slices.Concat(blockers...)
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
