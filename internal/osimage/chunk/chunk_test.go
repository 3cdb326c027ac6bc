package chunk

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func pack(t testing.TB, image []byte) (file []byte, checksum string) {
	t.Helper()
	var out bytes.Buffer
	checksum = Must(Pack(&out, iotest.HalfReader(bytes.NewReader(image))))(t)
	return out.Bytes(), checksum
}

func tail(t testing.TB, file []byte) []byte {
	t.Helper()
	return file[len(file)-int(Must(IndexSize(file[len(file)-FooterSize:]))(t)):]
}

// holds checks that a file unpacks to the image, both as a whole and chunk by chunk.
func holds(t *testing.T, file []byte, checksum string, image []byte) {
	t.Helper()
	decoder := Must(zstd.NewReader(nil))(t)
	Equal(t, "the unpacked file", Checksum(Must(decoder.DecodeAll(file, nil))(t)), Checksum(image))
	index, i := Must(ParseIndex(tail(t, file), checksum))(t), 0
	Check(t, Split(bytes.NewReader(image), func(data []byte) error {
		unpacked := Must(decoder.DecodeAll(file[index.Frame(i):index.Frame(i+1)], nil))(t)
		if !index.Holds(i, unpacked) {
			t.Fatalf("frame %d: got %d bytes with %s, want %d bytes with sha256:%x", i, len(unpacked), Sum(unpacked), index.Key(i).Size(), index.Hash(i))
		}
		Equal(t, "its key", index.Key(i), KeyOf(data))
		Equal(t, "the chunk of its last byte", index.At(index.Offset(i+1)-1), i)
		i++
		return nil
	}))
	Equal(t, "chunks", index.Len(), i)
	Equal(t, "the image's size", index.Offset(i), int64(len(image)))
}

func TestAPackedImageIsOrdinaryZstdAndAlwaysTheSame(t *testing.T) {
	for _, image := range [][]byte{{1}, Noise(1, 4), make([]byte, 3*MaxSize), slices.Concat(Noise(2, 9<<10), make([]byte, 1<<20), []byte("end"))} {
		file, checksum := pack(t, image)
		holds(t, file, checksum, image)
		again, _ := pack(t, image)
		Equal(t, "the file, packed a second time", Checksum(again), Checksum(file))
	}
}

func TestADirectoryWithANewChecksumSpoilsNoFile(t *testing.T) {
	files, sizes := Noise(1, 1024), map[Key]int{}
	for _, checksum := range []string{"old.", "new."} {
		directory := append(make([]byte, blockSize-12), "\x00\x00\x00\x00\x0c\x00\x00\xde"+checksum...)
		Check(t, Split(bytes.NewReader(slices.Concat(files[:100*blockSize], directory, files[100*blockSize:])), func(data []byte) error {
			sizes[KeyOf(data)] = len(data) - sizes[KeyOf(data)]
			return nil
		}))
	}
	differ := 0
	for _, size := range sizes {
		differ += size
	}
	Equal(t, "the bytes that only one image has", differ, 2*blockSize)
}

// Besides reading testdata/format1.zst, this test checks that Split still cuts the image at that file's chunk boundaries. The boundaries
// must never change, because an agent must cut an image at the same places as Pack did, even if an older release packed the image.
func TestFormat1StillOpens(t *testing.T) {
	image := make([]byte, blockSize)
	for i := range 40_000 {
		image = fmt.Appendf(image, "line %d of an image\n", i/50)
	}
	holds(t, Must(os.ReadFile("testdata/format1.zst"))(t), "sha256:18aa8feb253d47a548fc4287c08a4648a6b2c0fb486c54d2cebe441cd734b997", append(image, make([]byte, 600_000)...))
}

func TestABadIndexIsRefusedByName(t *testing.T) {
	file, checksum := pack(t, Noise(1, 300))
	good := tail(t, file)
	_, err := ParseIndex(good[1:], checksum)
	Contains(t, fmt.Sprint(err), "the chunk index is wrong")
	firstEntry := len(good) - FooterSize - (Must(ParseIndex(good, checksum))(t).Len()+1)*entrySize
	for at, want := range map[int]string{
		frameHeaderSize: "has no index", hashesStart - 1: "in format 129", firstEntry + 3: "is damaged", firstEntry + 7: "is damaged",
		len(good) - FooterSize: "has no index", len(good) - FooterSize + 3: "but must list from 1 to", len(good) - 1: "has no index",
	} {
		bad := bytes.Clone(good)
		bad[at] ^= 0x80
		_, err := ParseIndex(bad, Sum(bad))
		Contains(t, fmt.Sprint(err), want)
	}
}

func FuzzParseIndex(f *testing.F) {
	for _, image := range [][]byte{{1}, Noise(1, 300)} {
		file, _ := pack(f, image)
		f.Add(tail(f, file))
	}
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		// The chunk count in a fuzzed footer rarely matches the input's length, and ParseIndex then stops early. To reach the rest of
		// ParseIndex, parse the input twice: first as it is, and then after a repair. The repair truncates the input to a whole number of
		// chunk entries, and appends a valid footer with the matching count.
		if chunks := (len(encoded) - hashesStart - frameHeaderSize - entrySize - FooterSize) / (sha256.Size + entrySize); chunks > 0 {
			_, _ = ParseIndex(encoded, Sum(encoded))
			encoded = bytes.Clone(encoded[:hashesStart+frameHeaderSize+entrySize+chunks*(sha256.Size+entrySize)])
			encoded = le.AppendUint32(append(le.AppendUint32(encoded, uint32(chunks+1)), hasChecksums), footerMagic)
		}
		index, err := ParseIndex(encoded, Sum(encoded))
		for i := 0; err == nil && i < index.Len(); i++ {
			size, frame := index.Key(i).Size(), index.Frame(i+1)-index.Frame(i)
			if size < 1 || size > MaxSize || frame < 1 || frame > maxFrameSize || index.At(index.Offset(i)) != i || len(index.Hash(i)) != 32 {
				t.Fatalf("chunk %d has %d bytes, in a frame of %d", i, size, frame)
			}
		}
	})
}
