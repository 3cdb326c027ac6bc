package v1alpha1

// Download says how an agent is to fetch an image.
type Download struct {
	// LimitRate is the most bytes a second to download from the server. A change applies at once.
	// +kubebuilder:validation:Minimum=0
	// +optional
	LimitRate int64 `json:"limitRate,omitempty"`

	// PeerToken authenticates the agent and its peers to each other. Without it the agent serves nothing.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	PeerToken string `json:"peerToken,omitempty"`

	// Peers have the image, and are tried in order before the server. The first peer is not disrupted meanwhile.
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
	// IdleSlot is what the idle slot already held, such as from an earlier attempt or before a restart.
	// +optional
	IdleSlot int64 `json:"idleSlot,omitempty"`
	// RunningSlot is what was copied from the running slot, or saved by patching its data.
	// +optional
	RunningSlot int64 `json:"runningSlot,omitempty"`
	// Peers is what other nodes sent.
	// +optional
	Peers int64 `json:"peers,omitempty"`
	// Server is what was downloaded.
	// +optional
	Server int64 `json:"server,omitempty"`
}

// MaxPatches is how many patches an image may have.
const MaxPatches = 8

// Patch is a file that catalog add --from wrote.
type Patch struct {
	// From is the version of the older image, if the catalog knows it.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	From string `json:"from,omitempty"`
	// Suffix is appended to the path of the image's URL to give the patch's URL.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-.0-9A-Za-z_]+$`
	Suffix string `json:"suffix"`
	// Index is "sha256:HEX", of the index at the end of the patch.
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-fA-F]{64}$`
	Index string `json:"index"`
	// Size is the file's size in bytes.
	// +kubebuilder:validation:Minimum=1
	Size int64 `json:"size"`
	// Total is what a node that runs the older image fetches: the patch, and the image's index.
	// +optional
	Total int64 `json:"total,omitempty"`
}
