package v1alpha1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OSUpgradePolicy states what a cluster's nodes should run. The controller creates OSUpgrades for the policy as needed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ospol,categories=monok8s
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Follows,type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Suspended,type=boolean,JSONPath=`.spec.suspend`
// +kubebuilder:printcolumn:name=Checked,type=date,JSONPath=`.status.lastCheckedAt`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 52",message="metadata.name may have at most 52 characters"
type OSUpgradePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the desired state. Every field may be edited.
	Spec OSUpgradePolicySpec `json:"spec"`
	// Status is the policy's current state.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status OSUpgradePolicyStatus `json:"status,omitzero"`
}

// OSUpgradePolicyList is a list of OSUpgradePolicies.
//
// +kubebuilder:object:root=true
type OSUpgradePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []OSUpgradePolicy `json:"items"`
}

// OSUpgradePolicySpec says which version the selected nodes should run, or that they should be rebooted when they need a reboot.
//
// +kubebuilder:validation:XValidation:rule="!has(self.action) || self.action != 'Rollback'",message="must be Upgrade or Reboot",fieldPath=".action"
// +kubebuilder:validation:XValidation:rule="has(self.version) == (!has(self.action) || self.action == 'Upgrade')",message="is required for an Upgrade, and for no other action",fieldPath=".version"
// +kubebuilder:validation:XValidation:rule="has(self.catalog) == (!has(self.action) || self.action == 'Upgrade')",message="is required for an Upgrade, and for no other action",fieldPath=".catalog"
type OSUpgradePolicySpec struct {
	// Action is Upgrade (the default) or Reboot. Reboot reboots each node that has /run/reboot-required.
	// +optional
	Action Action `json:"action,omitempty"`

	// Version is a channel of the catalog, such as "stable", or a fixed version.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9A-Za-z][0-9A-Za-z._+-]*$`
	// +optional
	Version string `json:"version,omitempty"`

	// Catalog is the source of the list of OS releases.
	// +kubebuilder:validation:XValidation:rule="!has(self.url) || self.url.startsWith('https://') || has(self.publicKey)",message="a catalog at a plain http address needs a publicKey (--catalog-key)"
	// +optional
	Catalog CatalogSource `json:"catalog,omitzero"`

	// NodeSelector selects the managed nodes that the policy applies to.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// Interval is how often the catalog is checked. For the action Reboot, it is the minimum time between two of the policy's rollouts.
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 1h"
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty"`

	// Delay is how long a channel must keep pointing to a new version before the policy adopts it.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration such as 48h"
	// +optional
	Delay *metav1.Duration `json:"delay,omitempty"`

	// Suspend keeps the policy from creating upgrades, and its upgrade from cordoning a node. A node that is already cordoned finishes.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Retries is a counter. Increase it to retry the images in status.rejected.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Retries int32 `json:"retries,omitempty"`

	// Template holds the options of the policy's upgrades. An edit also reaches the unfinished one, except where a person has changed it.
	// +optional
	Template RolloutOptions `json:"template,omitzero"`
}

