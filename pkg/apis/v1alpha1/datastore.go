package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Program is what the hook from "hook install" upgrades.
//
// +kubebuilder:validation:MaxLength=32
type Program string

// The values of Program.
const (
	ProgramK3s     Program = "k3s"
	ProgramK0s     Program = "k0s"
	ProgramKubelet Program = "kubelet"
)

// IsDistribution reports whether the program can hold a control plane and its datastore.
func (p Program) IsDistribution() bool { return p == ProgramK3s || p == ProgramK0s }

// Datastore is the cluster's data on a k3s or k0s server.
type Datastore struct {
	// Path is SQLite's file, or etcd's folder "member".
	// +kubebuilder:validation:MaxLength=4096
	Path string `json:"path"`
	// Shared is set if etcd has members on other machines.
	// +optional
	Shared bool `json:"shared,omitempty"`
	// NoRoom says how much space is needed for a copy, if that much is not free.
	// +kubebuilder:validation:MaxLength=8192
	// +optional
	NoRoom string `json:"noRoom,omitempty"`
}

// Restore says that a fallback has put back the copy of the datastore that was made before a trial.
type Restore struct {
	// To is the time that the cluster's state went back to, by the node's clock.
	To metav1.Time `json:"to"`
	// NewerData is the folder on the node that holds the datastore as the trial left it.
	// +kubebuilder:validation:MaxLength=4096
	NewerData string `json:"newerData"`
	// SentBack is the controller's request to go back, if it had made one. The restore has taken that request out of the cluster.
	// +optional
	SentBack GoBack `json:"sentBack,omitzero"`
}

// HasHappened reports whether r is set.
func (r Restore) HasHappened() bool { return r.NewerData != "" }
