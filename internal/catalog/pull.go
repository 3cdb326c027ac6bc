package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// These limits must match those in the CRDs' schema.
const maxPulls, maxReferenceBytes = 128, 512

// pull validates the entry's container images.
func (e Entry) pull() (images []string, err error) {
	if len(e.Pull) > maxPulls {
		return nil, fmt.Errorf("the entry lists %d container images to pull, but the limit is %d", len(e.Pull), maxPulls)
	}
	for _, image := range e.Pull {
		image = strings.TrimSpace(image)
		if _, err := name.ParseReference(image); err != nil || len(image) > maxReferenceBytes {
			return nil, fmt.Errorf("%q is not a container image such as quay.io/k0sproject/coredns:1.13.2", text.Clip(text.HideSecrets(image), 80))
		}
		if !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images, nil
}

// ParsePullList returns the images in a file that has one on each line, as k3s-images.txt does. Blank lines and comments are left out.
func ParsePullList(content string) ([]string, error) {
	var e Entry
	for line := range strings.Lines(content) {
		if image, _, _ := strings.Cut(line, "#"); strings.TrimSpace(image) != "" {
			e.Pull = append(e.Pull, image)
		}
	}
	if len(e.Pull) == 0 {
		return nil, errors.New("the file lists no container image")
	}
	return e.pull()
}
