package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodePhase summarizes a node's progress, as the controller sees it.
//
// +kubebuilder:validation:Enum=Pending;Staging;Staged;Draining;Rebooting;Verifying;Succeeded;Skipped;RolledBack;Failed
type NodePhase string

// The phases of a node.
const (
	NodePending    NodePhase = "Pending"
	NodeStaging    NodePhase = "Staging"
	NodeStaged     NodePhase = "Staged"
	NodeDraining   NodePhase = "Draining"
	NodeRebooting  NodePhase = "Rebooting"
	NodeVerifying  NodePhase = "Verifying"
	NodeSucceeded  NodePhase = "Succeeded"
	NodeSkipped    NodePhase = "Skipped"
	NodeRolledBack NodePhase = "RolledBack"
	NodeFailed     NodePhase = "Failed"
)

// Active reports whether the node is out of service for the upgrade.
func (p NodePhase) Active() bool {
	return p == NodeDraining || p == NodeRebooting || p == NodeVerifying
}

// Done reports whether the node has succeeded or been skipped.
func (p NodePhase) Done() bool { return p == NodeSucceeded || p == NodeSkipped }

// IsFailure reports whether the node has failed or rolled back, which halts the rollout.
func (p NodePhase) IsFailure() bool { return p == NodeFailed || p == NodeRolledBack }

// NodeReason says why a node is in its phase. Later releases may add values.
type NodeReason string

// The values of NodeReason. Each comment lists, in parentheses, the phases in which the reason occurs.
const (
	// ReasonAwaitingAgent (Pending, Succeeded, Skipped): the agent has not yet reported on the node's current boot.
	ReasonAwaitingAgent NodeReason = "AwaitingAgent"
	// ReasonAwaitingJob (Staged): the beforeNode Job has not completed yet.
	ReasonAwaitingJob NodeReason = "AwaitingJob"
	// ReasonAwaitingPods (Staged): the node has yet to show that it works on the old image. The test pod has not run, a pod that an earlier
	// attempt expected is not ready, or it is too early to tell whether a pod that has just started stays up.
	ReasonAwaitingPods NodeReason = "AwaitingPods"
	// ReasonAwaitingWorkloads (Draining): the evicted workloads are not ready again yet.
	ReasonAwaitingWorkloads NodeReason = "AwaitingWorkloads"
	// ReasonGate (Verifying): a pod has not become ready after the reboot, or the test pod or the afterNode Job has not completed yet.
	ReasonGate NodeReason = "Gate"
	// ReasonSoaking (Draining, Verifying): all checks pass, and must keep passing until the soak ends.
	ReasonSoaking NodeReason = "Soaking"
	// ReasonConfirming (Verifying): the agent has been told to confirm the slot.
	ReasonConfirming NodeReason = "Confirming"
	// ReasonDegraded (Succeeded, Failed): the node passed its gate, but has since become unhealthy.
	ReasonDegraded NodeReason = "Degraded"
	// ReasonUpToDate (Skipped): the node already ran the target version, or needed no reboot.
	ReasonUpToDate NodeReason = "UpToDate"
)

