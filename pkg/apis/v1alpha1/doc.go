// Package v1alpha1 holds the two resources of an OS rollout: an OSUpgrade says
// what is wanted, and an OSUpgradeProgress is one node's part in it.
//
// Both are cluster-scoped, because whoever can make one is root on the nodes.
//
// +kubebuilder:object:generate=true
// +groupName=monok8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group of both resources.
const Group = "monok8s.io"

// The resources' plural names.
const (
	UpgradeResource  = "osupgrades"
	ProgressResource = "osupgradeprogresses"
)

const (
	// UpgradeLabel names the OSUpgrade that made an OSUpgradeProgress.
	UpgradeLabel = Group + "/upgrade"
	// UpgradeUIDLabel is that OSUpgrade's UID. An object written by hand has neither label.
	UpgradeUIDLabel = Group + "/upgrade-uid"
	// CordonAnnotation names the OSUpgrade that cordoned a Node.
	CordonAnnotation = Group + "/cordoned-by"
	// Finalizer keeps an object until its nodes are safe to leave.
	Finalizer = Group + "/rollout"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// AddToScheme registers both resources.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &OSUpgrade{}, &OSUpgradeList{}, &OSUpgradeProgress{}, &OSUpgradeProgressList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
