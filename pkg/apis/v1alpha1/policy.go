package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OSUpgradePolicy states what a site should run, and creates OSUpgrades as needed.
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
	// Status is the site's current state.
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

// OSUpgradePolicySpec says which version some nodes should run, or that they should reboot when they ask to.
//
// +kubebuilder:validation:XValidation:rule="!has(self.action) || self.action != 'Rollback'",message="must be Upgrade or Reboot",fieldPath=".action"
// +kubebuilder:validation:XValidation:rule="has(self.version) == (!has(self.action) || self.action == 'Upgrade')",message="is required for an Upgrade, and for no other action",fieldPath=".version"
// +kubebuilder:validation:XValidation:rule="has(self.catalog) == (!has(self.action) || self.action == 'Upgrade')",message="is required for an Upgrade, and for no other action",fieldPath=".catalog"
type OSUpgradePolicySpec struct {
	// Action is Upgrade, the default, or Reboot, which reboots nodes whenever they have /run/reboot-required.
	// +optional
	Action Action `json:"action,omitempty"`

	// Version is a channel of the catalog, such as "stable", or one version.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9A-Za-z][0-9A-Za-z._+-]*$`
	// +optional
	Version string `json:"version,omitempty"`

	// Catalog lists the images.
	// +kubebuilder:validation:XValidation:rule="!has(self.url) || self.url.startsWith('https://') || has(self.publicKey)",message="a catalog at a plain http address needs a publicKey (--catalog-key)"
	// +optional
	Catalog CatalogSource `json:"catalog,omitzero"`

	// NodeSelector picks among the managed nodes.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// Interval is how often the catalog is checked, and the least time between two reboots of the site.
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 1h"
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty"`

	// Delay is how long a channel must have named a version before this site takes it.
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

// OSUpgradePolicyStatus is the controller's account of a policy.
type OSUpgradePolicyStatus struct {
	// Message says what the policy does or waits for.
	// +optional
	Message string `json:"message,omitempty"`
	// Version is the version that the site should run now.
	// +optional
	Version string `json:"version,omitempty"`
	// Image is a hash of the checksums that Version had when the site took it.
	// +optional
	Image string `json:"image,omitempty"`
	// Pending is a version that waits out the delay.
	// +optional
	Pending *PendingVersion `json:"pending,omitempty"`
	// Behind are the selected nodes that do not run Version yet, or that ask for a reboot.
	// +listType=atomic
	// +optional
	Behind []string `json:"behind,omitempty"`
	// Active is the policy's upgrade that has not ended.
	// +optional
	Active *Attempt `json:"active,omitempty"`
	// Rejected are the images that are not tried again until a person asks.
	// +listType=atomic
	// +optional
	Rejected []Attempt `json:"rejected,omitempty"`
	// Forgiven names the upgrades whose outcome no longer counts, because retries was raised since.
	// +listType=atomic
	// +optional
	Forgiven []string `json:"forgiven,omitempty"`
	// ObservedRetries is the value of spec.retries that Rejected is about.
	// +optional
	ObservedRetries int32 `json:"observedRetries,omitempty"`
	// LastCheckedAt is when the catalog was last read, and was good.
	// +optional
	LastCheckedAt *metav1.Time `json:"lastCheckedAt,omitempty"`
	// Serial is the highest catalog serial seen.
	// +optional
	Serial int64 `json:"serial,omitempty"`
	// SerialSource identifies the catalog that Serial is from. Another catalog starts from its own serial.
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
	// Version is what the channel names.
	Version string `json:"version"`
	// Image is a hash of its checksums.
	Image string `json:"image"`
	// NamedFor is how long the channel has named it, added up from one check to the next.
	NamedFor metav1.Duration `json:"namedFor"`
}

// Attempt is one upgrade's try at an image.
type Attempt struct {
	// Upgrade names the OSUpgrade, which may have been deleted.
	Upgrade string `json:"upgrade"`
	// CreatedAt is when the upgrade was created.
	CreatedAt metav1.Time `json:"createdAt"`
	// Version is empty for a reboot.
	// +optional
	Version string `json:"version,omitempty"`
	// Image is a hash of the checksums. If it is empty, every image of the version is meant.
	// +optional
	Image string `json:"image,omitempty"`
	// Outcome says why the image is rejected.
	// +optional
	Outcome string `json:"outcome,omitempty"`
}
