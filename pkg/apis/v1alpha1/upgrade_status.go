package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// UpgradePhase summarizes the state of an OSUpgrade.
//
// +kubebuilder:validation:Enum=Queued;Running;Paused;Succeeded;Failed;Aborted
type UpgradePhase string

// The phases of an OSUpgrade. Only Succeeded and Aborted are final.
const (
	UpgradeQueued    UpgradePhase = "Queued"
	UpgradeRunning   UpgradePhase = "Running"
	UpgradePaused    UpgradePhase = "Paused"
	UpgradeSucceeded UpgradePhase = "Succeeded"
	UpgradeFailed    UpgradePhase = "Failed"
	UpgradeAborted   UpgradePhase = "Aborted"
)

// Final reports whether the upgrade has ended permanently. Failed is not final, because a failed upgrade can be retried.
func (p UpgradePhase) Final() bool { return p == UpgradeSucceeded || p == UpgradeAborted }

// The conditions of an OSUpgrade. Progressing is True in the phase Running. Succeeded and Failed are each True in the phase of the same name.
const (
	ConditionProgressing = "Progressing"
	ConditionSucceeded   = "Succeeded"
	ConditionFailed      = "Failed"
)

// The conditions that kstatus and Flux read. An OSUpgrade and an OSUpgradePolicy both have them.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// OSUpgradeStatus is an OSUpgrade's state, as the controller reports it.
type OSUpgradeStatus struct {
	// Phase summarizes the rollout.
	// +optional
	Phase UpgradePhase `json:"phase,omitempty"`
	// Message says what the rollout is doing or waiting for.
	// +optional
	Message string `json:"message,omitempty"`
	// HaltedBy describes the failure that has halted the rollout.
	// +optional
	HaltedBy Halt `json:"haltedBy,omitzero"`
	// CanaryPassedAt is when the rollout paused because its canary nodes had passed.
	// +optional
	CanaryPassedAt *metav1.Time `json:"canaryPassedAt,omitempty"`
	// AwaitingCatalog is set while an unreachable catalog keeps the upgrade queued. Such an upgrade blocks no other upgrade.
	// +optional
	AwaitingCatalog bool `json:"awaitingCatalog,omitempty"`
	// Version is the version that spec.version resolved to when the rollout started.
	// +optional
	Version string `json:"version,omitempty"`
	// Kubernetes is the Kubernetes version in the target image, if the catalog states it.
	// +optional
	Kubernetes string `json:"kubernetes,omitempty"`
	// Checksum is the checksum of the image whose catalog entry names no architecture.
	// ---
	// The status holds checksums but no URLs, which may contain passwords.
	// +optional
	Checksum string `json:"checksum,omitempty"`
	// Checksums maps each architecture to the checksum of its image.
	// +optional
	Checksums map[string]string `json:"checksums,omitempty"`
	// Indexes maps each image's checksum to the checksum of its chunk index.
	// +optional
	Indexes map[string]string `json:"indexes,omitempty"`
	// PeerToken authenticates the rollout's agents to each other.
	// +optional
	PeerToken string `json:"peerToken,omitempty"`
	// Nodes lists the nodes that were selected at the start, in rollout order.
	// +listType=atomic
	// +optional
	Nodes []string `json:"nodes,omitempty"`
	// WorkersFirst is set if workers are rebooted before control-plane nodes.
	// +optional
	WorkersFirst bool `json:"workersFirst,omitempty"`

	// Total counts the selected nodes.
	// +optional
	Total int32 `json:"total"`
	// Active counts the nodes that are draining, rebooting or being verified.
	// +optional
	Active int32 `json:"active"`
	// Succeeded counts the nodes on which spec.action has succeeded.
	// +optional
	Succeeded int32 `json:"succeeded"`
	// Skipped counts the nodes that were skipped or needed no change.
	// +optional
	Skipped int32 `json:"skipped"`
	// Failed counts the nodes in the phase Failed or RolledBack.
	// +optional
	Failed int32 `json:"failed"`

	// StartedAt is when the rollout left the queue.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// UpdatedAt is when this status last changed.
	// +optional
	UpdatedAt *metav1.Time `json:"updatedAt,omitempty"`
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Progressing, Succeeded, Failed, Ready, Reconciling and Stalled.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Halt describes the failure that has halted a rollout.
type Halt struct {
	// Node is the node that has failed.
	Node string `json:"node"`
	// Phase is that node's phase.
	Phase NodePhase `json:"phase"`
	// Cause says whose fault it was.
	Cause Cause `json:"cause"`
	// NextTryAt is when the upgrade's policy will retry. It is not set if only a person can.
	// +optional
	NextTryAt *metav1.Time `json:"nextTryAt,omitempty"`
}

// Underway reports whether the rollout has started and not ended. A halted rollout counts as under way, because it can be retried.
func (s *OSUpgradeStatus) Underway() bool { return s.StartedAt != nil && !s.Phase.Final() }

// Refused reports whether the upgrade failed before it started, for example because its catalog is invalid.
func (s *OSUpgradeStatus) Refused() bool { return s.StartedAt == nil && s.Phase == UpgradeFailed }
