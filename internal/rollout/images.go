package rollout

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// imageUsers maps an image's checksum to the first node that gets that image.
type imageUsers map[string]*corev1.Node

// check returns an error if the image has no checksum, which means that the catalog has no image for the node. It also returns an error if
// the same image has already been given to a node of another architecture.
func (u imageUsers) check(node *corev1.Node, image v1alpha1.Image) error {
	switch first := u[image.Checksum]; {
	case image.Checksum == "":
		return fmt.Errorf("the catalog has no image of %s for %s, the architecture of node %s: add an image, or exclude the node", image.Version, node.Status.NodeInfo.Architecture, node.Name)
	case first != nil && first.Status.NodeInfo.Architecture != node.Status.NodeInfo.Architecture:
		return fmt.Errorf("node %s (%s) and node %s (%s) would get the same image, but their architectures differ: "+
			"set arch on each entry of the catalog, or select the nodes of one architecture",
			first.Name, first.Status.NodeInfo.Architecture, node.Name, node.Status.NodeInfo.Architecture)
	}
	return nil
}

func (u imageUsers) add(node *corev1.Node, image v1alpha1.Image) {
	if u[image.Checksum] == nil {
		u[image.Checksum] = node
	}
}
