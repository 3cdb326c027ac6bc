package component

import corev1 "k8s.io/api/core/v1"

// ReadyCondition returns a node's Ready condition if it is true, or else nil.
func ReadyCondition(node *corev1.Node) *corev1.NodeCondition {
	for i, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
			return &node.Status.Conditions[i]
		}
	}
	return nil
}

// NodeReady reports whether a node's Ready condition is true.
func NodeReady(node *corev1.Node) bool { return ReadyCondition(node) != nil }
