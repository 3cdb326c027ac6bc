package apply

import (
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"

	crdconfigurations "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration"
	crdscheme "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// These type converters hold the merge rules of the built-in kinds and of CRDs. They are built on first use, because the rules are slow
// to parse and few commands need them.
var (
	builtinTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })
	crdTypes     = sync.OnceValue(func() managedfields.TypeConverter { return crdconfigurations.NewTypeConverter(crdscheme.Scheme) })
)

// PrepareToCompare begins to build the merge rules, which then takes place during the caller's first round trip.
func PrepareToCompare() { go builtinTypes() }

// applyLocally returns the result of applying desired to a copy of live. It runs the API server's apply code in this process, and sends no
// request.
func (a Applier) applyLocally(desired, live Object, force bool) (Object, error) {
	kind, types := desired.GroupVersionKind(), builtinTypes
	if kind.Kind == kube.CRD {
		types = crdTypes
	}
	manager, err := managedfields.NewDefaultFieldManager(types(), noopScheme{}, noopScheme{}, noopScheme{}, kind, kind.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	live = live.DeepCopy()
	// Drop the status, so that the apply does not fail on fields that the compiled-in merge rules do not know. A newer API server may send
	// such fields, and the status is where they are most likely to appear.
	delete(live.Object, "status")
	result, err := manager.Apply(live, desired.DeepCopy(), a.Manager, force)
	if err != nil {
		return nil, err
	}
	return result.(Object), nil
}

// noopScheme is a scheme for a kind that has one version and no default values. It does no conversion and sets no defaults.
type noopScheme struct{}

func (noopScheme) Default(runtime.Object) {}

func (noopScheme) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(kind)
	return o, nil
}

func (noopScheme) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (noopScheme) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (noopScheme) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
