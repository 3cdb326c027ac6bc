package delta

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
)

// Scan reads both slots once, and notes where chunks seem to be. It writes nothing, and returns how many are in their places.
// A slot that cannot be read to its end only has less to give.
func (s *Staging) Scan(ctx context.Context) (inPlace int, err error) {
	// A slot may be far larger than its image, and the last image was about as large as this one.
	reach := 2 * s.index.Offset(s.index.Len())
	var mu sync.Mutex
	search := func(slot io.Reader, where place) {
		var at int64
		_ = chunk.Split(slot, func(data []byte) error {
			key := chunk.KeyOf(data)
			n, found := slices.BinarySearchFunc(s.byKey, key, func(i int32, key chunk.Key) int { return cmp.Compare(s.index.Key(int(i)), key) })
			if found {
				mu.Lock()
				// The running slot comes first, since the idle one is about to be written over.
				if c := &s.chunks[s.byKey[n]]; c.where < where {
					c.where, c.at = where, at
				}
				mu.Unlock()
			} else if where == inRunning && len(s.Patches) > 0 && len(s.oldChunks) < maxOldChunks {
				s.oldChunks[key] = at
			}
			at += int64(len(data))
			s.Moved()
			return ctx.Err()
		})
	}
	var both sync.WaitGroup
	if s.Running != nil {
		both.Go(func() { search(io.NewSectionReader(s.Running, 0, reach), inRunning) })
	}
	search(io.TeeReader(io.NewSectionReader(s.Idle, 0, reach), newKeyer(s.index, func(i int, key chunk.Key) error {
		s.chunks[i].inPlace = key == s.index.Key(i)
		return nil
	})), inIdle)
	both.Wait()

	for i := range s.chunks {
		if c := &s.chunks[i]; c.inPlace {
			s.chunks[c.first].where = inTwinsPlace
			inPlace++
		}
	}
	return inPlace, ctx.Err()
}

// move takes what only the idle slot has, before other writes can destroy it. As in memmove, what
// moves down goes from the start, and what moves up from the end. A chunk that is lost all the same is fetched.
func (s *Staging) move(ctx context.Context) error {
	var down, up []int32
	for _, i := range s.missing(func(c *state) bool { return c.where == inIdle }) {
		if s.chunks[i].at > s.index.Offset(int(i)) {
			down = append(down, i)
		} else {
			up = append(up, i)
		}
	}
	slices.Reverse(up)
	r := s.newReader()
	for _, i := range append(down, up...) {
		if data := r.read(s.Idle, i, s.chunks[i].at); data != nil {
			if err := cmp.Or(ctx.Err(), s.put(i, data, &s.idleSlot)); err != nil {
				return err
			}
		}
	}
	return nil
}

// copy proves the chunks that are in their places, and takes others from the running slot.
func (s *Staging) copy(ctx context.Context) (err error) {
	r := s.newReader()
	for i := int32(0); int(i) < len(s.chunks) && err == nil; i, err = i+1, cmp.Or(err, ctx.Err()) {
		switch c := &s.chunks[i]; {
		case c.inPlace:
			if data := r.read(s.Idle, i, s.index.Offset(int(i))); data != nil {
				s.finish(i, &s.idleSlot)
				err = s.put(i, data, &s.idleSlot)
			}
		case c.where == inRunning:
			if data := r.read(s.Running, i, c.at); data != nil {
				err = s.put(i, data, &s.runningSlot)
			}
		}
	}
	return err
}

// reader keeps the last chunk that it has proved. Free space is a long run of twins, and comparing costs far less than SHA-256.
type reader struct {
	index          *chunk.Index
	buffer, proved []byte
	// last is the chunk in proved, or -1.
	last int
}

func (s *Staging) newReader() *reader {
	return &reader{index: s.index, buffer: make([]byte, chunk.MaxSize), proved: make([]byte, chunk.MaxSize), last: -1}
}

// read returns nil unless a slot has a chunk at an offset.
func (r *reader) read(slot io.ReaderAt, i int32, at int64) []byte {
	n, _ := slot.ReadAt(r.buffer[:r.index.Key(int(i)).Size()], at)
	data := r.buffer[:n]
	twin := r.last >= 0 && bytes.Equal(r.index.Hash(r.last), r.index.Hash(int(i))) && r.index.Key(r.last) == r.index.Key(int(i))
	if holds := (twin && bytes.Equal(data, r.proved)) || r.index.Holds(int(i), data); !holds {
		return nil
	}
	r.buffer, r.proved, r.last = r.proved, data, int(i)
	return data
}

// keyer cuts what is written to it as an index says, and tells each piece's key. It passes over the rest.
type keyer struct {
	index *chunk.Index
	each  func(i int, key chunk.Key) error

	sum       *xxhash.Digest
	chunk, at int
}

func newKeyer(index *chunk.Index, each func(int, chunk.Key) error) *keyer {
	return &keyer{index: index, each: each, sum: xxhash.New()}
}

func (k *keyer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && k.chunk < k.index.Len(); {
		size := k.index.Key(k.chunk).Size()
		n, _ := k.sum.Write(rest[:min(len(rest), size-k.at)])
		if rest, k.at = rest[n:], k.at+n; k.at == size {
			if err := k.each(k.chunk, chunk.NewKey(size, k.sum.Sum64())); err != nil {
				return 0, err
			}
			k.chunk, k.at = k.chunk+1, 0
			k.sum.Reset()
		}
	}
	return len(p), nil
}
