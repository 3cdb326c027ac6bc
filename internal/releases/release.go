// Package releases describes the releases of an OS, and compares their versions.
package releases

import (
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
