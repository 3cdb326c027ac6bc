package kube

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// CRD is the kind of a CustomResourceDefinition.
const CRD = "CustomResourceDefinition"

const (
	admission = "admissionregistration.k8s.io/v1"
	rbac      = "rbac.authorization.k8s.io/v1"
)

var kinds = map[string]struct {
	apiVersion string
	namespaced bool
}{
	"Namespace": {"v1", false}, "Node": {"v1", false},
	"ConfigMap": {"v1", true}, "Secret": {"v1", true}, "ServiceAccount": {"v1", true}, "Service": {"v1", true},
	"ResourceQuota": {"v1", true}, "Pod": {"v1", true}, "Event": {"v1", true},
	"Deployment": {"apps/v1", true}, "DaemonSet": {"apps/v1", true}, "ReplicaSet": {"apps/v1", true}, "StatefulSet": {"apps/v1", true},
	"Job": {"batch/v1", true}, "CronJob": {"batch/v1", true},
	"Lease":               {"coordination.k8s.io/v1", true},
	"PodDisruptionBudget": {"policy/v1", true},
	"Role":                {rbac, true}, "RoleBinding": {rbac, true},
	"ClusterRole": {rbac, false}, "ClusterRoleBinding": {rbac, false},
	"ValidatingAdmissionPolicy": {admission, false}, "ValidatingAdmissionPolicyBinding": {admission, false},
	CRD:                 {"apiextensions.k8s.io/v1", false},
	"OSUpgrade":         {v1alpha1.GroupVersion.String(), false},
	"OSNode":            {v1alpha1.GroupVersion.String(), false},
	"OSUpgradePolicy":   {v1alpha1.GroupVersion.String(), false},
	"OSUpgradeProgress": {v1alpha1.GroupVersion.String(), false},
}

func newMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	for name, kind := range kinds {
		scope := meta.RESTScopeRoot
		if kind.namespaced {
			scope = meta.RESTScopeNamespace
		}
		mapper.Add(schema.FromAPIVersionAndKind(kind.apiVersion, name), scope)
	}
	return mapper
}

// Ref identifies an object of a known kind.
type Ref struct{ Kind, Namespace, Name string }

// NewRef returns a Ref, and reports whether the kind is known. It drops the namespace if the kind is cluster-scoped.
func NewRef(kind, namespace, name string) (Ref, bool) {
	k, known := kinds[kind]
	if !k.namespaced {
		namespace = ""
	}
	return Ref{kind, namespace, name}, known
}

// RefOf returns the Ref of an object whose kind field is set.
func RefOf(o client.Object) Ref {
	return Ref{o.GetObjectKind().GroupVersionKind().Kind, o.GetNamespace(), o.GetName()}
}

// CRDs returns the Refs of this program's CustomResourceDefinitions.
func CRDs() []Ref {
	return []Ref{
		{Kind: CRD, Name: v1alpha1.UpgradeResource + "." + v1alpha1.Group},
		{Kind: CRD, Name: v1alpha1.ProgressResource + "." + v1alpha1.Group},
		{Kind: CRD, Name: v1alpha1.NodeResource + "." + v1alpha1.Group},
		{Kind: CRD, Name: v1alpha1.PolicyResource + "." + v1alpha1.Group},
	}
}

// String returns the reference in the KIND/NAME form that kubectl accepts, such as deployment/web.
func (r Ref) String() string { return strings.ToLower(r.Kind) + "/" + r.Name }

// GroupVersionKind returns the object's API group, version and kind.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(kinds[r.Kind].apiVersion, r.Kind)
}

// Object returns an object in which only the API version, the kind, the namespace and the name are set.
func (r Ref) Object() *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(r.GroupVersionKind())
	o.SetNamespace(r.Namespace)
	o.SetName(r.Name)
	return o
}
