package agent

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/agent/delta"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunkpatch"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// patchRetryTimeout is how long a failing request for a patch is retried. After that, the agent requests the image file instead of the
// patch. That request shows whether the whole server is down, or only the patch is unavailable.
const patchRetryTimeout = 30 * time.Second

// patchIndexPath is the file that caches the index of the most recent patch, so that the agent can reuse the index after a restart. The
// index is verified on every read, so a partly written or lost file does no harm.
var patchIndexPath = path.Join(component.AgentStateDir, "patch-index")

// patchFile is one of an image's patches.
type patchFile struct {
	*download.Remote

	listed v1alpha1.Patch
	image  *chunk.Index
	host   host
}

// patches returns those of the image's patches that were made from the running OS version. If there are none, it returns all the patches,
// because parts of a patch that was made from another version may still apply.
func (r stager) patches(imageFile *download.Remote, image *chunk.Index) (patches []delta.Patch) {
	listed := r.object.Spec.Image.Patches
	fits := func(patch v1alpha1.Patch) bool { return releases.SameVersion(patch.From, r.version) }
	for _, patch := range listed {
		if fits(patch) || !slices.ContainsFunc(listed, fits) {
			file := imageFile.Beside(patch.Suffix)
			file.RetryTimeout = cmp.Or(r.retryTimeout, patchRetryTimeout)
			patches = append(patches, patchFile{Remote: file, listed: patch, image: image, host: r.host})
		}
	}
	return patches
}

// Index returns the patch's index. It uses the cached index if that is valid for this patch, and otherwise downloads the index from the end
// of the patch file.
func (p patchFile) Index(ctx context.Context) (*chunkpatch.Index, error) {
	keptAt, err := p.host.path(patchIndexPath)
	if err != nil {
		return nil, err
	}
	kept, _ := os.ReadFile(keptAt) // the file may not exist
	if index, err := chunkpatch.ParseIndex(kept, p.listed.Index, p.image); err == nil {
		return index, nil
	}
	end := func(size int64) ([]byte, error) { return p.ReadRange(ctx, max(p.listed.Size-size, 0), p.listed.Size) }
	footer, err := end(int64(chunkpatch.FooterSize))
	if err != nil {
		return nil, err
	}
	size, err := chunkpatch.IndexSize(footer)
	if err != nil {
		return nil, err
	}
	encoded, err := end(size)
	if err != nil {
		return nil, err
	}
	index, err := chunkpatch.ParseIndex(encoded, p.listed.Index, p.image)
	if err == nil {
		// A failed write is ignored. It only means that the index must be downloaded again after a restart.
		_ = os.WriteFile(keptAt, encoded, 0o600)
	}
	return index, err
}
