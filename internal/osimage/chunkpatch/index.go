// Package chunkpatch reads and writes the patch format that the command "catalog add --from" produces. A patch uses an old image's chunks
// to build the chunks that only the new image has. docs/formats.md describes the format. A patch is untrusted input, so after a patch has
// built a chunk, the caller must compare that chunk's SHA-256 with the hash in the new image's index.
package chunkpatch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
)

const (
	signature     = "monok8s-patch"
	formatVersion = 1
	// FooterSize is the size of the footer at the end of a patch. The footer holds the size of the index.
	FooterSize = 4 + len(signature) + 1
)

// These limits bound an agent's memory. If two images differ by more than a patch can hold within the limits, the remaining chunks are
// downloaded without the patch.
const (
	// maxIndexBytes is the size limit of the index, both before and after compression.
	maxIndexBytes = 4 << 20
	maxBases      = 1 << 17
	maxTargets    = 1 << 17
	maxNeeds      = 1 << 20
	// maxSegmentOutput is the maximum number of bytes of the new image that one segment may build. If a power cut interrupts the download of a
	// segment, the whole segment is downloaded again, so this limit also keeps the repeated download small.
	maxSegmentOutput = 1 << 20
	// maxStreamBytes is the size limit of each decompressed stream in a segment. maxSegmentBytes is the size limit of the compressed
	// segment.
	maxStreamBytes, maxSegmentBytes = 2 * maxSegmentOutput, 2 * maxSegmentOutput
)

var errDamaged = errors.New("the patch is damaged")

// Index lists what a patch needs and what it builds.
type Index struct {
	// Bases are the keys of the old image's chunks that the patch copies from. The concatenation of those chunks is called the patch's
	// base.
	Bases    []chunk.Key
	Segments []Segment
}

// Segment is a part of a patch that can be fetched and applied by itself.
type Segment struct {
	// Start and End are the segment's byte offsets in the patch file. End is exclusive.
	Start, End int64
	Targets    []Target
}

// Target is a chunk of the new image that a segment builds.
type Target struct {
	// Chunk is the chunk's number in the new image's index.
	Chunk int32
	// Needs lists the old chunks that the target is built from, as indexes into Index.Bases, in ascending order.
	Needs []int32
}

// IndexSize returns the size of the index at the end of a patch, given the patch's footer. The size includes the footer.
func IndexSize(footer []byte) (int64, error) {
	if len(footer) != FooterSize || string(footer[4:FooterSize-1]) != signature {
		return 0, errors.New("the file is not a patch, or is truncated")
	} else if version := footer[FooterSize-1]; version != formatVersion {
		return 0, fmt.Errorf("the patch is in format %d, but this agent reads only format %d", version, formatVersion)
	}
	size := int64(binary.LittleEndian.Uint32(footer))
	if size > maxIndexBytes {
		return 0, fmt.Errorf("the patch's index is too large: it has %d bytes, but the limit is %d", size, maxIndexBytes)
	}
	return size + int64(FooterSize), nil
}

// ParseIndex verifies an encoded index against a checksum of the form "sha256:HEX", and parses the index. The argument `image` is the chunk
// index of the new image. ParseIndex refuses a patch that was made to build any other image.
func ParseIndex(encoded []byte, checksum string, image *chunk.Index) (*Index, error) {
	if got := chunk.Sum(encoded); !strings.EqualFold(got, checksum) {
		return nil, fmt.Errorf("the checksum of the patch's index is %s, but the catalog expects %s", got, checksum)
	}
	size, err := IndexSize(encoded[max(len(encoded)-FooterSize, 0):])
	if err != nil {
		return nil, err
	} else if size != int64(len(encoded)) {
		return nil, errDamaged
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxIndexBytes))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	plain, err := decoder.DecodeAll(encoded[:len(encoded)-FooterSize], nil)
	if err != nil {
		return nil, errDamaged
	}
	return parsePlainIndex(plain, image)
}

func parsePlainIndex(plain []byte, image *chunk.Index) (*Index, error) {
	plain, isForImage := bytes.CutPrefix(plain, []byte(chunk.Sum(image.Encoded())))
	if !isForImage {
		return nil, errors.New("the patch was made for another image")
	}
	r, index := &reader{rest: plain}, &Index{}
	for n := r.count(maxBases); len(index.Bases) < n && !r.failed; {
		var key [8]byte
		copy(key[:], r.take(len(key)))
		base := chunk.Key(binary.LittleEndian.Uint64(key[:]))
		r.failed = r.failed || base.Size() < 1 || base.Size() > chunk.MaxSize
		index.Bases = append(index.Bases, base)
	}

	var end int64
	lastChunk, targetsLeft, needsLeft := -1, maxTargets, maxNeeds
	for len(r.rest) > 0 && !r.failed {
		segment, output := Segment{Start: end, End: end + int64(r.count(maxSegmentBytes))}, 0
		for n := r.count(targetsLeft); len(segment.Targets) < n && !r.failed; targetsLeft-- {
			lastChunk += 1 + r.count(image.Len()-lastChunk-2)
			if r.failed {
				break
			}
			target := Target{Chunk: int32(lastChunk), Needs: r.ascending(r.count(needsLeft), len(index.Bases))}
			needsLeft, output = needsLeft-len(target.Needs), output+image.Key(lastChunk).Size()
			segment.Targets = append(segment.Targets, target)
		}
		r.failed = r.failed || output == 0 || output > maxSegmentOutput || segment.End == segment.Start
		index.Segments, end = append(index.Segments, segment), segment.End
	}
	if r.failed {
		return nil, errDamaged
	}
	return index, nil
}

// indexWriter builds a patch's index, one segment at a time.
type indexWriter struct {
	plain                     []byte
	lastChunk, targets, needs int
}

func newIndexWriter(image *chunk.Index, bases []chunk.Key) *indexWriter {
	plain := binary.AppendUvarint([]byte(chunk.Sum(image.Encoded())), uint64(len(bases)))
	for _, key := range bases {
		plain = binary.LittleEndian.AppendUint64(plain, uint64(key))
	}
	return &indexWriter{plain: plain, lastChunk: -1}
}

// add adds a segment of the given compressed size to the index, and reports whether it did. It adds nothing if the segment or the index
// would exceed a size or count limit.
func (w *indexWriter) add(size int, targets []Target) (added bool) {
	grown := *w
	number := func(n int) { grown.plain = binary.AppendUvarint(grown.plain, uint64(n)) }
	number(size)
	number(len(targets))
	for _, target := range targets {
		number(int(target.Chunk) - grown.lastChunk - 1)
		number(len(target.Needs))
		last := int32(-1)
		for _, need := range target.Needs {
			number(int(need - last - 1))
			last = need
		}
		grown.lastChunk, grown.targets, grown.needs = int(target.Chunk), grown.targets+1, grown.needs+len(target.Needs)
	}
	const compressionOverhead = 4 << 10
	if size > maxSegmentBytes || len(grown.plain) > maxIndexBytes-compressionOverhead || grown.targets > maxTargets || grown.needs > maxNeeds {
		return false
	}
	*w = grown
	return true
}

// encode returns the compressed index, followed by the footer.
func (w *indexWriter) encode(encoder *zstd.Encoder) []byte {
	encoded := encoder.EncodeAll(w.plain, nil)
	encoded = binary.LittleEndian.AppendUint32(encoded, uint32(len(encoded)))
	return append(append(encoded, signature...), formatVersion)
}
