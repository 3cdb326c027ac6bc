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

// Scan reads both slots once, and records where they hold chunks of the image. It identifies chunks by their keys, and leaves the SHA-256
// check to Fill. Scan writes to neither slot, and returns how many chunks appear to be at their final offset in the idle slot. A read error
// is not returned: it only ends the scan of that slot early.
func (s *Staging) Scan(ctx context.Context) (inPlace int, err error) {
	// Each slot is scanned only up to twice the size of the new image. A slot may be far larger than its image, and the old image is
	// usually about as large as the new image.
	reach := 2 * s.index.Offset(s.index.Len())
	var mu sync.Mutex
	search := func(slot io.Reader, where place) {
		var at int64
		_ = chunk.Split(slot, func(data []byte) error {
			key := chunk.KeyOf(data)
			n, found := slices.BinarySearchFunc(s.byKey, key, func(i int32, key chunk.Key) int { return cmp.Compare(s.index.Key(int(i)), key) })
			if found {
				mu.Lock()
				// If both slots hold the chunk, prefer the running slot (inRunning is greater than inIdle), because the idle slot is about
				// to be overwritten.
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
			s.chunks[c.first].where = atDuplicate
			inPlace++
		}
	}
	return inPlace, ctx.Err()
}

// move handles the chunks that Scan found only in the idle slot, and at the wrong offset. It copies them to their final offsets before
// other writes can overwrite them.
//
// One copy can also overwrite a chunk that has yet to be copied. To avoid that where possible, move orders the copies as memmove does:
// chunks that move to a lower offset are copied in ascending order, and the other chunks in descending order. If a chunk is overwritten
// despite this order, Fill fetches it later.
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

// copy writes the chunks whose content is on the node, in two cases:
//   - If a chunk is already at its final offset in the idle slot, copy verifies the chunk, and writes its content to any duplicates that
//     are still missing.
//   - If Scan found a chunk in the running slot, copy verifies the chunk, and writes it to the idle slot.
//
// A chunk that fails verification is skipped, and Fill fetches it later.
func (s *Staging) copy(ctx context.Context) (err error) {
	r := s.newReader()
	for i := range int32(len(s.chunks)) {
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
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// reader reads and verifies chunks. It keeps the last verified chunk, so that a duplicate can be verified by comparing bytes, which costs
// far less than SHA-256. This matters because the free space in an image is a long run of duplicates.
type reader struct {
	index            *chunk.Index
	buffer, verified []byte
	// last is the number of the chunk whose content is in `verified`, or -1 if there is none.
	last int
}

func (s *Staging) newReader() *reader {
	return &reader{index: s.index, buffer: make([]byte, chunk.MaxSize), verified: make([]byte, chunk.MaxSize), last: -1}
}

// read returns the content of chunk i if the slot holds that content at the given offset, and otherwise nil.
func (r *reader) read(slot io.ReaderAt, i int32, at int64) []byte {
	n, _ := slot.ReadAt(r.buffer[:r.index.Key(int(i)).Size()], at)
	data := r.buffer[:n]
	duplicate := r.last >= 0 && bytes.Equal(r.index.Hash(r.last), r.index.Hash(int(i))) && r.index.Key(r.last) == r.index.Key(int(i))
	if holds := (duplicate && bytes.Equal(data, r.verified)) || r.index.Holds(int(i), data); !holds {
		return nil
	}
	r.buffer, r.verified, r.last = r.verified, data, int(i)
	return data
}

// keyer is a writer that splits its input at the index's chunk boundaries, and passes the number and the key of every piece to a
// callback. Input beyond the end of the image is ignored.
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
		rest, k.at = rest[n:], k.at+n
		if k.at == size {
			if err := k.each(k.chunk, chunk.NewKey(size, k.sum.Sum64())); err != nil {
				return 0, err
			}
			k.chunk, k.at = k.chunk+1, 0
			k.sum.Reset()
		}
	}
	return len(p), nil
}
