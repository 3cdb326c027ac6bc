package ready

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// The functions in this file only help to explain why a workload is stuck, so they do not return errors. A user who lacks permission to
// list nodes gets a less detailed explanation.

// maxNodes bounds how many nodes are read to explain one workload.
const maxNodes = 10

// tolerationAdvice returns a sentence that suggests a --toleration flag for a taint that keeps the pod off a node, or "" if it finds no
// such taint. It reads the taints from the nodes, because the scheduler's message does not always name them.
func tolerationAdvice(ctx context.Context, c *kube.Client, pod *corev1.Pod) string {
	var nodes corev1.NodeList
	_ = c.List(ctx, &nodes, client.MatchingLabels(pod.Spec.NodeSelector), client.Limit(maxNodes))
	for _, node := range nodes.Items {
		for _, taint := range node.Spec.Taints {
			// Taints under node.kubernetes.io/ are skipped, because they mark a problem with the node and are removed when the problem
			// ends.
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/") &&
				!schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, false) {
				return fmt.Sprintf(" To run the pod on %s, pass --toleration %s", node.Name, taint.ToString())
			}
		}
	}
	return ""
}

// allDown reports whether all the named nodes are NotReady. It returns false if names is empty or has more than maxNodes entries, or if a
// node is missing or cannot be read.
func allDown(ctx context.Context, c *kube.Client, names []string) bool {
	return len(names) > 0 && len(names) <= maxNodes && !slices.ContainsFunc(names, func(name string) bool {
		var nodes corev1.NodeList
		return c.List(ctx, &nodes, client.MatchingFields{metav1.ObjectNameField: name}) != nil || len(nodes.Items) == 0 || component.NodeReady(&nodes.Items[0])
	})
}
