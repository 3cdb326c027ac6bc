package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// previewPods adds to a preview what the drains and the gate would make of the nodes' pods now.
func (c Client) previewPods(ctx context.Context, in inventory, preview *Preview, nodes []string, options v1alpha1.RolloutOptions) {
	drains := len(in.Nodes) > 1 && !options.Drain.Skip
	if !drains && options.Gate.Skip {
		return
	}
	var budgets policyv1.PodDisruptionBudgetList
	var budgetsErr error
	pods := make([][]corev1.Pod, len(nodes))
	if err := kube.Together(
		func() error {
			if drains {
				budgetsErr = c.API.List(ctx, &budgets)
			}
			return nil
		},
		func() error {
			return kube.Each(nodes, func(i int, node string) (err error) {
				pods[i], err = c.API.OthersPods(ctx, node)
				return err
			})
		},
	); err != nil {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("cannot determine which workloads the gate will watch, or which pods would block a drain: %v", err))
		return
	}
	if !options.Gate.Skip {
		own := slices.DeleteFunc(slices.Clone(in.ownPods), func(pod corev1.Pod) bool {
			return !slices.Contains(nodes, pod.Spec.NodeName) || !component.Ours(pod.Labels)
		})
		preview.Coverage = coverageOf(slices.Concat(append(pods, own)...))
	}
	for i := 0; drains && i < len(nodes); i++ {
		drained, err := kube.SortForDrain(pods[i], options.Drain)
		budgetsErr = cmp.Or(budgetsErr, err)
		preview.addDrain(nodes[i], drained, budgets.Items)
	}
	if budgetsErr != nil {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("cannot finish checking for pods that would block a drain: %v", budgetsErr))
	}
}

func coverageOf(pods []corev1.Pod) *gate.Coverage {
	var watched []gate.Pod
	for i := range pods {
		if pod, counts := gate.Trim(&pods[i]); counts {
			watched = append(watched, pod)
		}
	}
	return new(gate.CoverageOf(watched, time.Now()))
}

// addDrain adds the pods that would stay on a node, and a warning for each disruption budget that would block its drain now. That is no
// error, because the budget may allow more by the time of the drain.
func (p *Preview) addDrain(node string, pods kube.DrainedPods, budgets []policyv1.PodDisruptionBudget) {
	for _, pod := range pods.Staying {
		p.Staying = append(p.Staying, pod.Namespace+"/"+pod.Name)
	}
	for _, pod := range slices.DeleteFunc(slices.Concat(pods.Leaving, pods.Staying), managedByOperator) {
		if j := slices.IndexFunc(budgets, func(b policyv1.PodDisruptionBudget) bool { return forbids(&b, &pod) }); j >= 0 {
			p.Warnings = append(p.Warnings, fmt.Sprintf("node %s cannot be drained yet: the disruption budget %s does not allow the eviction of pod %s/%s",
				node, budgets[j].Name, pod.Namespace, pod.Name))
		}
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
