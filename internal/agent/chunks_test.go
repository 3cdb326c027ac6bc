//go:build linux && !unit

package agent

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// chunked is an image in the packed format that "catalog add" writes.
type chunked struct {
	*Served

	image []byte
	index string
}

func newChunked(t *testing.T, image []byte) chunked {
	var file bytes.Buffer
	index := Must(chunk.Pack(&file, bytes.NewReader(image)))(t)
	return chunked{&Served{Content: file.Bytes()}, image, index}
}

var unrelatedImage = Noise(7, 3<<10)

func (b *board) orderChunks(step v1alpha1.Step, url string, c chunked, download v1alpha1.Download) *v1alpha1.OSUpgradeProgress {
	b.t.Helper()
	return b.create(v1alpha1.OSUpgradeProgressSpec{Step: step, Download: download, Image: v1alpha1.Image{URL: url, Checksum: Checksum(c.Content), Index: c.index}})
}

// staged waits for the state Staged. It then checks that the slot holds c.image, and that the test server has sent no more than atMostKiB
// of c's file in total.
func (b *board) staged(p *v1alpha1.OSUpgradeProgress, slot string, c chunked, atMostKiB int64) {
	b.t.Helper()
	b.await(p, "Staged")
	b.wantImage("the staged image", slot, c.image)
	if sent := c.Bytes.Load() >> 10; sent > atMostKiB {
		b.t.Fatalf("the server has sent %d KiB, want at most %d; the sources are %+v", sent, atMostKiB, p.Status.Agent.Sources)
	}
}

func TestAChunkedImageSurvivesACutAtEveryStep(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, step := range []string{"journal staging", "slot write", "journal staged"} {
		for _, at := range []string{"before " + step, "after " + step} {
			t.Run(at, func(t *testing.T) {
				b, file := newBoard(t, c), newChunked(t, goodImage)
				b.cutAt(b.orderChunks(reboot, b.serve(file.ServeHTTP), file, v1alpha1.Download{}), at, true, OldVersion, NewVersion)
			})
		}
	}
}

func TestOnlyWhatTheNodeLacksIsFetched(t *testing.T) {
	t.Parallel()
	b, file := newBoard(t, newCluster(t)), newChunked(t, goodImage)
	b.write("board/features", "echo running; exit")
	b.start(nil)
	p := b.orderChunks(stage, b.serve(file.ServeHTTP), file, v1alpha1.Download{})
	b.staged(p, "b", file, 300)
	Equal(t, "what the server is said to have sent", p.Status.Agent.Sources.Server, file.Bytes.Load())
	if sources := p.Status.Agent.Sources; sources.RunningSlot <= 1<<20 {
		t.Fatalf("the sources are %+v, want more than 1 MiB from the running slot", sources)
	}
	Equal(t, "what the OSNode vouches for", b.awaitOSNode("idle "+NewVersion+"/,").Status.IdleSlot.Index, file.index)

	// Removing the file "features" makes the hook stop listing the optional "running" verb, so the agent cannot ask for the running slot's
	// path. The agent must still copy chunks from that slot, using the path that it recorded when it wrote the slot.
	b.take("features")
	b.edit(p, func() { p.Spec.Step = reboot })
	b.await(p, "Booted "+NewVersion)
	b.write("board/a", string(make([]byte, slotSize)))
	next := newChunked(t, slices.Concat(unrelatedImage[:8192], goodImage))
	b.staged(b.orderChunks(stage, b.serve(next.ServeHTTP), next, v1alpha1.Download{}), "a", next, 300)
}

func TestAChunkedDownloadGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	b, file := newBoard(t, newCluster(t)), newChunked(t, unrelatedImage)
	whole := int64(len(file.Content))
	var refusal atomic.Int32
	url := b.serve(func(w http.ResponseWriter, r *http.Request) {
		if code := int(refusal.Load()); code != 0 && file.Bytes.Load() > whole/4 {
			w.WriteHeader(code)
		} else {
			file.ServeHTTP(&breakingWriter{w, 600 << 10}, r)
		}
	})
	b.retryTimeout = WaitTimeout
	b.start(nil)
	refusal.Store(http.StatusServiceUnavailable)
	p := b.orderChunks(stage, url, file, v1alpha1.Download{})
	b.await(p, "Staging", "waiting for the server (HTTP 503")
	b.restart(true)
	refusal.Store(http.StatusForbidden)
	b.await(p, "Failed", "HTTP 403", "the chunks that were already written are kept")
	refusal.Store(0)
	b.edit(p, func() { p.Spec.Attempt++ })
	b.staged(p, "b", file, whole>>10+2*chunk.MaxSize>>10)
}

func TestAStagedImageIsNotFetchedAgain(t *testing.T) {
	t.Parallel()
	b, file := newBoard(t, newCluster(t)), chunked{Served: &Served{Content: served}, image: goodImage}
	url, once := b.serve(file.ServeHTTP), int64(len(served)>>10)
	b.start(nil)
	p := b.order(stage, url, served)
	b.staged(p, "b", file, once)
	b.edit(p, func() { p.Spec.Attempt++ })
	b.staged(p, "b", file, once)
	Check(t, b.Delete(t.Context(), p))
	p = b.order(stage, url, served)
	b.staged(p, "b", file, once)

	b.write("board/b", "X"+b.read("b")[1:])
	b.edit(p, func() { p.Spec.Attempt++ })
	b.staged(p, "b", file, 2*once+1)
}

