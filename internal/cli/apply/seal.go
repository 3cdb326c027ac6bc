package apply

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// CRDs would make up much of the bytes of a plan, so only their metadata is read. An install leaves a seal there, which shows that the spec
// is the desired one. Every change to a spec raises the object's generation, and so breaks the seal, whoever makes the change.

const sealAnnotation = "monok8s.io/spec-checksum"

// sealOf returns the seal that a live CRD has while its spec is that of the other object.
func sealOf(live, withSpec Object) string {
	encoded, _ := json.Marshal([]any{live.GetUID(), live.GetGeneration(), withSpec.Object["spec"]}) // the spec was decoded from JSON
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

func isSealed(live, withSpec Object) bool {
	return live.GetAnnotations()[sealAnnotation] == sealOf(live, withSpec)
}

// get reads an object, or only the metadata of a CRD.
func (a Applier) get(ctx context.Context, ref kube.Ref) (Object, error) {
	o := ref.Object()
	if ref.Kind != kube.CRD {
		return o, a.Client.Get(ctx, client.ObjectKeyFromObject(o), o)
	}
	partial := metadataOf(ref)
	err := a.Client.Get(ctx, client.ObjectKeyFromObject(o), partial)
	if err == nil {
		o.Object["metadata"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&partial.ObjectMeta)
	}
	return o, err
}

func metadataOf(ref kube.Ref) *metav1.PartialObjectMetadata {
	partial := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}
	partial.SetGroupVersionKind(ref.GroupVersionKind())
	return partial
}

// Whole adds the spec to a CRD that Read has returned, and returns any other object as it is.
func (a Applier) Whole(ctx context.Context, desired, live Object) (Object, error) {
	if live == nil || live.GetKind() != kube.CRD {
		return live, nil
	}
	whole, stored := live.DeepCopy(), asStored(desired)
	if isSealed(live, stored) {
		whole.Object["spec"] = stored.Object["spec"]
		return whole, nil
	}
	return whole, a.Client.Get(ctx, client.ObjectKeyFromObject(whole), whole)
}

// asStored returns an object with the default that the API server sets on every CRD.
func asStored(desired Object) Object {
	stored := desired.DeepCopy()
	if stored.GetKind() == kube.CRD {
		// If this fails, the CRD only seems to differ, and the API server is asked.
		_ = unstructured.SetNestedField(stored.Object, "None", "spec", "conversion", "strategy")
	}
	return stored
}

// seal ignores a failure, because a CRD without a seal only takes more bytes to compare.
func (a Applier) seal(ctx context.Context, live Object) {
	if live.GetKind() == kube.CRD && !isSealed(live, live) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, sealAnnotation, sealOf(live, live))
		_ = a.Client.Patch(ctx, metadataOf(kube.RefOf(live)), client.RawPatch(types.MergePatchType, patch))
	}
}
