// Package delta fills a slot with a chunked image. It takes each chunk from the nearest source: the node's own slots, then peers, then a
// patch, and last the image's server. The package stores no state, because a scan of the slot finds the chunks that an earlier attempt
// has written.
package delta

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Places holds the slot that an image is written to (Idle), and the sources that may have the image's chunks. No source is trusted: every
// chunk is verified against the index.
type Places struct {
	Idle interface {
		io.ReaderAt
		io.WriterAt
	}
	// Running is the running slot. It is nil if that slot cannot be read.
	Running io.ReaderAt
	// Peers serve the raw image. Server serves the compressed, chunked file.
	Peers  []Remote
	Server Remote
	// Patches are the available patch files. A patch builds chunks from the content of the running slot. At most one patch is used.
	Patches []Patch
	// Moved is called after each piece of work, so that the caller can tell slow progress from a hang.
	Moved func()
	// SourceFailed is called with the error when a peer, a patch or one segment of a patch is abandoned. Staging then continues with the
	// other sources.
	SourceFailed func(error)
}

// Staging is the state of writing one image to a slot.
type Staging struct {
	Places

	index  *chunk.Index
	chunks []state
	// byKey lets Scan look up a chunk by its key (a size and a short hash: see chunk.Key). It holds chunk numbers, sorted by key. If
	// several chunks have the same content (duplicates), only the first is listed.
	byKey []int32
	// oldChunks holds the chunks that are in the running slot but not in the new image, for a patch to build on. It maps each chunk's key
	// to the chunk's offset in that slot. Scan fills the map only if there is a patch, and adds at most maxOldChunks entries.
	oldChunks map[chunk.Key]int64

	idleSlot, runningSlot, peers, server, left atomic.Int64
}

// state is what is known about one chunk of the image.
type state struct {
	// Chunks that have the same content (duplicates) form a linked list. `first` is the number of the first chunk in the list, which may be
	// this chunk. `next` is the number of the next chunk in the list, or 0 if there is none.
	first, next int32
	// `where` is the place in which Scan found the content. If that is inIdle or inRunning, `at` is the offset of the content in that slot.
	// Both fields are set only on the first chunk in the list.
	at    int64
	where place
	// inPlace is set while the chunk appears to be at its final offset in the idle slot, and so must not be written.
	inPlace bool
	// `obtained` is set once put has received verified content for the chunks in the list. It is set only on the first chunk in the list.
	// `done` is set on each chunk, once that chunk has been written, or has been verified at its final offset.
	obtained, done atomic.Bool
}

// place is where Scan found a chunk's content. The constants are in ascending order of preference: if the content is in several places,
// Scan records the most preferred place. atDuplicate means that the chunk, or one of its duplicates, appears to be at its final offset in
// the idle slot.
type place uint8

const (
	nowhere place = iota
	inIdle
	inRunning
	atDuplicate
)

// New returns a Staging that writes the image described by index to places.Idle. Call Scan, and then Fill.
func New(index *chunk.Index, places Places) *Staging {
	s := &Staging{Places: places, index: index, chunks: make([]state, index.Len()), oldChunks: map[chunk.Key]int64{}}
	order := make([]int32, index.Len())
	for i := range order {
		order[i] = int32(i)
	}
	compare := func(a, b int32) int {
		return cmp.Or(cmp.Compare(index.Key(int(a)), index.Key(int(b))), bytes.Compare(index.Hash(int(a)), index.Hash(int(b))))
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(compare(a, b), cmp.Compare(a, b)) })
	for n, i := range order {
		s.chunks[i].first = i
		if n > 0 && compare(order[n-1], i) == 0 {
			last := &s.chunks[order[n-1]]
			s.chunks[i].first, last.next = last.first, i
		}
	}
	s.byKey = slices.DeleteFunc(order, func(i int32) bool { return s.chunks[i].first != i })
	return s
}

// Progress returns how many bytes each source has supplied so far, and how many bytes are known to be left to download. Each chunk is
// counted at its compressed size, even if it was copied from a slot or a peer.
func (s *Staging) Progress() (sources v1alpha1.Sources, left int64) {
	return v1alpha1.Sources{IdleSlot: s.idleSlot.Load(), RunningSlot: s.runningSlot.Load(), Peers: s.peers.Load(), Server: s.server.Load()}, s.left.Load()
}

// Fill writes every chunk that is not yet at its final offset in the idle slot. Scan must have run first.
func (s *Staging) Fill(ctx context.Context) error {
	if err := s.move(ctx); err != nil {
		return err
	}
	// The download is the slowest part, so it runs in parallel with the local copying.
	absent := s.missing(func(c *state) bool { return c.where == nowhere })
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return s.copy(both) })
	group.Go(func() error { return s.fetch(both, absent, s.Patches) })
	if err := group.Wait(); err != nil {
		return err
	}

	// Any chunk that is still missing was found by Scan, but then failed verification. Fetch those chunks from the peers or the server.
	for i := range s.chunks {
		s.chunks[i].inPlace = false
		s.chunks[i].obtained.Store(false)
	}
	return s.fetch(ctx, s.missing(func(*state) bool { return true }), nil)
}

// missing returns, in ascending order, the numbers of the chunks that still have to be written (neither `done` nor `inPlace` is set). Each
// list of duplicates appears once, as the number of its first chunk, even if only a later chunk in the list has to be written. A number is
// included only if `matches` returns true for the state of that first chunk.
func (s *Staging) missing(matches func(first *state) bool) (firsts []int32) {
	for i := range s.chunks {
		if c := &s.chunks[i]; !c.done.Load() && !c.inPlace && matches(&s.chunks[c.first]) {
			firsts = append(firsts, c.first)
		}
	}
	slices.Sort(firsts)
	return slices.Compact(firsts)
}

// put writes verified data to chunk i and its duplicates, except those that are done or in place. It writes nothing if an earlier call has
// already supplied this content.
//
// source is the progress counter of the place that the data came from. The first chunk that put writes is counted there. Any further
// duplicates needed no download, so they are counted in s.idleSlot.
func (s *Staging) put(i int32, data []byte, source *atomic.Int64) error {
	s.Moved()
	i = s.chunks[i].first
	if s.chunks[i].obtained.Swap(true) {
		return nil
	}
	for {
		c := &s.chunks[i]
		if !c.inPlace && !c.done.Load() {
			if _, err := s.Idle.WriteAt(data, s.index.Offset(int(i))); err != nil {
				return writeError{err}
			}
			s.finish(i, source)
			source = &s.idleSlot
		}
		if c.next == 0 {
			return nil
		}
		i = c.next
	}
}

func (s *Staging) finish(i int32, source *atomic.Int64) {
	s.chunks[i].done.Store(true)
	source.Add(s.frameSize(i))
	s.Moved()
}

func (s *Staging) frameSize(i int32) int64 { return s.index.Frame(int(i)+1) - s.index.Frame(int(i)) }

// writeError is a failure to write the idle slot, as opposed to a failure of a chunk's source.
type writeError struct{ error }

// Checker returns a writer that verifies the image. The caller reads the image back from the slot and copies it to this writer, which fails
// at the first chunk whose key differs from the key in the index.
func (s *Staging) Checker() io.Writer {
	return newKeyer(s.index, func(i int, key chunk.Key) error {
		if key != s.index.Key(i) {
			return fmt.Errorf("the chunk at byte %d differs from the data that was written", s.index.Offset(i))
		}
		return nil
	})
}