func TestABadChunkedFileIsNeverStaged(t *testing.T) {
	t.Parallel()
	b, good := newBoard(t, newCluster(t)), newChunked(t, unrelatedImage)
	corrupt := bytes.Clone(good.Content)
	corrupt[len(corrupt)/2]++
	b.start(nil)
	for _, test := range []struct {
		reason string
		file   chunked
	}{
		{"the chunk index is wrong", chunked{Served: newChunked(t, goodImage).Served, index: good.index}},
		{"the file has no index", chunked{Served: &Served{Content: served}, index: good.index}},
		{"the file has no index", chunked{Served: &Served{Content: []byte{1}}, index: good.index}},
		{"too small", newChunked(t, make([]byte, slotSize+1))},
		{"the image is corrupt", chunked{Served: &Served{Content: corrupt}, index: good.index}},
	} {
		Equal(t, "the checksum of the untouched slot", Checksum([]byte(b.read("b"))), Checksum(make([]byte, slotSize)))
		b.await(b.orderChunks(reboot, b.serve(test.file.ServeHTTP), test.file, v1alpha1.Download{}), "Failed", test.reason)
	}
	Equal(t, "activations", b.calls("activate"), 0)
}

func TestAChunkedFileNeedsNoRangesAndNoServer(t *testing.T) {
	t.Parallel()
	c, file := newCluster(t), newChunked(t, unrelatedImage)
	for _, onDisk := range []bool{false, true} {
		b := newBoard(t, c)
		url := b.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(file.Content) })
		b.write("data/image", string(file.Content))
		if onDisk {
			url = "file:///data/image"
		}
		b.start(nil)
		b.staged(b.orderChunks(stage, url, file, v1alpha1.Download{}), "b", file, 0)
	}
}

func TestAPeerServesALiveOrderToThoseWithItsToken(t *testing.T) {
	t.Parallel()
	c, file := newCluster(t), newChunked(t, unrelatedImage)
	first, second := newBoard(t, c), newBoard(t, c)
	url, once := first.serve(file.ServeHTTP), int64(len(file.Content)>>10)+1
	first.start(nil)
	second.start(nil)
	p := first.orderChunks(stage, url, file, v1alpha1.Download{PeerToken: "token"})
	first.staged(p, "b", file, once)
	var osNode v1alpha1.OSNode
	Check(t, c.Get(t.Context(), client.ObjectKey{Name: first.node}, &osNode))

	gone := Listen(t, "127.0.0.1")
	Check(t, gone.Close())
	wrong := strings.TrimPrefix(httpServer(t, (&Served{Content: Noise(9, 4<<10)}).ServeHTTP), "http://")
	peers := []v1alpha1.Peer{{Address: gone.Addr().String()}, {Address: wrong}, {Address: osNode.Status.PeerAddress}}
	second.staged(second.orderChunks(stage, url, file, v1alpha1.Download{PeerToken: "token", Peers: peers}), "b", file, once)

	ask := func(token string) string {
		response, err := download.GetDocument(t.Context(), peerClient, "http://"+osNode.Status.PeerAddress+imageRoute, http.Header{"Authorization": {"Bearer " + token}})
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(response.Status, response.Body.Close())
	}
	Contains(t, ask("token")+ask("")+ask("other"), "200 OK<nil>HTTP 404 Not FoundHTTP 404")
	Check(t, EditStatus(t.Context(), c.Client, p, func() { p.Status.Phase = v1alpha1.NodeSkipped }))
	Eventually(t, func() error { return Holds(ask("token"), "HTTP 404") })
}

func TestALimitIsShownAndCanBeLifted(t *testing.T) {
	t.Parallel()
	b, file := newBoard(t, newCluster(t)), newChunked(t, unrelatedImage)
	b.start(nil)
	p := b.orderChunks(stage, b.serve(file.ServeHTTP), file, v1alpha1.Download{LimitRate: 1000})
	Eventually(t, func() error {
		b.report(p)
		return Holds(fmt.Sprintf("%+v", p.Status.Agent), "State:Staging", "!BytesPerSecond:0", "!SecondsLeft:0")
	})
	b.edit(p, func() { p.Spec.Download.LimitRate = 0 })
	b.await(p, "Staged")
}

func TestAnEntryWithTheLastImagesIndexIsRefused(t *testing.T) {
	t.Parallel()
	b, last, next := newBoard(t, newCluster(t)), newChunked(t, unrelatedImage), newChunked(t, goodImage)
	b.start(nil)
	p := b.orderChunks(stage, b.serve(last.ServeHTTP), last, v1alpha1.Download{})
	b.await(p, "Staged")
	Check(t, b.Delete(t.Context(), p))
	next.index = last.index
	b.await(b.orderChunks(stage, b.serve(next.ServeHTTP), next, v1alpha1.Download{}), "Failed", "the chunk index is wrong")
}

func TestACrashLoopEnds(t *testing.T) {
	t.Parallel()
	b, file := newBoard(t, newCluster(t)), newChunked(t, unrelatedImage)
	b.start(func(name string) {
		if name == "after slot write" {
			panic("out of memory")
		}
	})
	b.await(b.orderChunks(stage, b.serve(file.ServeHTTP), file, v1alpha1.Download{}), "Failed", "interrupted 10 times")
}
