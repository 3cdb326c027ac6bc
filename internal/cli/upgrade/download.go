package upgrade

import (
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Download is the amount of data that a rollout will fetch from the servers that host its images.
type Download struct {
	Bytes int64
	// AtMost is set if Bytes is only an upper bound. This happens when a node fetches a chunked image without a patch: the node downloads
	// only the chunks that it lacks, but Bytes counts the whole file.
	AtMost bool
}

// ServedFile holds what an HTTP server reports about an image file: its size, and whether range requests are supported.
type ServedFile struct {
	// Size is 0 if it is not known.
	Size   int64
	Ranges bool
}

// Download adds up the bytes that the nodes will fetch from the servers. If a group of nodes can copy an image from each other, only the
// group's first node is counted. The argument `files` maps each image's URL to the server's description of that file. The result
// `known` is false if a needed file size is unknown, or if there is nothing to fetch.
func (p *Preview) Download(spec v1alpha1.OSUpgradeSpec, files map[string]ServedFile) (total Download, known bool) {
	supplied := map[rollout.Site]bool{}
	for _, node := range p.Nodes {
		if !node.changes() || supplied[node.Site] {
			continue
		}
		image, file := node.Target, files[node.Target.URL]
		chunked := image.Index != "" && (file.Ranges || file.Size == 0)
		patch := slices.IndexFunc(image.Patches, func(patch v1alpha1.Patch) bool { return releases.SameVersion(patch.From, node.Version) })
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
