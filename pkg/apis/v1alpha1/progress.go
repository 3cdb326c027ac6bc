package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OSUpgradeProgress holds a request to one node's agent, and the result. The controller creates such an object for each selected node. You
// can also write one by hand.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=osupgradeprogresses,shortName=osup,categories=monok8s
// +kubebuilder:subresource:status
// +kubebuilder:selectablefield:JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.spec.image.version`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Agent,type=string,JSONPath=`.status.agent.state`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`,priority=1
type OSUpgradeProgress struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the request.
	Spec OSUpgradeProgressSpec `json:"spec"`
	// Status is the node's progress.
	// +kubebuilder:default={}
	// +optional
	Status OSUpgradeProgressStatus `json:"status,omitzero"`
}

// OSUpgradeProgressList is a list of OSUpgradeProgresses.
//
// +kubebuilder:object:root=true
type OSUpgradeProgressList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []OSUpgradeProgress `json:"items"`
}

// Step is the last step that an agent is allowed to perform: staging the image, or also rebooting the node.
//
// +kubebuilder:validation:Enum=Stage;Reboot
type Step string

// The values of Step. StepReboot also stages the image, if it is not staged yet.
const (
	StepStage  Step = "Stage"
	StepReboot Step = "Reboot"
)

// OSUpgradeProgressSpec is the request to an agent.
//
// +kubebuilder:validation:XValidation:rule="self.attempt == oldSelf.attempt || !has(oldSelf.order) || !has(self.step) || self.step != 'Reboot'",message="a new attempt would reboot an undrained node: remove step and order too, or use upgrade retry",fieldPath=".attempt"
// +kubebuilder:validation:XValidation:rule="has(self.action) == has(oldSelf.action) && (!has(self.action) || self.action == oldSelf.action)",message="is immutable",fieldPath=".action"
// +kubebuilder:validation:XValidation:rule="self.attempt != oldSelf.attempt || (has(self.goBack) == has(oldSelf.goBack) && (!has(self.goBack) || self.goBack.version == oldSelf.goBack.version))",message="changes only with the attempt",fieldPath=".goBack"
// +kubebuilder:validation:XValidation:rule="!has(self.step) || (has(self.action) && self.action != 'Upgrade') || (has(self.image) && has(self.image.url) && has(self.image.checksum))",message="needs a url and a checksum",fieldPath=".image"
type OSUpgradeProgressSpec struct {
	// NodeName is the node that the request is for.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	NodeName string `json:"nodeName"`

	// Action is what the agent must do. The default is Upgrade.
	// +optional
	Action Action `json:"action,omitempty"`

	// Image is the image to write to the idle slot. For a Rollback, only its version is set. For a Reboot, it is empty.
	// +kubebuilder:validation:XValidation:rule="self.version == oldSelf.version && has(self.checksum) == has(oldSelf.checksum) && (!has(self.checksum) || self.checksum == oldSelf.checksum)",message="is immutable, except for where it is fetched from"
	// +optional
	Image Image `json:"image,omitzero"`

	// Download configures how the image is fetched.
	// +optional
	Download Download `json:"download,omitzero"`

	// GoBack makes this attempt roll the node back. The controller sets it after a failed gate, and in a drill.
	// +optional
	GoBack *GoBack `json:"goBack,omitempty"`

	// Rules is a copy of the OSUpgrade's settings for this node's reboot, so that the node can finish by them if the OSUpgrade is removed by
	// force.
	// +optional
	Rules *NodeRules `json:"rules,omitempty"`

	// Step is the last step that the agent may perform. If it is not set, the agent waits.
	// +optional
	Step Step `json:"step,omitempty"`

	// Attempt is a counter. Increase it to try again. Each attempt reboots the node at most once.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="can only be raised"
	// +optional
	Attempt int32 `json:"attempt,omitempty"`

	// Retries counts the attempts that followed a failure. Going back is not such an attempt.
	// +optional
	Retries int32 `json:"retries,omitempty"`

	// Boots counts how many times the node has been told to boot the image.
	// +optional
	Boots int32 `json:"boots,omitempty"`

	// Order records the node's state when the reboot was requested. It is set when step becomes Reboot.
	// +optional
	Order *RebootOrder `json:"order,omitempty"`

	// CopyDatastore has the datastore copied before the new version starts, so that a fallback can restore it. The controller sets it for a
	// cluster's only server. The agent refuses the reboot if the copy cannot be made.
	// +optional
	CopyDatastore bool `json:"copyDatastore,omitempty"`

	// Trial makes the agent await the controller's verdict before confirming the new slot. It is set when step becomes Reboot. Without
	// a trial, the agent confirms the slot once the node is Ready and passes the hook's health check.
	// +optional
	Trial *Trial `json:"trial,omitempty"`
}

