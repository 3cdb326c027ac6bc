// Package v1alpha1 holds the resources of an OS rollout. An OSUpgrade describes the desired rollout, an OSUpgradeProgress tracks one node's
// part in a rollout, and an OSNode reports what a node runs. An OSUpgradePolicy creates OSUpgrades.
//
// Permission to create any of these resources, except an OSNode, amounts to root access on the nodes. All the resources are therefore
// cluster-scoped, so that a role in one namespace cannot grant that permission.
//
// +kubebuilder:object:generate=true
// +groupName=monok8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group of the resources.
const Group = "monok8s.io"

// The resources' plural names.
const (
	UpgradeResource  = "osupgrades"
	ProgressResource = "osupgradeprogresses"
	NodeResource     = "osnodes"
	PolicyResource   = "osupgradepolicies"
)

const (
	// UpgradeLabel holds the name of the OSUpgrade that created an OSUpgradeProgress.
	UpgradeLabel = Group + "/upgrade"
	// UpgradeUIDLabel holds the UID of the OSUpgrade that created an OSUpgradeProgress. An OSUpgradeProgress that was written by hand has
	// neither this label nor UpgradeLabel.
	UpgradeUIDLabel = Group + "/upgrade-uid"
	// PolicyLabel holds the name of the OSUpgradePolicy that created an OSUpgrade.
	PolicyLabel = Group + "/policy"
	// EndedByPolicyAnnotation says why a policy aborted an OSUpgrade. The annotation is absent if a person aborted the upgrade.
	EndedByPolicyAnnotation = Group + "/ended-by-policy"
	// FromPolicyAnnotation records, as JSON, what an OSUpgrade last took from its policy, so that a person's own edits can be told apart.
	FromPolicyAnnotation = Group + "/from-policy"
	// EndedAsWithdrawn is the value of EndedByPolicyAnnotation that also sends the upgrade's nodes back from their trials.
	EndedAsWithdrawn = "Withdrawn"
	// CheckAnnotation makes the controller check a policy's catalog at once whenever its value changes.
	CheckAnnotation = Group + "/check"
	// CordonAnnotation is set on a Node that the controller has cordoned. It holds the name of the OSUpgrade that needed the cordon.
	CordonAnnotation = Group + "/cordoned-by"
	// RanAsAnnotation holds the UID that an OSUpgrade had when the controller started it or refused to start it. If an upgrade's UID
	// differs from the annotation, the upgrade is a copy, such as one restored from a backup. The controller does not run such a copy.
	RanAsAnnotation = Group + "/ran-as"
	// ResultAnnotation holds the phase in which the upgrade ended, since a backup may drop the status.
	ResultAnnotation = Group + "/result"
	// Finalizer delays the deletion of an OSUpgrade or an OSUpgradeProgress until the affected nodes are in a safe state.
	Finalizer = Group + "/rollout"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// AddToScheme registers the resources.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &OSUpgrade{}, &OSUpgradeList{}, &OSUpgradeProgress{}, &OSUpgradeProgressList{}, &OSNode{}, &OSNodeList{})
	scheme.AddKnownTypes(GroupVersion, &OSUpgradePolicy{}, &OSUpgradePolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