// OSUpgradePolicyStatus is a policy's state, as the controller reports it.
type OSUpgradePolicyStatus struct {
	// Message says what the policy is doing or waiting for.
	// +optional
	Message string `json:"message,omitempty"`
	// Version is the version that the selected nodes should run now.
	// +optional
	Version string `json:"version,omitempty"`
	// Follows is the value of spec.version that status.version was chosen for.
	// +optional
	Follows string `json:"follows,omitempty"`
	// Image is a hash of the checksums of status.version's images, used to detect a rebuilt image.
	// +optional
	Image string `json:"image,omitempty"`
	// Pending is the version that the policy will adopt once spec.delay has passed.
	// +optional
	Pending *PendingVersion `json:"pending,omitempty"`
	// Behind lists the selected nodes that do not run status.version yet. For the action Reboot, it lists those that need a reboot.
	// +listType=atomic
	// +optional
	Behind []string `json:"behind,omitempty"`
	// Active is the policy's unfinished upgrade, if any.
	// +optional
	Active *Attempt `json:"active,omitempty"`
	// Rejected lists the images that failed, were aborted or were rolled back. The policy does not try them again until spec.retries is raised.
	// +listType=atomic
	// +optional
	Rejected []Attempt `json:"rejected,omitempty"`
	// Forgiven lists the upgrades whose failure, abort or rollback is ignored, because spec.retries was raised afterward.
	// +listType=atomic
	// +optional
	Forgiven []string `json:"forgiven,omitempty"`
	// ObservedRetries is the last value of spec.retries that the controller acted on.
	// +optional
	ObservedRetries int32 `json:"observedRetries,omitempty"`
	// BadInput is set while the policy or its catalog makes no sense. The policy's upgrade then cordons no node.
	// +optional
	BadInput bool `json:"badInput,omitempty"`
	// BlockedSince is when the policy last worked or waited for a known time, if it does neither now. It is Stalled once that has lasted for
	// the template's nodeTimeout.
	// +optional
	BlockedSince *metav1.Time `json:"blockedSince,omitempty"`
	// RecoveredAt is when the policy's last stall ended.
	// +optional
	RecoveredAt *metav1.Time `json:"recoveredAt,omitempty"`
	// SettledAfter is the number of the last reboot rollout after which no node asked for a reboot for a whole interval.
	// +optional
	SettledAfter int32 `json:"settledAfter,omitempty"`
	// LastCheckedAt is when the catalog was last read and found valid.
	// +optional
	LastCheckedAt *metav1.Time `json:"lastCheckedAt,omitempty"`
	// Serial is the highest catalog serial number seen. A catalog with a lower one is refused.
	// +optional
	Serial int64 `json:"serial,omitempty"`
	// SerialSource is a hash of spec.catalog's location and key. A new hash resets status.serial.
	// +optional
	SerialSource string `json:"serialSource,omitempty"`
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, Reconciling and Stalled.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// PendingVersion is the channel's new version, which the policy will adopt once spec.delay has passed.
type PendingVersion struct {
	// Version is the channel's new version.
	Version string `json:"version"`
	// Image is a hash that identifies one build of the version.
	Image string `json:"image"`
	// NamedFor is how long the channel has pointed to this version, as of the last catalog check.
	NamedFor metav1.Duration `json:"namedFor"`
	// BehindFor is how long the channel has pointed to any version that the policy has not adopted.
	// +optional
	BehindFor metav1.Duration `json:"behindFor,omitzero"`
}

// Attempt identifies an OSUpgrade and the image that it tried to install, or that it rolled back.
type Attempt struct {
	// Upgrade names the OSUpgrade, which may have been deleted.
	Upgrade string `json:"upgrade"`
	// CreatedAt is when the upgrade was created.
	CreatedAt metav1.Time `json:"createdAt"`
	// Version is the image's version. It is empty for a reboot.
	// +optional
	Version string `json:"version,omitempty"`
	// Image is a hash that identifies one build of the version. An empty value matches every image of the version.
	// +optional
	Image string `json:"image,omitempty"`
	// Checksum is the checksum of the rejected file. If it is set, it identifies the image under any version.
	// +optional
	Checksum string `json:"checksum,omitempty"`
	// Index is the checksum of that file's chunk index, if it has one.
	// +optional
	Index string `json:"index,omitempty"`
	// Outcome says why the image was rejected, if it was.
	// +optional
	Outcome string `json:"outcome,omitempty"`
}

// IntervalOrDefault returns spec.interval.
func (s *OSUpgradePolicySpec) IntervalOrDefault() time.Duration {
	return cmp.Or(s.Interval, &metav1.Duration{Duration: DefaultInterval}).Duration
}

// RetryWait returns how long the policy waits after a failure that followed the given number of retries. The wait doubles, because every
// try may cost a download or a reboot.
func (s *OSUpgradePolicySpec) RetryWait(retries int32) time.Duration {
	const maxDoublings = 5
	return s.IntervalOrDefault() << min(retries, maxDoublings)
}

// ReasonRepeating is the reason of a policy that is Stalled because a node keeps needing the same image or reboot. Raising spec.retries ends it.
const ReasonRepeating = "Repeating"
