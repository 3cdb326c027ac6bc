package chunk

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// The index consists of two skippable zstd frames. The first holds each chunk's SHA-256. The second is the seek table of zstd's
// seekable format.
const (
	hashesMagic, tableMagic, footerMagic = 0x184D2A5D, 0x184D2A5E, 0x8F92EAB1

	signature     = "monok8s"
	formatVersion = 1
	// hasChecksums is the value of the seek table's descriptor byte. It says that each entry includes a checksum.
	hasChecksums = 0x80

	frameHeaderSize = 8
	hashesStart     = frameHeaderSize + len(signature) + 1
	entrySize       = 12
	// FooterSize is the size of the footer at the end of a file. The size of the index can be computed from the footer.
	FooterSize = 9
)

const (
	// maxChunks limits the number of chunks in an image, and so the memory that an agent needs for the index. At the average chunk size, it
	// is enough for about 32 GiB.
	maxChunks = 1 << 19
	// MaxIndexSize is the size of an index with maxChunks chunks.
	MaxIndexSize = int64(hashesStart + maxChunks*sha256.Size + frameHeaderSize + (maxChunks+1)*entrySize + FooterSize)
	// maxFrameSize is the size limit of a compressed chunk. It exceeds MaxSize, because a chunk that does not compress grows slightly.
	maxFrameSize = MaxSize + 1<<10
)

var le = binary.LittleEndian

// errNoIndex says that a file was not written by Pack.
var errNoIndex = errors.New("the file has no index of its chunks: serve the file written by kubectl monok8s catalog add, without modifying it")

// IndexSize returns the size of the index at the end of a file, given the file's footer. The size includes the footer.
func IndexSize(footer []byte) (int64, error) {
	if len(footer) != FooterSize || footer[4] != hasChecksums || le.Uint32(footer[5:]) != footerMagic {
		return 0, errNoIndex
	}
	chunks := int64(le.Uint32(footer)) - 1 // the seek table has one extra entry, for the frame that holds the hashes
	if chunks < 1 || chunks > maxChunks {
		return 0, fmt.Errorf("the chunk index lists %d chunks, but must list from 1 to %d", chunks, maxChunks)
	}
	return MaxIndexSize - (maxChunks-chunks)*(sha256.Size+entrySize), nil
}

// Index lists the chunks of an image. Chunks are numbered from 0.
type Index struct {
	encoded, hashes, table []byte
	// offsets[i] is where chunk i starts in the image, and frames[i] is where its compressed frame starts in the file. Each slice has one
	// extra element, which is where the last chunk or frame ends.
	offsets, frames []int64
}

// ParseIndex verifies an encoded index against a checksum of the form "sha256:HEX", and parses the index. The returned Index keeps a
// reference to the encoded bytes.
func ParseIndex(encoded []byte, checksum string) (*Index, error) {
	if got := Sum(encoded); !strings.EqualFold(got, checksum) {
		return nil, fmt.Errorf("the chunk index is wrong: its checksum is %s, but the catalog expects %s", got, checksum)
	}
	size, err := IndexSize(encoded[max(len(encoded)-FooterSize, 0):])
	if err != nil {
		return nil, err
	} else if size != int64(len(encoded)) || !bytes.HasPrefix(encoded[frameHeaderSize:], []byte(signature)) {
		return nil, errNoIndex
	} else if version := encoded[hashesStart-1]; version != formatVersion {
		return nil, fmt.Errorf("the chunk index is in format %d, but this agent reads only format %d: upgrade the agent", version, formatVersion)
	}
	n := int(le.Uint32(encoded[len(encoded)-FooterSize:])) - 1
	tableStart := hashesStart + n*sha256.Size + frameHeaderSize
	x := &Index{
		encoded: encoded, hashes: encoded[hashesStart:], table: encoded[tableStart:],
		offsets: make([]int64, n+1), frames: make([]int64, n+1),
	}
	for i := range n {
		frame, size := int64(le.Uint32(x.table[i*entrySize:])), int64(le.Uint32(x.table[i*entrySize+4:]))
		if frame < 1 || frame > maxFrameSize || size < 1 || size > MaxSize {
			return nil, fmt.Errorf("the chunk index is damaged: chunk %d has an invalid size (%d bytes, or %d bytes compressed)", i, size, frame)
		}
		x.frames[i+1], x.offsets[i+1] = x.frames[i]+frame, x.offsets[i]+size
	}
	return x, nil
}

// Sum returns the checksum of data, as "sha256:HEX".
func Sum(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Encoded returns the index as it is stored in the file.
func (x *Index) Encoded() []byte { return x.encoded }

// Len returns the number of chunks.
func (x *Index) Len() int { return len(x.offsets) - 1 }

// Offset returns where chunk i starts in the image. Offset(Len()) is the image's size.
func (x *Index) Offset(i int) int64 { return x.offsets[i] }

// Frame returns where the compressed frame of chunk i starts in the file. Frame(Len()) is where the index starts.
func (x *Index) Frame(i int) int64 { return x.frames[i] }

// At returns the number of the chunk that contains the byte at an offset in the image.
func (x *Index) At(offset int64) int {
	next, _ := slices.BinarySearch(x.offsets, offset+1)
	return next - 1
}

// Hash returns the SHA-256 of chunk i.
func (x *Index) Hash(i int) []byte { return x.hashes[i*sha256.Size:][:sha256.Size] }

// Holds reports whether data is the content of chunk i, by its size and its SHA-256.
func (x *Index) Holds(i int, data []byte) bool {
	return len(data) == x.Key(i).Size() && sha256.Sum256(data) == [sha256.Size]byte(x.Hash(i))
}

// Key identifies a chunk's content by its size and 32 bits of its XXH64 hash. On a small board, a key costs far less to compute than
// SHA-256. A key is good enough to look up a chunk and to detect a corrupted disk write, but an attacker can craft other data that has the
// same key.
type Key uint64

// KeyOf returns the key of some data.
func KeyOf(data []byte) Key { return NewKey(len(data), xxhash.Sum64(data)) }

// NewKey returns the key of data that has the given size and XXH64 sum.
func NewKey(size int, sum uint64) Key { return Key(sum<<32 | uint64(size)) }

// Key returns the lookup key of chunk i.
func (x *Index) Key(i int) Key { return Key(le.Uint64(x.table[i*entrySize+4:])) }

// Size returns the size of the chunk, in bytes.
func (k Key) Size() int { return int(uint32(k)) }
