//go:build linux && !unit

package agent

import (
	"bytes"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunkpatch"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// newPatch returns a patch file that turns oldImage into the given packed image, and the catalog entry for that patch.
func newPatch(t *testing.T, to chunked) ([]byte, v1alpha1.Patch) {
	size := Must(chunk.IndexSize(to.Content[len(to.Content)-chunk.FooterSize:]))(t)
	index := Must(chunk.ParseIndex(to.Content[len(to.Content)-int(size):], to.index))(t)
	var file bytes.Buffer
	checksum := Must(chunkpatch.Write(&file, bytes.NewReader(oldImage), bytes.NewReader(to.image), index))(t)
	return file.Bytes(), v1alpha1.Patch{From: OldVersion, Suffix: ".patch", Index: checksum, Size: int64(file.Len())}
}

func TestAPatchSavesBytesAndABadOneCostsOnlyBytes(t *testing.T) {
	t.Parallel()
	c, image := newCluster(t), Relinked(oldImage)
	patch, listed := newPatch(t, newChunked(t, image))
	otherPatch, otherListed := newPatch(t, newChunked(t, unrelatedImage))
	damaged := bytes.Clone(patch)
	damaged[40] ^= 0xff
	serve := func(content []byte) http.HandlerFunc { return (&Served{Content: content}).ServeHTTP }
	fails := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	// These are limits, in KiB, on how much of the image file the agent may download. Downloads of the patch do not count.
	const little, half, all = 100, 1300, 2200

	for name, test := range map[string]struct {
		patch     http.HandlerFunc
		listed    v1alpha1.Patch
		spoilSlot bool
		atMostKiB int64
	}{
		"a good patch":                  {serve(patch), listed, false, little},
		"a running slot that's changed": {serve(patch), listed, true, half},
		"a damaged segment":             {serve(damaged), listed, false, half},
		"a truncated file":              {serve(patch[:len(patch)/2]), listed, false, all},
		"another file":                  {serve(otherPatch), listed, false, all},
		"another image's entry":         {serve(otherPatch), otherListed, false, all},
		"a missing file":                {fails(http.StatusNotFound), listed, false, all},
		"a file that always fails":      {fails(http.StatusBadGateway), listed, false, all},
	} {
		t.Run(name, func(t *testing.T) {
			b, file := newBoard(t, c), newChunked(t, image)
			b.write("board/features", "echo running; exit")
			if test.spoilSlot {
				slot := []byte(b.read("a"))
				copy(slot[1<<20:], "what the node has written")
				b.write("board/a", string(slot))
			}
			b.start(nil)
			url := b.serve(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.RequestURI() == "/image.patch?token=hunter2" {
					test.patch(w, r)
				} else {
					file.ServeHTTP(w, r)
				}
			})
			b.staged(b.orderPatched(url, file, test.listed), "b", file, test.atMostKiB)
		})
	}
}

func (b *board) orderPatched(url string, file chunked, patch v1alpha1.Patch) *v1alpha1.OSUpgradeProgress {
	b.t.Helper()
	image := v1alpha1.Image{URL: url, Checksum: Checksum(file.Content), Index: file.index, Patches: []v1alpha1.Patch{patch}}
	p := &v1alpha1.OSUpgradeProgress{Spec: v1alpha1.OSUpgradeProgressSpec{NodeName: b.node, Image: image}}
	// The label marks the object as part of a rollout, so the agent retries the download of the image without a time limit.
	p.GenerateName, p.Labels, p.Spec.Image.Version = b.node+"-", map[string]string{v1alpha1.UpgradeUIDLabel: "uid"}, NewVersion
	Check(b.t, b.Create(b.t.Context(), p))
	b.edit(p, func() { p.Spec.Step = stage })
	return p
}

func TestAnOutageThatOutlastsAPatchFilesRetriesIsWaitedOut(t *testing.T) {
	t.Parallel()
	b, file := newBoard(t, newCluster(t)), newChunked(t, Relinked(oldImage))
	content, listed := newPatch(t, file)
	patch := &Served{Content: content}
	var backAt atomic.Pointer[time.Time]
	b.write("board/features", "echo running; exit")
	b.start(nil)
	url := b.serve(func(w http.ResponseWriter, r *http.Request) {
		isPatch := strings.HasSuffix(r.URL.Path, ".patch")
		if isPatch {
			// The first request for the patch starts an outage of one second, which is ten times the agent's retry timeout in this test.
			backAt.CompareAndSwap(nil, new(time.Now().Add(time.Second)))
		}
		switch back := backAt.Load(); {
		case back != nil && time.Now().Before(*back):
			w.WriteHeader(http.StatusBadGateway)
		case isPatch:
			patch.ServeHTTP(w, r)
		default:
			file.ServeHTTP(w, r)
		}
	})
	b.staged(b.orderPatched(url, file, listed), "b", file, 100)
}
