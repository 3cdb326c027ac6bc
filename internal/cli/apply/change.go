// Package apply previews and carries out server-side applies. It returns data and prints nothing. It does not know what the objects are
// used for.
package apply

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Object is a Kubernetes object of any kind.
type Object = *unstructured.Unstructured

// Action is what a Change does.
type Action int

// These are the possible actions of a Change.
const (
	Unchanged Action = iota
	Create
	Update
	Delete
	// TakeOver transfers the ownership of fields from kubectl's field managers to Applier.Manager. It changes no field's value.
	TakeOver
)

// Change is what will happen to one object.
type Change struct {
	kube.Ref

	Action Action
	// Live is the object in the cluster, and is nil for a Create. Desired is the object to apply, and is nil for a Delete.
	Live, Desired Object
	// Result is the object as it will be after the change, if that is known.
	Result Object
	// Conflicts lists the fields that another field manager owns and that the change would overwrite. Result shows those fields as
	// overwritten, because it assumes a forced apply.
	Conflicts []Conflict
	// Exclusive makes an Update or a TakeOver fail if the object has changed since it was read.
	Exclusive bool

	// owners holds the object's managed fields as they will be once our field manager has taken over kubectl's fields. It is nil if there
	// is nothing to take over.
	owners []metav1.ManagedFieldsEntry
	// replace is set if an apply alone would produce an invalid object, so the whole spec must be replaced first. See previewReplace.
	replace bool
	// dryRunFailed is set when the server's dry-run of the change did not succeed.
	dryRunFailed bool
	// isOurs is set if the object may be written, which is so for the result of Preview and not for that of Compare.
	isOurs bool
}

// Conflict is a field that another field manager has set to a value other than the desired value.
type Conflict struct{ Field, Manager string }

func (c Conflict) String() string { return fmt.Sprintf("%s was set by %s", c.Field, c.Manager) }

// Removal returns the change that deletes an object.
func Removal(live Object) Change { return Change{Ref: kube.RefOf(live), Action: Delete, Live: live} }

// Differs reports whether the change creates, updates or deletes the object. A TakeOver does not count, because it changes only field
// ownership.
func (c *Change) Differs() bool { return c.Action != Unchanged && c.Action != TakeOver }

// Clean returns a copy of o without its status, and without the metadata that Kubernetes and kubectl maintain for their own use, such as
// the resource version. It returns nil if o is nil.
func Clean(o Object) map[string]any {
	if o == nil {
		return nil
	}
	o = o.DeepCopy()
	delete(o.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	annotations := o.GetAnnotations()
	delete(annotations, sealAnnotation)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(annotations, "deployment.kubernetes.io/revision")
	delete(annotations, "deprecated.daemonset.template.generation")
	if len(annotations) == 0 {
		annotations = nil
	}
	o.SetAnnotations(annotations)
	return o.Object
}
