package upgrade

import (
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Download is how much a rollout will fetch from the images' servers.
type Download struct {
	Bytes int64
	// AtMost is set if Bytes is an upper bound, because some node has no patch and fetches only the chunks that it lacks.
	AtMost bool
}

// ServedFile is what the server says of an image's file.
type ServedFile struct {
	// Size is 0 if it is not known.
	Size   int64
	Ranges bool
}

// Download adds up what each node will fetch, given the images' files by URL. It reports false if some size is not known.
func (p *Preview) Download(spec v1alpha1.OSUpgradeSpec, files map[string]ServedFile) (total Download, known bool) {
	supplied := map[rollout.Site]bool{}
	for _, node := range p.Nodes {
		if !node.changes() || supplied[node.Site] {
			continue
		}
		image, file := node.Target, files[node.Target.URL]
		chunked := image.Index != "" && (file.Ranges || file.Size == 0)
		patch := slices.IndexFunc(image.Patches, func(patch v1alpha1.Patch) bool { return rollout.SameVersion(patch.From, node.Version) })
		switch {
		case chunked && patch >= 0:
			total.Bytes += max(image.Patches[patch].Total, image.Patches[patch].Size)
		case file.Size == 0:
			return total, false
		default:
			total.Bytes, total.AtMost = total.Bytes+file.Size, total.AtMost || chunked
		}
		supplied[node.Site] = chunked && node.Site.IsKnown() && !spec.NoPeers
	}
	return total, total.Bytes > 0
}
