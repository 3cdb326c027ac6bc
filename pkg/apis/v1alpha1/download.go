package v1alpha1

// Download says how an agent is to fetch an image.
type Download struct {
	// LimitRate is the most bytes a second to take from the server. It counts at once when it changes.
	// +kubebuilder:validation:Minimum=0
	// +optional
	LimitRate int64 `json:"limitRate,omitempty"`

	// PeerToken is what the agent shows its peers, and asks of them. Without one it serves nothing.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	PeerToken string `json:"peerToken,omitempty"`

	// Peers have the image, and are asked in turn before the server. The first is not disrupted meanwhile.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Peers []Peer `json:"peers,omitempty"`
}

// Peer is another node's agent.
type Peer struct {
	// NodeName is its node.
	// +kubebuilder:validation:MaxLength=253
	NodeName string `json:"nodeName"`
	// Address is its IP and port.
	// +kubebuilder:validation:MaxLength=64
	Address string `json:"address"`
}

// Sources counts an image's chunks by where they came from, each at its size in the file.
type Sources struct {
	// IdleSlot includes what an earlier attempt, or this one before a restart, left there.
	// +optional
	IdleSlot int64 `json:"idleSlot,omitempty"`
	// RunningSlot is what was copied from there.
	// +optional
	RunningSlot int64 `json:"runningSlot,omitempty"`
	// Peers is what other nodes sent.
	// +optional
	Peers int64 `json:"peers,omitempty"`
	// Server is what was downloaded.
	// +optional
	Server int64 `json:"server,omitempty"`
}
