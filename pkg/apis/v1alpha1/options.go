package v1alpha1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// These constants repeat the defaults in the CRD's schema, for code that has no spec to read them from. For example, after an upgrade has
// been deleted, its spec is gone, but the controller still needs timeouts for the nodes that the upgrade left unfinished.
const (
	DefaultNodeTimeout  = 30 * time.Minute
	DefaultDrainTimeout = 10 * time.Minute
	DefaultGateTimeout  = 10 * time.Minute
	DefaultSoak         = 2 * time.Minute
)

// DefaultInterval repeats the default of a policy's spec.interval.
const DefaultInterval = time.Hour

// RolloutOptions control a rollout's downloads, pace and safety checks.
type RolloutOptions struct {
	// CABundle holds PEM certificates to trust, in addition to the system's, when fetching the catalog and the image.
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	CABundle string `json:"caBundle,omitempty"`

	// LimitRate limits each node's download from the image's server, in bytes per second. It may be changed at any time.
	// +kubebuilder:validation:XValidation:rule="self == 0 || self >= 1000",message="must be at least 1000, or 0 for no limit"
	// +optional
	LimitRate int64 `json:"limitRate,omitempty"`

	// NoPeers makes every node fetch from the server, never from another node.
	// +optional
	NoPeers bool `json:"noPeers,omitempty"`

	// MaxUnavailable is how many nodes may be disrupted or NotReady at once: a number, or a percentage of the selected nodes. A percentage is
	// rounded down, but never below 1 node.
	// +kubebuilder:default=1
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? (self >= 1 && self <= 100000) : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a number from 1 to 100000, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// Paused stops new node disruptions, but lets current ones finish. Staging continues, and overwrites the image that a rollback would
	// boot.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Drain configures how pods are evicted from a node.
	// +kubebuilder:default={}
	// +optional
	Drain Drain `json:"drain,omitzero"`

	// Gate configures how pod readiness is checked after a node's drain and after its reboot.
	// +kubebuilder:default={}
	// +optional
	Gate Gate `json:"gate,omitzero"`

	// BeforeNode names a CronJob in the controller's namespace. A Job from its template must complete before each node is cordoned.
	// +kubebuilder:validation:MaxLength=52
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	BeforeNode string `json:"beforeNode,omitempty"`

	// AfterNode names a CronJob in the controller's namespace. A Job from its template runs once a rebooted node's pods are ready. The node
	// passes only if the Job completes.
	// +kubebuilder:validation:MaxLength=52
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	AfterNode string `json:"afterNode,omitempty"`

	// Canary pauses the rollout once this many nodes have succeeded. Until then, no other node stages the image. Unset it to resume.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Canary int32 `json:"canary,omitempty"`

	// NodeTimeout limits each of these: the wait for a node to be Ready after a reboot request, a stall in staging, and the beforeNode Job.
	// +kubebuilder:default="30m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30m"
	// +optional
	NodeTimeout *metav1.Duration `json:"nodeTimeout,omitempty"`

	// Soak is how long a rebooted node and its workloads must stay Ready before the new image is made permanent.
	// +kubebuilder:default="2m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration such as 5m"
	// +optional
	Soak *metav1.Duration `json:"soak,omitempty"`

	// Windows are the times at which a node's disruption may start. An empty list means any time.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Windows []Window `json:"windows,omitempty"`

	// AllowSkew permits skipping a Kubernetes minor version, and running workers on a newer minor version than the control plane.
	// +optional
	AllowSkew bool `json:"allowSkew,omitempty"`

	// SkipNodes lists nodes to exclude. They do not count against maxUnavailable.
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	// +optional
	SkipNodes []string `json:"skipNodes,omitempty"`
}

// Gate configures the health checks that each node must pass. The pods that were ready before the node's drain must become ready again.
type Gate struct {
	// Skip turns off the test pod and all pod checks. The node must still stay Ready for the soak period.
	// +optional
	Skip bool `json:"skip,omitempty"`

	// Timeout is how long pods may take to be ready again. It applies separately after the drain and after the reboot, and also limits the
	// afterNode Job.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 10m"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// OnFailure says what a node does if its workloads fail: roll back (Rollback, the default) or keep the new image (Halt). The rollout
	// halts either way. Even with Halt, a node on trial rolls back on a node fault, such as NotReady.
	// +optional
	OnFailure GateFailurePolicy `json:"onFailure,omitempty"`
}

// GateFailurePolicy says whether a node whose workloads fail the gate is rolled back or keeps the new image.
//
// +kubebuilder:validation:Enum=Rollback;Halt
type GateFailurePolicy string

// The values of GateFailurePolicy. The rollout halts with either value.
const (
	GateRollback GateFailurePolicy = "Rollback"
	GateHalt     GateFailurePolicy = "Halt"
)

// Drain configures how pods are evicted from a node.
type Drain struct {
	// Timeout is how long a node's drain may take.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 10m"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// Skip turns off the drain, so nodes reboot with their pods.
	// +optional
	Skip bool `json:"skip,omitempty"`

	// Force also evicts pods that no controller would replace. Without it, they stay on the node through its reboot.
	// +optional
	Force bool `json:"force,omitempty"`

	// DeleteEmptyDirData also evicts pods with an emptyDir, whose data is lost. Without it, they stay on the node through its reboot.
	// +optional
	DeleteEmptyDirData bool `json:"deleteEmptyDirData,omitempty"`

	// PodSelector limits eviction to the pods that match. Other pods remain on the node during the reboot.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
}

// Window is a weekly maintenance window, in wall-clock time.
type Window struct {
	// Days are the days on which the window opens, such as Sat or Mon-Fri. An empty list means every day.
	// +kubebuilder:validation:MaxItems=7
	// +kubebuilder:validation:items:Pattern=`^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)(-(Mon|Tue|Wed|Thu|Fri|Sat|Sun))?$`
	// +listType=atomic
	// +optional
	Days []string `json:"days,omitempty"`

	// Start is when the window opens, as HH:MM.
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	Start string `json:"start"`

	// End is when the window closes, as HH:MM. If End is not after Start, the window closes on the next day.
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	End string `json:"end"`

	// TimeZone is an IANA name, such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self != 'Local' && !self.contains(':') && timestamp('2026-01-01T00:00:00Z').getHours(self) >= 0",message="must be an IANA time zone such as Europe/Berlin"
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// WithDefaults fills in what the API server fills in for an upgrade, but not for a policy that has no template.
func (o RolloutOptions) WithDefaults() RolloutOptions {
	o.MaxUnavailable = cmp.Or(o.MaxUnavailable, new(intstr.FromInt32(1)))
	o.NodeTimeout = cmp.Or(o.NodeTimeout, &metav1.Duration{Duration: DefaultNodeTimeout})
	o.Soak = cmp.Or(o.Soak, &metav1.Duration{Duration: DefaultSoak})
	o.Drain.Timeout = cmp.Or(o.Drain.Timeout, &metav1.Duration{Duration: DefaultDrainTimeout})
	o.Gate.Timeout = cmp.Or(o.Gate.Timeout, &metav1.Duration{Duration: DefaultGateTimeout})
	return o
}
