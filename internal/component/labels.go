package component

// These are the keys of the labels that this program puts on every object that it renders (generates for an install).
const (
	NameLabel      = "app.kubernetes.io/name"
	ComponentLabel = "app.kubernetes.io/component"
	PartOfLabel    = "app.kubernetes.io/part-of"
	ManagedByLabel = "app.kubernetes.io/managed-by"
)

// ManagedNodeLabel is "true" on the nodes that may be upgraded.
const ManagedNodeLabel = "monok8s.io/node-control"

// PodSecurityLabel holds the Pod Security level that a namespace enforces.
const PodSecurityLabel = "pod-security.kubernetes.io/enforce"

// Selector returns the labels that select a component's pods. Workload selectors are immutable, so
// these labels must never change.
func Selector(component string) map[string]string {
	return map[string]string{NameLabel: Name(component), ComponentLabel: component}
}

// Labels returns the labels of a component's objects.
func Labels(component string) map[string]string {
	labels := Selector(component)
	labels[PartOfLabel] = Product
	labels[ManagedByLabel] = FieldManager
	return labels
}

// Ours reports whether an object with these labels was rendered by this program.
func Ours(labels map[string]string) bool {
	return labels[PartOfLabel] == Product && labels[ManagedByLabel] == FieldManager
}

// OurCRD reports whether a CustomResourceDefinition with these labels was rendered by this program. Unlike Ours, it ignores the managed-by
// label, because a tool such as Helm overwrites that label when it installs our CRDs.
func OurCRD(labels map[string]string) bool {
	return labels[PartOfLabel] == Product && labels[NameLabel] == Name(Controller)
}

// ManagedNode reports whether a node with these labels may be upgraded.
func ManagedNode(labels map[string]string) bool {
	return labels[ManagedNodeLabel] == "true"
}
