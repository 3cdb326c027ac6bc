package rollout

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// AnyArchitecture is the key in Release.Images for an image whose catalog entry specifies no architecture.
const AnyArchitecture = ""

// Release is what a catalog lists under one version. A rollback or a reboot needs no image, and uses the zero Release.
type Release struct {
	Version string
	// Kubernetes is the release's Kubernetes version. It is set only if Version is a release name, such as 2026.12.1, rather than a
	// Kubernetes version.
	Kubernetes string
	// Images maps an architecture to its image. It is empty if the catalog has not been read yet.
	Images map[string]v1alpha1.Image
}

// ReleaseOf returns the release that an upgrade's status records. The status records no URLs and no patches.
func ReleaseOf(status v1alpha1.OSUpgradeStatus) Release {
	r := Release{Version: status.Version, Kubernetes: status.Kubernetes, Images: map[string]v1alpha1.Image{}}
	for arch, checksum := range status.Checksums {
		r.Images[arch] = v1alpha1.Image{Version: r.Version, Checksum: checksum, Index: status.Indexes[checksum]}
	}
	if status.Checksum != "" {
		r.Images[AnyArchitecture] = v1alpha1.Image{Version: r.Version, Checksum: status.Checksum, Index: status.Indexes[status.Checksum]}
	}
	return r
}

func (r Release) pin(status *v1alpha1.OSUpgradeStatus) {
	status.Version, status.Kubernetes, status.Checksum, status.Checksums, status.Indexes = r.Version, r.Kubernetes, "", nil, nil
	for arch, image := range r.Images {
		if arch == AnyArchitecture {
			status.Checksum = image.Checksum
		} else {
			status.Checksums = with(status.Checksums, arch, image.Checksum)
		}
		if image.Index != "" {
			status.Indexes = with(status.Indexes, image.Checksum, image.Index)
		}
	}
}

// with sets a key in m and returns the map. It creates the map if m is nil, so a status field that has no entries can stay nil. This
// matters when statuses are compared, because an empty map is read back from the API server as nil.
func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// Pinned returns the release that an upgrade's status records. The status holds no URLs or patches, so Pinned takes those from r.
// Everything else, including the checksum of each image's chunk index, comes from the status. The second result reports whether r has the
// same checksums as the status.
func (r Release) Pinned(status v1alpha1.OSUpgradeStatus) (_ Release, same bool) {
	pinned := ReleaseOf(status)
	same = maps.EqualFunc(r.Images, pinned.Images, func(a, b v1alpha1.Image) bool { return a.Checksum == b.Checksum })
	for arch, image := range pinned.Images {
		// The status does not need to record the patches, because the image that a patch produces is checked against the chunk index, whose
		// checksum the status does record.
		image.URL, image.Patches = r.Images[arch].URL, r.Images[arch].Patches
		pinned.Images[arch] = image
	}
	return pinned, same
}

// For returns the image for a node's architecture or, if there is none, the image for AnyArchitecture. If the release has neither, only the
// result's Version is set. The node may be nil.
func (r Release) For(node *corev1.Node) v1alpha1.Image {
	for _, arch := range []string{architecture(node), AnyArchitecture} {
		if image, ok := r.Images[arch]; ok {
			return image
		}
	}
	return v1alpha1.Image{Version: r.Version}
}

func architecture(node *corev1.Node) string {
	if node == nil {
		return AnyArchitecture
	}
	return node.Status.NodeInfo.Architecture
}

// imageUsers maps an image's checksum to the first node that gets that image.
type imageUsers map[string]*corev1.Node

// check returns an error if the image has no checksum, which means that the catalog has no image for the node. It also returns an error if
// the same image has already been given to a node of another architecture.
func (u imageUsers) check(node *corev1.Node, image v1alpha1.Image) error {
	switch first := u[image.Checksum]; {
	case image.Checksum == "":
		return fmt.Errorf("the catalog has no image of %s for %s, the architecture of node %s: add an image, or exclude the node", image.Version, architecture(node), node.Name)
	case first != nil && architecture(first) != architecture(node):
		return fmt.Errorf("node %s (%s) and node %s (%s) would get the same image, but their architectures differ: "+
			"set arch on each entry of the catalog, or select the nodes of one architecture",
			first.Name, architecture(first), node.Name, architecture(node))
	}
	return nil
}

func (u imageUsers) add(node *corev1.Node, image v1alpha1.Image) {
	if u[image.Checksum] == nil {
		u[image.Checksum] = node
	}
}
