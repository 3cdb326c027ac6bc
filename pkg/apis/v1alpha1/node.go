package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OSNode reports what a node runs. It has the same name as the Node, and is deleted with the Node. Only the node's agent writes the OSNode,
// and only when something has changed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=osn,categories=monok8s
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Idle,type=string,JSONPath=`.status.idleSlot.version`
// +kubebuilder:printcolumn:name=Upgradable,type=string,JSONPath=`.status.conditions[?(@.type=="Upgradable")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Upgradable")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type OSNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is the agent's report. It is valid only while its bootID matches the Node's.
	// +optional
	Status OSNodeStatus `json:"status,omitzero"`
}

// OSNodeList is a list of OSNodes.
//
// +kubebuilder:object:root=true
type OSNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []OSNode `json:"items"`
}

// OSNodeStatus is a node's state, as its agent reports it.
type OSNodeStatus struct {
	// BootID is the node's boot ID when the agent wrote this status.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	BootID string `json:"bootID,omitempty"`
	// Version is the running OS version, as the boot hook reports it.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Version string `json:"version,omitempty"`
	// Checksum is the running image's checksum, if the agent wrote the image from a whole file.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	Checksum string `json:"checksum,omitempty"`
	// Index is the checksum of the running image's index, if the agent wrote the image from chunks.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	Index string `json:"index,omitempty"`
	// Network is a hash that identifies the node's default router. A node with no zone label copies images only from nodes with the same hash.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Network string `json:"network,omitempty"`
	// Architecture is the node's CPU architecture, spelled as in the label kubernetes.io/arch.
	// +kubebuilder:validation:MaxLength=32
	// +optional
	Architecture string `json:"architecture,omitempty"`
	// IdleSlot is the slot that is not running, which an upgrade overwrites.
	// +optional
	IdleSlot *IdleSlot `json:"idleSlot,omitempty"`
	// Program is set if the node has the hook from "hook install".
	// +optional
	Program Program `json:"program,omitempty"`

	// Datastore is set on a k3s or k0s server, unless its datastore is external or was not found.
	// +optional
	Datastore Datastore `json:"datastore,omitzero"`

	// ConnectedAt is when the agent of a k3s or k0s worker last reconnected to the API server. The agent knows by it whether the cluster's
	// state has gone back.
	// +optional
	ConnectedAt metav1.Time `json:"connectedAt,omitzero"`

	// AgentVersion is the agent's build version. The node is upgradable only if the controller has the same version.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	AgentVersion string `json:"agentVersion,omitempty"`
	// Actions is unused.
	// ---
	// The field stays in the schema so that stored OSNodes still decode in full.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Actions []Action `json:"actions,omitempty"`
	// PeerAddress is the IP and port, if any, at which the agent serves chunks to its peers.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	PeerAddress string `json:"peerAddress,omitempty"`
	// RebootRequired is set if the node has the file /run/reboot-required.
	// +optional
	RebootRequired bool `json:"rebootRequired,omitempty"`
	// LastDrill is the outcome of the node's last drill.
	// +optional
	LastDrill DrillResult `json:"lastDrill,omitzero"`
	// Conditions holds the Upgradable condition.
	// +kubebuilder:validation:MaxItems=8
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DrillResult says whether, in a drill, the node fell back to the old image without the agent's help.
type DrillResult struct {
	Passed bool `json:"passed"`
	// At is when the result was recorded, by the node's clock.
	At metav1.Time `json:"at"`
}

// IdleSlot describes the slot that a node is not running from. An upgrade writes the new image to this slot.
type IdleSlot struct {
	// Path is the slot's device or file. Path and Bytes are empty if the boot hook writes the slots itself.
	// +kubebuilder:validation:MaxLength=4096
	Path string `json:"path"`
	// Bytes is the slot's size.
	Bytes int64 `json:"bytes"`
	// Version is the version of the slot's image, if known.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Version string `json:"version,omitempty"`
	// Checksum is the checksum of the slot's image, if the agent wrote the image from a whole file.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	Checksum string `json:"checksum,omitempty"`
	// Index is the checksum of the image's chunk index, if the agent wrote the image from chunks.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	Index string `json:"index,omitempty"`
	// Previous is set if the slot still holds the image that the node ran before its last upgrade.
	// +optional
	Previous bool `json:"previous,omitempty"`
}

// ConditionUpgradable is the type of an OSNode's condition. It is True if the node's boot hook works and the idle slot may be written.
const ConditionUpgradable = "Upgradable"

// The reasons of the Upgradable condition. The condition is True with ReasonSlotIdle, and False with every other reason.
const (
	ReasonSlotIdle     = "SlotIdle"
	ReasonNoHook       = "NoHook"
	ReasonHookFailed   = "HookFailed"
	ReasonSlotUnusable = "SlotUnusable"
	ReasonBadJournal   = "BadJournal"
	// ReasonNoFallback means that the boot hook's "check" command fails, so the node might not fall back from a bad image.
	ReasonNoFallback = "NoFallback"
	// ReasonUnconfirmed means that the running slot may be on trial, so the idle slot may hold the only good image.
	ReasonUnconfirmed = "Unconfirmed"
)
