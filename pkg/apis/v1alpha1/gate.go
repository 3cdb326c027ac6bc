package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Trial makes the agent leave the newly booted slot unconfirmed until the controller accepts or rejects it.
type Trial struct {
	// Timeout is how long the agent waits for the controller's verdict before rebooting into the old image. Any change to the trial
	// restarts the wait.
	// ---
	// The agent measures the wait by the node's uptime, not by the wall clock.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s"
	Timeout metav1.Duration `json:"timeout"`
	// Soak is a copy of the OSUpgrade's spec.soak, so that the trial can finish if the OSUpgrade is removed by force.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration"
	Soak metav1.Duration `json:"soak"`
	// Drill is a copy of the OSUpgrade's spec.drill. In a drill, the slot is never confirmed.
	// +optional
	Drill bool `json:"drill,omitempty"`
	// AfterNode names the CronJob that checks the rebooted node.
	// +optional
	AfterNode string `json:"afterNode,omitempty"`
	// RenewedAt is when the controller last renewed the trial, which restarts the timeout.
	RenewedAt metav1.Time `json:"renewedAt"`
	// Confirm tells the agent to make the slot permanent. To reject the slot, the controller instead starts a new attempt with spec.goBack.
	// +optional
	Confirm bool `json:"confirm,omitempty"`
	// Failure says why the gate failed, if the slot is confirmed anyway (as with onFailure: Halt). The node then becomes Failed.
	// +optional
	Failure string `json:"failure,omitempty"`
	// Cause says whose fault that failure was.
	// +optional
	Cause Cause `json:"cause,omitempty"`
}

// ExpectedAddOns describes the workloads in kube-system that a gate follows across their revisions.
type ExpectedAddOns struct {
	// Everywhere is set if they are watched on every node, and not only on this one.
	// +optional
	Everywhere bool `json:"everywhere,omitempty"`
	// Unready maps each workload's name to how many of its pods were not ready.
	// +optional
	Unready map[string]int32 `json:"unready,omitempty"`
}

// GateStatus holds a node's state before its drain, and the progress of its gate (the checks after the drain and after the reboot).
type GateStatus struct {
	// Pods lists the pods that were ready on the node, and that the drain does not evict.
	// +listType=atomic
	// +optional
	Pods []ExpectedPod `json:"pods,omitempty"`
	// Replicas lists the workloads that had a ready pod on the node. The gate counts their ready pods on all nodes.
	// +listType=atomic
	// +optional
	Replicas []ExpectedReplicas `json:"replicas,omitempty"`
	// AddOns describes the workloads in kube-system that were working.
	// +optional
	AddOns ExpectedAddOns `json:"addOns,omitzero"`
	// Flaky maps each workload that was restarting now and then on the old image to how many seconds its pods ran between restarts.
	// +optional
	Flaky map[string]int32 `json:"flaky,omitempty"`
	// IgnoresOldImage is set if replicas that fail on nodes with the old image do not count.
	// +optional
	IgnoresOldImage bool `json:"ignoresOldImage,omitempty"`
	// FromVersion is the node's OS version before the drain.
	// +optional
	FromVersion string `json:"fromVersion,omitempty"`
	// FromKubelet is the node's kubelet version before the drain.
	// +optional
	FromKubelet string `json:"fromKubelet,omitempty"`

	// EvictPinned is set once the drain may evict pinned pods, which it evicts last.
	// ---
	// A pod is pinned if a volume claim, node selector or node affinity may keep it from running on another node.
	// +optional
	EvictPinned bool `json:"evictPinned,omitempty"`
	// DrainedAt is when the wait for the evicted workloads began.
	// +optional
	DrainedAt *metav1.MicroTime `json:"drainedAt,omitempty"`

	// Passed is set if the node had passed this gate before it failed.
	// +optional
	Passed bool `json:"passed,omitempty"`
	// Attempt is the last attempt that reached the post-reboot checks.
	// +optional
	Attempt int32 `json:"attempt,omitempty"`
	// Since is when the post-reboot checks began.
	// +optional
	Since *metav1.MicroTime `json:"since,omitempty"`
	// Soaked is set once the soak has begun, even if it is later interrupted.
	// +optional
	Soaked bool `json:"soaked,omitempty"`
	// Lapses counts how many times a fault has interrupted the soak.
	// +optional
	Lapses int32 `json:"lapses,omitempty"`
	// Restarts holds the checked pods' nonzero restart counts from when the latest soak began.
	// +optional
	Restarts map[string]int32 `json:"restarts,omitempty"`
	// FinalCheck tracks the check that the kubelet still works after the soak.
	// +optional
	FinalCheck *FinalCheck `json:"finalCheck,omitempty"`
}

// FinalCheck tracks the last step of a gate: after the soak, the kubelet must renew its Lease and run a second test pod.
type FinalCheck struct {
	// Since is when this check began.
	Since metav1.MicroTime `json:"since"`
	// Lease is the renewTime of the node's Lease when this check began, or "" if there was no Lease.
	// +optional
	Lease string `json:"lease,omitempty"`
}

// ExpectedPod is a pod that must be ready again after the reboot, unless someone deletes or redeploys it.
type ExpectedPod struct {
	// Key identifies the pod across a reboot. It is NAMESPACE/NAME, or NAMESPACE/daemonset/NAME for a DaemonSet's pod. "@REVISION" is
	// appended if the pod has a revision label.
	Key string `json:"key"`
	// Container is a prefix of the ID that the pod's first container had before the reboot. A pod status that still shows this ID is stale.
	// +optional
	Container string `json:"container,omitempty"`
	// Owner is the DaemonSet of a DaemonSet pod, the Node of a static pod, and empty for other pods.
	// +optional
	Owner PodOwner `json:"owner,omitzero"`
}

// ExpectedReplicas records how many pods of one owner and revision were ready and unready before the drain.
type ExpectedReplicas struct {
	Namespace string    `json:"namespace"`
	Owner     types.UID `json:"owner"`
	// Kind is the owner's kind.
	// +optional
	Kind string `json:"kind,omitempty"`
	// Name is the owner's name.
	// +optional
	Name string `json:"name,omitempty"`
	// Revision is a label selector for the pods' revision, or "" if they have no revision label.
	// +optional
	Revision string `json:"revision,omitempty"`
	Ready    int32  `json:"ready"`
	// +optional
	Unready int32 `json:"unready,omitempty"`
	// Evicted counts the owner's pods that the drain evicts.
	// +optional
	Evicted int32 `json:"evicted,omitempty"`
	// Pinned is set if the pods may be unable to run on another node.
	// +optional
	Pinned bool `json:"pinned,omitempty"`
	// Proven is set if, before the drain, one of the owner's pods was ready on an upgraded node.
	// +optional
	Proven bool `json:"proven,omitempty"`
}

// PodOwner identifies the object that created a pod.
type PodOwner struct {
	Kind string `json:"kind"`
	// +optional
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Revision is the DaemonSet template generation or the StatefulSet revision from which the pod was created.
	// +optional
	Revision string `json:"revision,omitempty"`
}