// NodeRules are the settings of an OSUpgrade that still apply once a node has been told to reboot, other than those in its Trial.
type NodeRules struct {
	// +optional
	Gate Gate `json:"gate,omitzero"`
	// +optional
	Drain Drain `json:"drain,omitzero"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s"
	// +optional
	NodeTimeout *metav1.Duration `json:"nodeTimeout,omitempty"`
}

// GoBack describes a node's rollback from a bad image.
type GoBack struct {
	// Version is the OS version to return to.
	// +kubebuilder:validation:MaxLength=128
	Version string `json:"version"`
	// Cause is why the node is rolled back.
	Cause string `json:"cause"`
	// Suspect is what the attempt's cause will be, unless the fault is also found on the old image.
	// +optional
	Suspect Cause `json:"suspect,omitempty"`
	// Silent is set if the fault is only that the node stopped answering, as it would with no power.
	// +optional
	Silent bool `json:"silent,omitempty"`
	// Workload is the workload that failed, if any.
	// +optional
	Workload WorkloadRef `json:"workload,omitzero"`
	// RanSeconds is how long that workload's container last ran before it exited, if it did.
	// +optional
	RanSeconds int64 `json:"ranSeconds,omitempty"`
	// Pod is the NAMESPACE/NAME of the pod that failed, if any. The agent keeps the end of that pod's log.
	// +kubebuilder:validation:MaxLength=317
	// +optional
	Pod string `json:"pod,omitempty"`
	// AwaitDeadlineSeconds is set in a drill. If the board's fallback deadline has not rebooted the node after this long, the agent reboots
	// the node.
	// +kubebuilder:validation:Minimum=0
	// +optional
	AwaitDeadlineSeconds int64 `json:"awaitDeadlineSeconds,omitempty"`
}

// IsDrill reports whether the rollback is part of a drill, in which the board's fallback deadline should reboot the node into the old
// image. It returns false if b is nil.
func (b *GoBack) IsDrill() bool { return b != nil && b.AwaitDeadlineSeconds > 0 }

// RebootOrder records a node's state at the time when the controller requested its reboot.
type RebootOrder struct {
	// At is when the request was made.
	At metav1.Time `json:"at"`
	// BootID is the node's boot ID when the request was made.
	// +optional
	BootID string `json:"bootID,omitempty"`
	// FromVersion is the version that the node would fall back to.
	// +optional
	FromVersion string `json:"fromVersion,omitempty"`
}

// Image is one OS image.
type Image struct {
	// Version is the OS version that a node reports when it runs the image.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Version string `json:"version"`

	// URL is an http, https or file address of a raw, gzip, zstd, xz or bzip2 image.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^(https?|file)://.+`
	// +optional
	URL string `json:"url,omitempty"`

	// Checksum is the checksum of the file before decompression, as "sha256:HEX".
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-fA-F]{64}$`
	// +optional
	Checksum string `json:"checksum,omitempty"`

	// Index is the checksum of the chunk index in a file that "catalog add" wrote, as "sha256:HEX". If it is set, the
	// node fetches only the chunks that it lacks.
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-fA-F]{64}$`
	// +optional
	Index string `json:"index,omitempty"`

	// Patches let a node build its missing chunks out of an older image. They are used only if index is set.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Patches []Patch `json:"patches,omitempty"`

	// Pull lists the container images that this version starts. While a node stages, it pulls those of which it has another tag.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=512
	// +listType=atomic
	// +optional
	Pull []string `json:"pull,omitempty"`

	// CABundle holds PEM certificates to trust in addition to the system's certificates.
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	CABundle string `json:"caBundle,omitempty"`
}

// Request returns the action of the current attempt, and the version that the node must run afterwards. The version is empty for a Reboot.
func (p *OSUpgradeProgress) Request() (action Action, version string) {
	if back := p.Spec.GoBack; back != nil {
		return ActionRollback, back.Version
	}
	return p.Spec.Action.OrDefault(), p.Spec.Image.Version
}

// CurrentPhase returns the phase of the current attempt. It returns NodePending if the controller has not reported on that attempt yet.
func (p *OSUpgradeProgress) CurrentPhase() NodePhase {
	if p.Status.Phase == "" || max(p.Status.Attempt, 1) != p.Spec.Attempt {
		return NodePending
	}
	return p.Status.Phase
}

// CurrentState returns the agent's state in the current attempt, or "" if the agent has not reported on that attempt yet.
func (p *OSUpgradeProgress) CurrentState() AgentState {
	if a := p.Status.Agent; a != nil && a.Attempt == p.Spec.Attempt {
		return a.State
	}
	return ""
}

// Finished reports whether the controller or the agent has reported a final result for the current attempt.
func (p *OSUpgradeProgress) Finished() bool {
	phase, state := p.CurrentPhase(), p.CurrentState()
	return phase.Done() || phase.IsFailure() || state == AgentBooted || state == AgentFailed
}

// Restored reports whether p was created by the controller, and later restored from a backup without its status. The controller sets
// spec.step only after creating an object, so only a restored copy has spec.step set at metadata.generation 1.
func (p *OSUpgradeProgress) Restored() bool {
	return p.Labels[UpgradeUIDLabel] != "" && p.Generation == 1 && p.Spec.Step != "" && p.Status.Phase == "" && p.Status.Agent == nil
}

// HasRebooted reports whether a progress object shows that its node was told to reboot, in the current attempt or an earlier attempt.
func (p *OSUpgradeProgress) HasRebooted() bool {
	gateBegan := p.Status.Gate != nil && p.Status.Gate.Since != nil
	wasTold := p.Spec.Boots > 0 || p.Spec.Order != nil || p.Spec.GoBack != nil
	return wasTold || gateBegan || p.CurrentPhase() == NodeSucceeded
}

// WasUpToDate reports whether a node was skipped because it needed no work, and not because someone gave it up.
func (p *OSUpgradeProgress) WasUpToDate() bool {
	reason := p.Status.Reason
	return p.CurrentPhase() == NodeSkipped && (reason == ReasonUpToDate || reason == ReasonAwaitingAgent)
}
