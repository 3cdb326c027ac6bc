package chunkpatch

import (
	"crypto/sha256"
	"io"
	"runtime"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
)

// maxBaseBytes is the size limit of the base, which is the set of old chunks that a patch can copy from. Old chunks that do not fit are not
// used. The limit bounds the memory that Write takes, which is a little over twice the size of the base.
const maxBaseBytes = 640 << 20

// batchSize is how many segments are collected and then encoded in parallel.
const batchSize = 16

type hash = [sha256.Size]byte

// Write writes the patch from one raw image to another, and returns the checksum of the patch's index. The argument `index` is the chunk
// index of the new image. The same images always give the same patch.
func Write(file io.Writer, oldImage, newImage io.Reader, index *chunk.Index) (checksum string, err error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithWindowSize(maxSegmentOutput), zstd.WithEncoderCRC(false),
		zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 4)))
	if err != nil {
		return "", err
	}
	w := &writer{file: file, encoder: encoder, lacking: make(map[hash]bool, index.Len())}
	for i := range index.Len() {
		w.lacking[hash(index.Hash(i))] = true
	}
	base, keys, err := w.readBase(oldImage, int(min(maxBaseBytes, 2*index.Offset(index.Len()))))
	if err != nil {
		return "", err
	}
	w.matcher, w.index = newMatcher(base), newIndexWriter(index, keys)

	buffer := make([]byte, chunk.MaxSize)
	for i := range index.Len() {
		data := buffer[:index.Key(i).Size()]
		if _, err := io.ReadFull(newImage, data); err != nil {
			return "", err
		} else if !w.lacking[hash(index.Hash(i))] {
			continue
		}
		// If a chunk occurs several times in the new image, the patch builds it only once. The node then copies the chunk to its other places.
		w.lacking[hash(index.Hash(i))] = false
		if err := w.add(i, data); err != nil {
			return "", err
		}
	}
	if err := w.flush(); err != nil {
		return "", err
	}
	encoded := w.index.encode(encoder)
	_, err = file.Write(encoded)
	return chunk.Sum(encoded), err
}

type writer struct {
	file    io.Writer
	encoder *zstd.Encoder
	matcher *matcher
	index   *indexWriter
	// lacking has an entry for each chunk of the new image, by SHA-256. The value is true if the chunk is neither in the old image nor
	// already added to the patch.
	lacking map[hash]bool
	// baseEnds holds, for each chunk of the base, the offset in the base at which that chunk ends.
	baseEnds []int
	batch    []*draft
}

// draft is a segment that has not been written to the file yet.
type draft struct {
	targets []Target
	// output is the content of all the targets, concatenated, and ends[i] is the offset in output at which target i ends. encoded is the
	// finished segment.
	output, encoded []byte
	ends            []int
}

// readBase returns the base and the keys of its chunks. The base consists of the old chunks that the new image does not have, without
// duplicates, up to limit bytes and maxBases chunks. These chunks make the best base, because a changed chunk is most similar to the chunk
// that it has replaced. readBase also sets w.lacking to false for each chunk that both images have.
func (w *writer) readBase(oldImage io.Reader, limit int) (base []byte, keys []chunk.Key, err error) {
	// Allocating the full capacity is cheap, because the OS provides memory only for the pages that are written.
	base = make([]byte, 0, limit)
	taken := map[hash]bool{}
	err = chunk.Split(oldImage, func(data []byte) error {
		sum := sha256.Sum256(data)
		if _, isInNewImage := w.lacking[sum]; isInNewImage {
			w.lacking[sum] = false
		} else if !taken[sum] && len(base)+len(data) <= limit && len(keys) < maxBases {
			base, keys, taken[sum] = append(base, data...), append(keys, chunk.KeyOf(data)), true
			w.baseEnds = append(w.baseEnds, len(base))
		}
		return nil
	})
	return base, keys, err
}

func (w *writer) add(number int, data []byte) error {
	if len(w.batch) == 0 || len(w.batch[len(w.batch)-1].output)+len(data) > maxSegmentOutput {
		if len(w.batch) == batchSize {
			if err := w.flush(); err != nil {
				return err
			}
		}
		w.batch = append(w.batch, &draft{output: make([]byte, 0, maxSegmentOutput)})
	}
	d := w.batch[len(w.batch)-1]
	d.output, d.targets = append(d.output, data...), append(d.targets, Target{Chunk: int32(number)})
	d.ends = append(d.ends, len(d.output))
	return nil
}

func (w *writer) flush() error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, d := range w.batch {
		group.Go(func() error {
			matches := w.matcher.find(d.output)
			w.noteNeeds(d, matches)
			d.encoded = encodeSegment(w.encoder, w.matcher.base, d.output, matches)
			return nil
		})
	}
	_ = group.Wait() // the goroutines return no errors
	for _, d := range w.batch {
		if !w.index.add(len(d.encoded), d.targets) {
			continue
		}
		if _, err := w.file.Write(d.encoded); err != nil {
			return err
		}
	}
	w.batch = nil
	return nil
}

// noteNeeds sets the field Needs of each target to the chunks of the base that the target is copied from.
func (w *writer) noteNeeds(d *draft, matches []match) {
	for _, m := range matches {
		for done := 0; done < m.length; {
			target, _ := slices.BinarySearch(d.ends, m.output+done+1)
			base, _ := slices.BinarySearch(w.baseEnds, m.base+done+1)
			d.targets[target].Needs = append(d.targets[target].Needs, int32(base))
			done = min(d.ends[target]-m.output, w.baseEnds[base]-m.base)
		}
	}
	for i := range d.targets {
		slices.Sort(d.targets[i].Needs)
		d.targets[i].Needs = slices.Compact(d.targets[i].Needs)
	}
}
