//go:build linux && !unit

package agent

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func newInstallingBoard(t *testing.T, c *ControlPlane) *board {
	b := newBoard(t, c)
	b.has("install running")
	b.write("board/a", string(oldImage))
	return b
}

func asProgram(image []byte) []byte {
	return slices.Concat([]byte("\x7fELF\x02\x01\x01"), make([]byte, 57), image)
}

func TestAHookThatInstallsGetsAPackedProgramUnpacked(t *testing.T) {
	t.Parallel()
	c, program := newCluster(t), asProgram(Relinked(oldImage))
	patch, listed := newPatch(t, newChunked(t, program))
	for name, test := range map[string]struct {
		patch     []byte
		ranges    bool
		atMostKiB int64
	}{"from a patch": {patch, true, 20}, "from a damaged patch": {Noise(1, len(patch)>>10+1), true, 2200}, "from a server with no ranges": {patch, false, 0}} {
		t.Run(name, func(t *testing.T) {
			b, file := newInstallingBoard(t, c), newChunked(t, program)
			url := b.serve(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case strings.HasSuffix(r.URL.Path, ".patch"):
					(&Served{Content: test.patch}).ServeHTTP(w, r)
				case test.ranges:
					file.ServeHTTP(w, r)
				default:
					_, _ = w.Write(file.Content)
				}
			})
			b.start(nil)
			p := b.create(v1alpha1.OSUpgradeProgressSpec{Step: stage, Image: v1alpha1.Image{URL: url, Checksum: Checksum(file.Content), Index: file.index, Patches: []v1alpha1.Patch{listed}}})
			b.staged(p, "b", file, test.atMostKiB)
			b.edit(p, func() { p.Spec.Attempt++ })
			b.staged(p, "b", file, test.atMostKiB)
			Equal(t, "the size of what the hook got", len(b.read("b")), len(program))
		})
	}
}

func TestAProgramIsNoImageOfAPartition(t *testing.T) {
	t.Parallel()
	b, file := newBoard(t, newCluster(t)), newChunked(t, asProgram(unrelatedImage))
	b.start(nil)
	b.await(b.orderChunks(reboot, b.serve(file.ServeHTTP), file, v1alpha1.Download{}), "Failed", "entry is a program")
	Equal(t, "activations", b.calls("activate"), 0)
}

func TestAFileThatIsTakenAsItIsServedResumesAndIsFetchedOnce(t *testing.T) {
	t.Parallel()
	b, file := newInstallingBoard(t, newCluster(t)), chunked{Served: &Served{Content: goodImage}, image: goodImage}
	var refuses atomic.Bool
	url := b.serve(func(w http.ResponseWriter, r *http.Request) {
		if refuses.Load() && file.Bytes.Load() > 1<<20 {
			w.WriteHeader(http.StatusForbidden)
		} else {
			file.ServeHTTP(&breakingWriter{w, 600 << 10}, r)
		}
	})
	refuses.Store(true)
	b.start(nil)
	p, once := b.order(stage, url, goodImage), int64(len(goodImage)>>10)*11/10
	b.await(p, "Failed", "HTTP 403")
	b.restart(true)
	refuses.Store(false)
	for range 2 {
		b.edit(p, func() { p.Spec.Attempt++ })
		b.staged(p, "b", file, once)
	}

	// A power cut can leave a part that was never written.
	Check(t, os.WriteFile(filepath.Join(b.root, downloadPath), make([]byte, 1<<20), 0o600))
	b.edit(p, func() { p.Spec.Attempt++ })
	b.staged(p, "b", file, 3*once)
}

func TestANodeThatRunsAVersionSuppliesItWithNoIndexOfItsOwn(t *testing.T) {
	t.Parallel()
	c, file := newCluster(t), newChunked(t, goodImage)
	old, replacement := newInstallingBoard(t, c), newInstallingBoard(t, c)
	old.write("board/a", string(goodImage))
	replacement.write("board/a", OldVersion)
	url := old.serve(file.ServeHTTP)
	old.start(nil)
	replacement.start(nil)
	peer := v1alpha1.Peer{Address: old.awaitOSNode("SlotIdle").Status.PeerAddress}
	p := old.orderChunks("", url, file, v1alpha1.Download{PeerToken: "token"})
	old.edit(p, func() { p.Finalizers = []string{v1alpha1.Finalizer} })
	t.Cleanup(func() {
		Check(t, client.IgnoreNotFound(c.Patch(context.Background(), p, client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`)))))
	})

	copied := replacement.orderChunks(stage, url, file, v1alpha1.Download{PeerToken: "token", Peers: []v1alpha1.Peer{peer}})
	replacement.staged(copied, "b", file, 3)
	Contains(t, fmt.Sprintf("%+v", copied.Status.Agent.Sources), "!Peers:0")
}
