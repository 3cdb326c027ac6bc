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
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// patchRetryTimeout is how long requests for a patch may fail before the agent checks whether the whole server is down.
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

// patches returns the image's patches that start from the running version. If there is no such patch, all the patches are returned,
// because parts of a patch from another version may still apply.
func (r *reconciliation) patches(imageFile *download.Remote, image *chunk.Index) (patches []delta.Patch) {
	listed := r.object.Spec.Image.Patches
	fits := func(patch v1alpha1.Patch) bool { return rollout.SameVersion(patch.From, r.version) }
	for _, patch := range listed {
		if fits(patch) || !slices.ContainsFunc(listed, fits) {
			file := imageFile.Beside(patch.Suffix)
			file.Patience = cmp.Or(r.retryTimeout, patchRetryTimeout)
			patches = append(patches, patchFile{Remote: file, listed: patch, image: image, host: r.host})
		}
	}
	return patches
}

// Index downloads the index from the end of the patch, unless the index is already cached.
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
		_ = os.WriteFile(keptAt, encoded, 0o600) // without the cache, a restart only has to fetch the index again
	}
	return index, err
}
