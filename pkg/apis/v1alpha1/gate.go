package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Trial makes the agent leave the newly booted slot unconfirmed until the controller gives its verdict.
type Trial struct {
	// Timeout is how long the agent waits for a verdict before it reboots the node into the old image.
	// The agent counts by the node's own uptime, from the last change to this trial that it has seen.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s"
	Timeout metav1.Duration `json:"timeout"`
	// Soak is the rollout's soak. It is repeated here so that the trial can be finished if the OSUpgrade is removed by force.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration"
	Soak metav1.Duration `json:"soak"`
	// Drill is set if the slot must never be confirmed. It is repeated here for the same reason.
	// +optional
	Drill bool `json:"drill,omitempty"`
	// AfterNode is the rollout's afterNode, repeated for the same reason.
	// +optional
	AfterNode string `json:"afterNode,omitempty"`
	// RenewedAt is when the controller last showed that it is still working on the verdict.
	RenewedAt metav1.Time `json:"renewedAt"`
	// Confirm is the verdict that makes the slot permanent. The other verdict is a new attempt with goBack.
	// +optional
	Confirm bool `json:"confirm,omitempty"`
	// Failure says why the gate failed, if the slot is confirmed anyway. The node is then Failed.
	// +optional
	Failure string `json:"failure,omitempty"`
}

// GateStatus holds a node's state before its drain, and the progress of its gate.
type GateStatus struct {
	// Pods were ready on the node, and stay there.
	// +listType=atomic
	// +optional
	Pods []ExpectedPod `json:"pods,omitempty"`
	// Replicas are the workloads that had a ready pod on the node, and may replace it on any node.
	// +listType=atomic
	// +optional
	Replicas []ExpectedReplicas `json:"replicas,omitempty"`
	// FromVersion is the version of the node's OS.
	// +optional
	FromVersion string `json:"fromVersion,omitempty"`
	// FromKubelet is the version of the node's kubelet.
	// +optional
	FromKubelet string `json:"fromKubelet,omitempty"`

	// EvictPinned is set once the drain reaches the pods that may be tied to the node. They are evicted last.
	// +optional
	EvictPinned bool `json:"evictPinned,omitempty"`
	// DrainedAt is when the wait for the evicted workloads began.
	// +optional
	DrainedAt *metav1.MicroTime `json:"drainedAt,omitempty"`

	// Attempt is the last attempt in which the gate after the reboot began.
	// +optional
	Attempt int32 `json:"attempt,omitempty"`
	// Since is when that gate began.
	// +optional
	Since *metav1.MicroTime `json:"since,omitempty"`
	// Soaked is set once the soak has begun in this gate.
	// +optional
	Soaked bool `json:"soaked,omitempty"`
	// Lapses counts how often a fault has interrupted the soak.
	// +optional
	Lapses int32 `json:"lapses,omitempty"`
	// Restarts holds, by pod, how often the watched pods had restarted when the soak last began.
	// +optional
	Restarts map[string]int32 `json:"restarts,omitempty"`
	// FinalCheck is set at the end of the soak.
	// +optional
	FinalCheck *FinalCheck `json:"finalCheck,omitempty"`
}

// FinalCheck is the wait, at the end of a soak, for the kubelet to renew its Lease and start one more pod.
type FinalCheck struct {
	// Since is when the wait began.
	Since metav1.MicroTime `json:"since"`
	// Lease is the renewal time that the Lease had then, or "" if there was no Lease.
	// +optional
	Lease string `json:"lease,omitempty"`
}

// ExpectedPod is a pod that must be ready again, unless it is deleted or redeployed.
type ExpectedPod struct {
	// Key is its namespace and name, or its DaemonSet's, and its revision.
	Key string `json:"key"`
	// Container is a prefix of one of its container IDs. A pod status with that ID predates the reboot.
	// +optional
	Container string `json:"container,omitempty"`
	// Owner is its DaemonSet, or the Node if it is a static pod.
	// +optional
	Owner PodOwner `json:"owner,omitzero"`
}

// ExpectedReplicas counts the pods of one owner and revision before the drain.
type ExpectedReplicas struct {
	Namespace string    `json:"namespace"`
	Owner     types.UID `json:"owner"`
	// Kind is the owner's kind.
	// +optional
	Kind string `json:"kind,omitempty"`
	// Name is the owner's name.
	// +optional
	Name string `json:"name,omitempty"`
	// Revision is a label selector, if the pods have a label for it.
	// +optional
	Revision string `json:"revision,omitempty"`
	Ready    int32  `json:"ready"`
	// +optional
	Unready int32 `json:"unready,omitempty"`
	// Evicted counts the pods that the drain takes off the node.
	// +optional
	Evicted int32 `json:"evicted,omitempty"`
	// Pinned is set if the pods may be unable to run on another node.
	// +optional
	Pinned bool `json:"pinned,omitempty"`
	// Proven is set if a pod was already ready on a node that this rollout had upgraded.
	// +optional
	Proven bool `json:"proven,omitempty"`
}

// PodOwner is the object that created a pod, as it was at that time.
type PodOwner struct {
	Kind string `json:"kind"`
	// +optional
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Revision is a DaemonSet's template generation, or a StatefulSet's revision.
	// +optional
	Revision string `json:"revision,omitempty"`
}
