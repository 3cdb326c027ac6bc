package v1alpha1

import "k8s.io/apimachinery/pkg/types"

// Cause says whose fault a failed attempt was.
//
// +kubebuilder:validation:Enum=Image;Site;Unknown
type Cause string

// The values of Cause.
const (
	// CauseImage means that a fault appeared on the new image, and is absent on the old one.
	CauseImage Cause = "Image"
	// CauseSite means that the fault was there before, is also on the old image, or involves no image.
	CauseSite Cause = "Site"
	// CauseUnknown means that there is no evidence either way. A power cut and an image that does not boot look the same.
	CauseUnknown Cause = "Unknown"
)

// MaxBoots is how many times a policy boots one image on one node.
const MaxBoots = 3

// Evidence is what an agent knows about a failed boot, once its node is back on the old image.
//
// +kubebuilder:validation:Enum=Fault;FaultRemains;Connected
type Evidence string

// The values of Evidence.
const (
	// EvidenceFault means that the new image panicked, ran no kubelet, or failed a health check that the old image passes.
	EvidenceFault Evidence = "Fault"
	// EvidenceFaultRemains means that the board's health check fails on both images.
	EvidenceFaultRemains Evidence = "FaultRemains"
	// EvidenceConnected means that the node had power and reached the API server throughout its trial.
	EvidenceConnected Evidence = "Connected"
)

// WorkloadRef selects the pods of one owner and revision.
type WorkloadRef struct {
	// +optional
	Namespace string    `json:"namespace,omitempty"`
	Owner     types.UID `json:"owner"`
	// Revision is a label selector for the pods' revision, or "" if they have no revision label.
	// +optional
	Revision string `json:"revision,omitempty"`
}

// Cause returns the cause of the current attempt's failure, or "" if the attempt has not failed. A failure that was stored with no cause
// counts against the image if the node had been told to reboot, so that an image which was rejected for it stays rejected.
func (p *OSUpgradeProgress) Cause() Cause {
	phase := p.CurrentPhase()
	givenUp := phase == NodeSkipped && !p.WasUpToDate()
	switch {
	case !phase.IsFailure() && !givenUp:
		return ""
	case p.Status.Cause != "":
		return p.Status.Cause
	case p.HasRebooted():
		return CauseImage
	case givenUp:
		return ""
	}
	return CauseSite
}
