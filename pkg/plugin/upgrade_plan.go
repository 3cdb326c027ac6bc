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

// showPreview prints the plan that the user is asked to confirm.
func (a *app) showPreview(ctx context.Context, spec v1alpha1.OSUpgradeSpec, preview *upgrade.Preview) {
	var facts [][]string
	var unfetchable []string
	files := map[string]upgrade.ServedFile{}
	for _, image := range preview.Images() {
		file, description, err := describeImage(ctx, image, spec.CABundle)
		files[image.URL] = upgrade.ServedFile{Size: file.Size, Ranges: file.Ranges}
		facts = append(facts, []string{"Image:", description})
		if err != nil {
			unfetchable = append(unfetchable, fmt.Sprintf("the image cannot be fetched from this machine, but the nodes may still be able to fetch it: %v", err))
		}
	}
	if total, known := preview.Download(spec, files); known {
		facts = append(facts, []string{"Download:", view.Download(total)})
	}
	lines, warnings := view.Plan(a.err, spec, preview, a.cluster(), facts)
	a.err.SayAll(lines)
	a.warn(append(unfetchable, warnings...)...)
}

// describeImage asks an image's HTTP server for the file's size, and whether it supports range requests. It returns the answer, and a
// description for the user that gives the image's address and size. It returns an error if the server answers with a failure, such as 404,
// or if TLS fails. A server that cannot be reached is not an error.
func describeImage(ctx context.Context, image v1alpha1.Image, caBundle string) (file download.FileInfo, description string, err error) {
	address := download.Redact(image.URL)
	if strings.HasPrefix(image.URL, "file:") {
		return file, address + ", a local file on each node", nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := download.NewClient(caBundle)
	if err == nil {
		file, err = download.Stat(ctx, client, image.URL)
	}
	switch size := text.Bytes(file.Size); {
	case file.Ranges && image.Index != "":
		return file, fmt.Sprintf("%s, %s, of which each node fetches only the parts that it lacks", address, size), nil
	case err == nil && image.Index != "":
		if file.Size == 0 {
			size = "the whole file"
		}
		return file, fmt.Sprintf("%s, %s for each node; the server does not support range requests, so nodes cannot fetch only the parts that they lack", address, size), nil
	case file.Size > 0:
		return file, fmt.Sprintf("%s, %s for each node", address, size), nil
	case download.Unreachable(err):
		return file, address + ", which cannot be reached from this machine", nil
	}
	return file, address + ", of unknown size", err
}
