// Package delta fills a slot with a chunked image, and takes each chunk from the nearest place.
// It remembers nothing: what an earlier try has left in the slot is found there again.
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

// Places are where an image goes, and where its chunks may be. None is trusted.
type Places struct {
	Idle interface {
		io.ReaderAt
		io.WriterAt
	}
	// Running may be nil.
	Running io.ReaderAt
	// Peers have the raw image, and Server its file.
	Peers  []Remote
	Server Remote
	// Patches build on the running slot. At most one of them is used.
	Patches []Patch
	// Moved is called whenever work has been done.
	Moved func()
	// SourceFailed is told why a peer or a patch was given up.
	SourceFailed func(error)
}

// Staging is one image on its way into a slot.
type Staging struct {
	Places

	index  *chunk.Index
	chunks []state
	// byKey has one chunk of each set of twins, which are those with the same content, in the order of their keys.
	byKey []int32
	// oldChunks holds where the running slot has chunks that the image has not. Scan fills it only if there is a patch.
	oldChunks map[chunk.Key]int64

	idleSlot, runningSlot, peers, server, left atomic.Int64
}

type state struct {
	// first is the first of its twins, perhaps itself, and next the one after it, or 0.
	first, next int32
	// at is where the first twin's content seems to be.
	at    int64
	where place
	// inPlace is set while it seems to be in the idle slot already, and so must not be written.
	inPlace bool
	// spread is set on the first twin once its content is in hand.
	spread, done atomic.Bool
}

type place uint8

const (
	nowhere place = iota
	inIdle
	inRunning
	inTwinsPlace
)

// New prepares to stage the image of an index.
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
		if s.chunks[i].first = i; n > 0 && compare(order[n-1], i) == 0 {
			last := &s.chunks[order[n-1]]
			s.chunks[i].first, last.next = last.first, i
		}
	}
	s.byKey = slices.DeleteFunc(order, func(i int32) bool { return s.chunks[i].first != i })
	return s
}

// Progress returns where the chunks have come from so far, and how much is known to be left for others to send.
func (s *Staging) Progress() (sources v1alpha1.Sources, left int64) {
	return v1alpha1.Sources{IdleSlot: s.idleSlot.Load(), RunningSlot: s.runningSlot.Load(), Peers: s.peers.Load(), Server: s.server.Load()}, s.left.Load()
}

// Fill writes all that Scan has not found in its place.
func (s *Staging) Fill(ctx context.Context) error {
	if err := s.move(ctx); err != nil {
		return err
	}
	// The link is the slowest part, so it does not wait for the copying.
	absent := s.missing(func(c *state) bool { return c.where == nowhere })
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return s.copy(both) })
	group.Go(func() error { return s.fetch(both, absent, s.Patches) })
	if err := group.Wait(); err != nil {
		return err
	}

	// These were not where they seemed to be.
	for i := range s.chunks {
		s.chunks[i].inPlace = false
		s.chunks[i].spread.Store(false)
	}
	return s.fetch(ctx, s.missing(func(*state) bool { return true }), nil)
}

// missing lists the first twin of each content that the slot lacks somewhere.
func (s *Staging) missing(matches func(first *state) bool) (firsts []int32) {
	for i := range s.chunks {
		if c := &s.chunks[i]; !c.done.Load() && !c.inPlace && matches(&s.chunks[c.first]) {
			firsts = append(firsts, c.first)
		}
	}
	slices.Sort(firsts)
	return slices.Compact(firsts)
}

// put writes a chunk that has been checked, wherever the image has its content.
// It counts as having come from its source once, and from the idle slot after that.
func (s *Staging) put(i int32, data []byte, source *atomic.Int64) error {
	s.Moved()
	if i = s.chunks[i].first; s.chunks[i].spread.Swap(true) {
		return nil
	}
	for more := true; more; i, more = s.chunks[i].next, s.chunks[i].next != 0 {
		if c := &s.chunks[i]; !c.inPlace && !c.done.Load() {
			if _, err := s.Idle.WriteAt(data, s.index.Offset(int(i))); err != nil {
				return writeError{err}
			}
			s.finish(i, source)
			source = &s.idleSlot
		}
	}
	return nil
}

func (s *Staging) finish(i int32, source *atomic.Int64) {
	s.chunks[i].done.Store(true)
	source.Add(s.frameSize(i))
	s.Moved()
}

func (s *Staging) frameSize(i int32) int64 { return s.index.Frame(int(i)+1) - s.index.Frame(int(i)) }

// writeError is the slot's fault, and not that of a chunk's source.
type writeError struct{ error }

// Checker returns a writer that takes the image as the slot gives it back, and fails on a chunk that differs.
func (s *Staging) Checker() io.Writer {
	return newKeyer(s.index, func(i int, key chunk.Key) error {
		if key != s.index.Key(i) {
			return fmt.Errorf("it does not hold what was written to it at byte %d", s.index.Offset(i))
		}
		return nil
	})
}
