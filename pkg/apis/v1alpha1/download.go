package v1alpha1

// Download configures how an agent fetches an image.
type Download struct {
	// LimitRate limits the download from the server, in bytes per second. 0 means no limit. A change applies at once.
	// +kubebuilder:validation:Minimum=0
	// +optional
	LimitRate int64 `json:"limitRate,omitempty"`

	// PeerToken authenticates the agent and its peers to each other. Without a token, the agent serves nothing to peers.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	PeerToken string `json:"peerToken,omitempty"`

	// Peers are nodes that have the image. They are tried in order, before the server. The controller does not disrupt
	// the first peer during the download.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Peers []Peer `json:"peers,omitempty"`
}

// Peer is the agent of another node, from which the image can be copied.
type Peer struct {
	// NodeName is the name of the peer's node.
	// +kubebuilder:validation:MaxLength=253
	NodeName string `json:"nodeName"`
	// Address is the peer's IP address and port.
	// +kubebuilder:validation:MaxLength=64
	Address string `json:"address"`
}

// Sources counts an image's bytes by where they came from. Sizes are as in the image file, before decompression.
type Sources struct {
	// IdleSlot counts the bytes that the idle slot already held, such as from an earlier attempt.
	// +optional
	IdleSlot int64 `json:"idleSlot,omitempty"`
	// RunningSlot counts the bytes copied from the running slot, plus the bytes saved by using a patch.
	// +optional
	RunningSlot int64 `json:"runningSlot,omitempty"`
	// Peers counts the bytes that other nodes sent.
	// +optional
	Peers int64 `json:"peers,omitempty"`
	// Server counts the bytes that were downloaded from the server.
	// +optional
	Server int64 `json:"server,omitempty"`
}

// MaxPatches is the maximum number of patches for one image.
const MaxPatches = 8

// Patch describes a file that lets a node build a new image from an older image. "catalog add --from" writes patches.
type Patch struct {
	// From is the version of the older image, if the catalog knows it.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	From string `json:"from,omitempty"`
	// Suffix is appended to the path of the image's URL to give the patch's URL.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-.0-9A-Za-z_]+$`
	Suffix string `json:"suffix"`
	// Index is the checksum of the patch's own index, as "sha256:HEX".
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-fA-F]{64}$`
	Index string `json:"index"`
	// Size is the patch's size in bytes.
	// +kubebuilder:validation:Minimum=1
	Size int64 `json:"size"`
	// Total is the download size in bytes for a node on the older image: the patch plus the image's index.
	// +optional
	Total int64 `json:"total,omitempty"`
}
