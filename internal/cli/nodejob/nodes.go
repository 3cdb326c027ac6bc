package nodejob

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// SelectNodes returns the nodes that match the selector. If names is not empty, it returns only the named nodes, and fails if any of them
// does not exist or does not match the selector. It also fails if no node is selected.
func SelectNodes(ctx context.Context, c *kube.Client, names []string, selector labels.Selector) ([]corev1.Node, error) {
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes, client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == name }) {
			return nil, fmt.Errorf("there is no node %q, or it does not match --selector: see kubectl get nodes", name)
		}
	}
	selected := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return len(names) > 0 && !slices.Contains(names, node.Name) })
	if len(selected) == 0 {
		return nil, errors.New("no node is selected: see kubectl get nodes")
	}
	return selected, nil
}

// LabelAsManaged adds the managed-node label, which lets the agent run on the node.
func LabelAsManaged(ctx context.Context, c *kube.Client, node string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, component.ManagedNodeLabel)
	return c.Patch(ctx, kube.Ref{Kind: "Node", Name: node}.Object(), client.RawPatch(types.MergePatchType, patch))
}
