package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OSUpgradePolicy states what a cluster's nodes should run. The controller creates OSUpgrades for the policy as needed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ospol,categories=monok8s
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Follows,type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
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
	// Action is Upgrade, the default, or Reboot, which reboots nodes whenever they have /run/reboot-required.
	// +optional
	Action Action `json:"action,omitempty"`

	// Version is a channel of the catalog, such as "stable", or a fixed version.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9A-Za-z][0-9A-Za-z._+-]*$`
	// +optional
	Version string `json:"version,omitempty"`

	// Catalog lists the images.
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

	// Delay is how long a channel must have named a version before the policy adopts that version.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration such as 48h"
	// +optional
	Delay *metav1.Duration `json:"delay,omitempty"`

	// Suspend keeps the policy from creating upgrades. An existing upgrade continues.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Retries can be raised to retry the rejected images.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Retries int32 `json:"retries,omitempty"`

	// Template is copied into each new OSUpgrade.
	// +optional
	Template RolloutOptions `json:"template,omitzero"`
}

// OSUpgradePolicyStatus is a policy's state, as the controller reports it.
type OSUpgradePolicyStatus struct {
	// Message says what the policy does or waits for.
	// +optional
	Message string `json:"message,omitempty"`
	// Version is the version that the selected nodes should run now.
	// +optional
	Version string `json:"version,omitempty"`
	// Image is a hash of the checksums that the version's images had when the policy adopted the version.
	// +optional
	Image string `json:"image,omitempty"`
	// Pending is the version that the policy will adopt once spec.delay has passed.
	// +optional
	Pending *PendingVersion `json:"pending,omitempty"`
	// Behind lists the selected nodes that do not run status.version yet or, for the action Reboot, that need a reboot.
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
	// Forgiven names the upgrades that no longer cause an image to be rejected, because spec.retries has since been raised.
	// +listType=atomic
	// +optional
	Forgiven []string `json:"forgiven,omitempty"`
	// ObservedRetries is the last value of spec.retries that the controller acted on.
	// +optional
	ObservedRetries int32 `json:"observedRetries,omitempty"`
	// LastCheckedAt is when the catalog was last read and found valid.
	// +optional
	LastCheckedAt *metav1.Time `json:"lastCheckedAt,omitempty"`
	// Serial is the highest catalog serial seen.
	// +optional
	Serial int64 `json:"serial,omitempty"`
	// SerialSource identifies the catalog that status.serial is from. The serial is reset if the policy switches to another catalog.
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

// PendingVersion is a version that a channel has not named for long enough yet.
type PendingVersion struct {
	// Version is the version that the channel names.
	Version string `json:"version"`
	// Image is a hash of the checksums of the version's images.
	Image string `json:"image"`
	// NamedFor is how long the channel has named the version, summed over the checks of the catalog.
	NamedFor metav1.Duration `json:"namedFor"`
}

// Attempt records one upgrade's attempt to roll out an image.
type Attempt struct {
	// Upgrade names the OSUpgrade, which may have been deleted.
	Upgrade string `json:"upgrade"`
	// CreatedAt is when the upgrade was created.
	CreatedAt metav1.Time `json:"createdAt"`
	// Version is the image's version. It is empty for a reboot.
	// +optional
	Version string `json:"version,omitempty"`
	// Image is a hash of the checksums of the version's images. An empty value matches every image of the version.
	// +optional
	Image string `json:"image,omitempty"`
	// Outcome says why the image is rejected.
	// +optional
	Outcome string `json:"outcome,omitempty"`
}
