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

// patchPatience is how long a patch's file may fail before the agent asks whether the whole server is away.
const patchPatience = 30 * time.Second

// patchIndexPath keeps the last patch's index for a restart. It is checked whenever it is read, so it may be torn or lost.
var patchIndexPath = path.Join(component.AgentStateDir, "patch-index")

// patchFile is one of an image's patches.
type patchFile struct {
	*download.Remote

	listed v1alpha1.Patch
	image  *chunk.Index
	host   host
}

// patches returns the patches from the running version. If there is none, any other may still fit in part.
func (r *reconciliation) patches(imageFile *download.Remote, image *chunk.Index) (patches []delta.Patch) {
	listed := r.object.Spec.Image.Patches
	fits := func(patch v1alpha1.Patch) bool { return rollout.SameVersion(patch.From, r.version) }
	for _, patch := range listed {
		if fits(patch) || !slices.ContainsFunc(listed, fits) {
			file := imageFile.Beside(patch.Suffix)
			file.Patience = cmp.Or(r.patience, patchPatience)
			patches = append(patches, patchFile{Remote: file, listed: patch, image: image, host: r.host})
		}
	}
	return patches
}

// Index reads the end of the patch, unless an earlier start has kept that.
func (p patchFile) Index(ctx context.Context) (*chunkpatch.Index, error) {
	keptAt, err := p.host.path(patchIndexPath)
	if err != nil {
		return nil, err
	}
	kept, _ := os.ReadFile(keptAt) // there may be none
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
		_ = os.WriteFile(keptAt, encoded, 0o600) // without it, a restart only fetches the index again
	}
	return index, err
}
