package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// OSUpgrade rolls an OS image out to the selected nodes, rolls them back to their previous image, or reboots them.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=osu,categories=monok8s
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Upgraded,type=integer,JSONPath=`.status.succeeded`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.total`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name may have at most 63 characters"
type OSUpgrade struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the desired rollout.
	Spec OSUpgradeSpec `json:"spec"`
	// Status is the rollout's progress.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status OSUpgradeStatus `json:"status,omitzero"`
}

// OSUpgradeList is a list of OSUpgrades.
//
// +kubebuilder:object:root=true
type OSUpgradeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []OSUpgrade `json:"items"`
}

// OSUpgradeSpec says which image to roll out to which nodes, how fast, and with which safety checks.
//
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.abort) || !oldSelf.abort || (has(self.abort) && self.abort)",message="an abort cannot be taken back",fieldPath=".abort"
// +kubebuilder:validation:XValidation:rule="has(self.action) ? (has(oldSelf.action) ? self.action == oldSelf.action : self.action == 'Upgrade') : (!has(oldSelf.action) || oldSelf.action == 'Upgrade')",message="is immutable",fieldPath=".action"
// +kubebuilder:validation:XValidation:rule="has(self.version) == (!has(self.action) || self.action == 'Upgrade')",message="is required for an Upgrade, and for no other action",fieldPath=".version"
// +kubebuilder:validation:XValidation:rule="has(self.catalog) == (!has(self.action) || self.action == 'Upgrade')",message="is required for an Upgrade, and for no other action",fieldPath=".catalog"
// +kubebuilder:validation:XValidation:rule="!has(self.ifRequired) || !self.ifRequired || (has(self.action) && self.action == 'Reboot')",message="is for the action Reboot alone",fieldPath=".ifRequired"
// +kubebuilder:validation:XValidation:rule="!has(self.undo) || (has(self.action) && self.action == 'Rollback')",message="is for the action Rollback alone",fieldPath=".undo"
// +kubebuilder:validation:XValidation:rule="!has(self.drill) || !self.drill || !has(self.action) || self.action == 'Upgrade'",message="is for the action Upgrade alone",fieldPath=".drill"
// +kubebuilder:validation:XValidation:rule="(has(self.drill) && self.drill) == (has(oldSelf.drill) && oldSelf.drill)",message="is immutable",fieldPath=".drill"
type OSUpgradeSpec struct {
	// Action is what is done to each node. The default is Upgrade.
	// +optional
	Action Action `json:"action,omitempty"`

	// Version is a version or a channel in the catalog, such as "stable".
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9A-Za-z][0-9A-Za-z._+-]*$')",message="must be a version such as v1.35.3, or stable"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable: an OSUpgrade runs once, so use an OSUpgradePolicy for a version that changes"
	// +optional
	Version string `json:"version,omitempty"`

	// Undo names the upgrade that a Rollback undoes. That upgrade is aborted if unfinished. If undo is unset, a Rollback waits for any
	// rollout in progress, and then undoes the last upgrade that rebooted a node.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	// +optional
	Undo string `json:"undo,omitempty"`

	// Recall is the recalled version that the upgrade's policy is taking the nodes back from.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Recall string `json:"recall,omitempty"`

	// NodeSelector selects the managed nodes that take part. It is read once, when the rollout starts.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// Catalog is the source of the list of OS releases.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	// +optional
	Catalog CatalogSource `json:"catalog,omitzero"`

	// Release is what the controller found in the catalog for the version. Do not set it.
	// ---
	// It is in the spec because its URLs may hold passwords, which must reach no status.
	// +optional
	Release *ResolvedRelease `json:"release,omitempty"`

	RolloutOptions `json:",inline"`

	// AllowDowngrade permits moving a node to an older version.
	// +optional
	AllowDowngrade bool `json:"allowDowngrade,omitempty"`

	// Reinstall also upgrades nodes that already run the target version.
	// +optional
	Reinstall bool `json:"reinstall,omitempty"`

	// Drill tests the fallback on one node. The node boots the image but never confirms it, so the board's fallback deadline must reboot
	// the node into the old image.
	// +optional
	Drill bool `json:"drill,omitempty"`

	// IfRequired makes a Reboot skip the nodes that have no /run/reboot-required.
	// +optional
	IfRequired bool `json:"ifRequired,omitempty"`

	// Abort ends the rollout permanently. Reboots and trials that are in progress finish first.
	// +optional
	Abort bool `json:"abort,omitempty"`

	// Retries is a counter. Increase it to retry an upgrade that failed before it started.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Retries int32 `json:"retries,omitempty"`
}

// ResolvedRelease is a catalog's entry for one version.
type ResolvedRelease struct {
	// UpgradeUID identifies the OSUpgrade that the release was resolved for. A copy of that upgrade reads the catalog again.
	UpgradeUID types.UID `json:"upgradeUID"`
	// Version is the release's version.
	Version string `json:"version"`
	// Kubernetes is the Kubernetes version in the images, if the catalog states it.
	// +optional
	Kubernetes string `json:"kubernetes,omitempty"`
	// Images holds one image for each architecture.
	// +listType=atomic
	Images []ResolvedImage `json:"images"`
}

// ResolvedImage is a release's image for one architecture.
type ResolvedImage struct {
	// Architecture is empty if the image is for any architecture.
	// +optional
	Architecture string `json:"architecture,omitempty"`

	Image `json:",inline"`
}

// Action is the operation that a rollout performs on each node.
//
// +kubebuilder:validation:Enum=Upgrade;Rollback;Reboot
type Action string

// The actions.
const (
	// ActionUpgrade writes an image to the idle slot, and boots from that slot.
	ActionUpgrade Action = "Upgrade"
	// ActionRollback boots the node's previous image, which is still in the idle slot.
	ActionRollback Action = "Rollback"
	// ActionReboot reboots the node without changing its image. It needs no boot hook and no slots.
	ActionReboot Action = "Reboot"
)

// OrDefault returns ActionUpgrade for an action that is not set.
func (a Action) OrDefault() Action { return cmp.Or(a, ActionUpgrade) }

// CatalogSource says where the catalog is.
//
// +kubebuilder:validation:XValidation:rule="[has(self.inline), has(self.configMapRef), has(self.url)].exists_one(x, x)",message="must have exactly one of inline, configMapRef and url"
// +kubebuilder:validation:XValidation:rule="!has(self.publicKey) || !has(self.inline)",message="cannot be used with an inline catalog, which has no signature",fieldPath=".publicKey"
// +kubebuilder:validation:XValidation:rule="!has(self.otherKeys) || has(self.publicKey)",message="needs a publicKey",fieldPath=".otherKeys"
type CatalogSource struct {
	// Inline is the catalog itself, as YAML or JSON.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1048576
	// +optional
	Inline string `json:"inline,omitempty"`

	// ConfigMapRef selects a ConfigMap in the controller's namespace.
	// +optional
	ConfigMapRef *ConfigMapRef `json:"configMapRef,omitempty"`

	// URL is an http or https address that the controller can reach.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^https?://.+`
	// +optional
	URL string `json:"url,omitempty"`

	// PublicKey is a minisign public key. If it is set, the catalog must be signed. To locate the signature, ".minisig" is appended to the
	// URL's path or the ConfigMap key.
	// +kubebuilder:validation:MaxLength=56
	// +kubebuilder:validation:Pattern=`^RW[A-Za-z0-9+/]{54}$`
	// +optional
	PublicKey string `json:"publicKey,omitempty"`

	// OtherKeys are more minisign public keys, any of which may have signed the catalog instead. They let a key change without a gap.
	// +kubebuilder:validation:MaxItems=7
	// +kubebuilder:validation:items:MaxLength=56
	// +kubebuilder:validation:items:Pattern=`^RW[A-Za-z0-9+/]{54}$`
	// +listType=atomic
	// +optional
	OtherKeys []string `json:"otherKeys,omitempty"`
}

// Keys returns every key that may have signed the catalog.
func (s CatalogSource) Keys() []string {
	if s.PublicKey == "" {
		return nil
	}
	return append([]string{s.PublicKey}, s.OtherKeys...)
}

// ConfigMapRef points at one key of a ConfigMap.
type ConfigMapRef struct {
	// Name is the ConfigMap's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`

	// Key is the key that holds the catalog. It is optional if the ConfigMap has only one key.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Key string `json:"key,omitempty"`
}
