package plugin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/cli/view"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// showPreview prints what a person is asked to agree to.
func (a *app) showPreview(ctx context.Context, spec v1alpha1.OSUpgradeSpec, preview *upgrade.Preview) {
	var descriptions, unfetchable []string
	for _, image := range preview.Images() {
		description, err := describeImage(ctx, image, spec.CABundle)
		descriptions = append(descriptions, description)
		if err != nil {
			unfetchable = append(unfetchable, fmt.Sprintf("the image cannot be fetched from here, though the nodes may fare better: %v", err))
		}
	}
	lines, warnings := view.Plan(a.err, spec, preview, a.cluster(), descriptions)
	a.err.SayAll(lines)
	a.warn(append(unfetchable, warnings...)...)
}

// describeImage gives an image's address and size. It fails if a server answers, and not with the image.
func describeImage(ctx context.Context, image v1alpha1.Image, caBundle string) (string, error) {
	address := image.URL
	if strings.HasPrefix(address, "file:") {
		return download.Redact(address) + ", on each node", nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var file download.FileInfo
	client, err := download.NewClient(caBundle)
	if err == nil {
		file, err = download.Stat(ctx, client, address)
	}
	switch size := text.Bytes(file.Size); {
	case file.Ranges && image.Index != "":
		return fmt.Sprintf("%s, %s, of which each node fetches what it lacks", download.Redact(address), size), nil
	case err == nil && image.Index != "":
		if file.Size == 0 {
			size = "the whole file"
		}
		return fmt.Sprintf("%s, %s for each node, because the server serves no ranges", download.Redact(address), size), nil
	case file.Size > 0:
		return fmt.Sprintf("%s, %s for each node", download.Redact(address), size), nil
	case download.Unreachable(err):
		return download.Redact(address) + ", which cannot be reached from here", nil
	}
	return download.Redact(address) + ", of unknown size", err
}