// OSUpgradeProgressStatus is a node's progress. The agent writes status.agent, and the controller writes the other fields.
type OSUpgradeProgressStatus struct {
	// Phase summarizes the node's progress, as the controller sees it. An object written by hand has no phase.
	// +optional
	Phase NodePhase `json:"phase,omitempty"`
	// Attempt is the spec.attempt that the phase describes.
	// +optional
	Attempt int32 `json:"attempt,omitempty"`
	// Reason gives more detail about some phases.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Reason NodeReason `json:"reason,omitempty"`
	// Message says what the node waits for, or what went wrong.
	// +optional
	Message string `json:"message,omitempty"`
	// Cause says whose fault it was, once the attempt has failed.
	// +optional
	Cause Cause `json:"cause,omitempty"`
	// NextTryAt is when a policy will retry the failed attempt. The retry also waits for the node and its agent to be up.
	// +optional
	NextTryAt *metav1.Time `json:"nextTryAt,omitempty"`
	// Since is when the phase, reason or attempt last changed, or when seenBytes last increased during staging.
	// Timeouts and the soak count from this time.
	// +optional
	Since *metav1.MicroTime `json:"since,omitempty"`
	// Phases lists when the node entered each phase. A retry clears the list.
	// +listType=atomic
	// +optional
	Phases []PhaseTime `json:"phases,omitempty"`
	// SeenBytes is the value of agent.bytes that the controller last noted. It is used to detect stalled staging.
	// +optional
	SeenBytes int64 `json:"seenBytes,omitempty"`
	// Draining holds the UIDs of the pods to evict, recorded when the drain began.
	// +listType=atomic
	// +optional
	Draining []types.UID `json:"draining,omitempty"`
	// ResolvesNames is set if the test pod could use the cluster's DNS on the old image. It is kept across attempts.
	// +optional
	ResolvesNames bool `json:"resolvesNames,omitempty"`

	// Gate records which pods must be ready after the node's reboot, and the progress of checking them. It is kept across attempts.
	// +optional
	Gate *GateStatus `json:"gate,omitempty"`
	// Agent is the agent's last report.
	// +optional
	Agent *AgentStatus `json:"agent,omitempty"`
}

// PhaseTime records when a node entered a phase.
type PhaseTime struct {
	Phase NodePhase   `json:"phase"`
	At    metav1.Time `json:"at"`
}

// AgentState is an agent's progress in carrying out a request.
//
// +kubebuilder:validation:Enum=Staging;Staged;Rebooting;Trial;Booted;Failed
type AgentState string

// The values of AgentState. An agent accepts a reboot request by reporting Rebooting, after which the request cannot be withdrawn. In the
// state Trial, the node is Ready on a slot that is not confirmed. In the state Booted, the running slot is permanent.
const (
	AgentStaging   AgentState = "Staging"
	AgentStaged    AgentState = "Staged"
	AgentRebooting AgentState = "Rebooting"
	AgentTrial     AgentState = "Trial"
	AgentBooted    AgentState = "Booted"
	AgentFailed    AgentState = "Failed"
)

// AgentStatus is an agent's report on its progress with a request.
type AgentStatus struct {
	// State is the agent's progress.
	// +optional
	State AgentState `json:"state,omitempty"`
	// Attempt is the spec.attempt that the report describes.
	// +optional
	Attempt int32 `json:"attempt,omitempty"`
	// BootID is the node's boot ID when the agent made the report.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	BootID string `json:"bootID,omitempty"`
	// RunningVersion is the OS version that the node ran when the agent made the report.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	RunningVersion string `json:"runningVersion,omitempty"`
	// Message says what the agent is doing, or why it failed.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Message string `json:"message,omitempty"`
	// Evidence is what the agent knows about the failed boot, if the node is back on its old image.
	// +optional
	Evidence Evidence `json:"evidence,omitempty"`
	// Restore is set if the node's fallback has taken the cluster's state back.
	// +optional
	Restore Restore `json:"restore,omitzero"`

	// DrillPassed is set, in the state Booted, if the board's fallback deadline rebooted the node during a drill.
	// +optional
	DrillPassed bool `json:"drillPassed,omitempty"`
	// Bytes counts the bytes of the image file obtained so far, from any source.
	// +optional
	Bytes int64 `json:"bytes,omitempty"`
	// TotalBytes is the size of the image's file, if known.
	// +optional
	TotalBytes int64 `json:"totalBytes,omitempty"`
	// Sources says where the bytes obtained so far came from.
	// +optional
	Sources Sources `json:"sources,omitzero"`
	// BytesPerSecond is the recent rate of the download from the server.
	// +optional
	BytesPerSecond int64 `json:"bytesPerSecond,omitempty"`
	// SecondsLeft is how long the rest of the download would take at the recent rate.
	// +optional
	SecondsLeft int64 `json:"secondsLeft,omitempty"`
}
