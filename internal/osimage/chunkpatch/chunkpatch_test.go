package chunkpatch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/monok8s/kubectl-monok8s/internal/osimage/chunk"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func indexOf(t testing.TB, image []byte) *chunk.Index {
	var file bytes.Buffer
	sum := Must(chunk.Pack(&file, bytes.NewReader(image)))(t)
	size := Must(chunk.IndexSize(file.Bytes()[file.Len()-chunk.FooterSize:]))(t)
	return Must(chunk.ParseIndex(file.Bytes()[file.Len()-int(size):], sum))(t)
}

func write(t testing.TB, oldImage, newImage []byte) (file []byte, checksum string) {
	var patch bytes.Buffer
	checksum = Must(Write(&patch, bytes.NewReader(oldImage), bytes.NewReader(newImage), indexOf(t, newImage)))(t)
	return patch.Bytes(), checksum
}

func encodedIndex(t testing.TB, file []byte) []byte {
	return file[len(file)-int(Must(IndexSize(file[len(file)-FooterSize:]))(t)):]
}

// rebuild applies a patch to the old image's chunks, and returns the resulting image.
func rebuild(t *testing.T, file []byte, checksum string, oldImage []byte, image *chunk.Index) (rebuilt []byte) {
	t.Helper()
	chunks := map[chunk.Key][]byte{}
	Check(t, chunk.Split(bytes.NewReader(oldImage), func(data []byte) error {
		chunks[chunk.KeyOf(data)] = bytes.Clone(data)
		return nil
	}))
	index := Must(ParseIndex(encodedIndex(t, file), checksum, image))(t)
	var base []byte
	for _, key := range index.Bases {
		base = append(base, chunks[key]...)
	}
	applier := Must(NewApplier(bytes.NewReader(base), int64(len(base))))(t)
	defer applier.Close()
	for _, segment := range index.Segments {
		var size int
		for _, target := range segment.Targets {
			size += image.Key(int(target.Chunk)).Size()
		}
		output := make([]byte, size)
		Check(t, applier.Apply(file[segment.Start:segment.End], output))
		for _, target := range segment.Targets {
			key := image.Key(int(target.Chunk))
			chunks[key], output = output[:key.Size()], output[key.Size():]
		}
	}
	for i := range image.Len() {
		rebuilt = append(rebuilt, chunks[image.Key(i)]...)
	}
	return rebuilt
}

// edited returns a copy of image with up to 39 random edits. Each edit inserts, deletes, duplicates, changes or zeroes a range of bytes.
func edited(random *rand.Rand, image []byte) []byte {
	image = bytes.Clone(image)
	for range random.IntN(40) {
		at := random.IntN(len(image))
		end := min(at+random.IntN(1<<random.IntN(16)), len(image)-1)
		switch stretch := bytes.Clone(image[at:end]); random.IntN(5) {
		case 0:
			image = slices.Insert(image, at, Noise(byte(at), 32)[:len(stretch)]...)
		case 1:
			image = slices.Delete(image, at, end)
		case 2:
			image = slices.Insert(image, random.IntN(len(image)), stretch...)
		case 3:
			for i := at; i < end; i += 1 + random.IntN(30) {
				image[i] += byte(random.IntN(256))
			}
		case 4:
			clear(image[at:end])
		}
	}
	return image
}

func TestAPatchRebuildsTheNewImage(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		oldImage := Noise(byte(seed), 1<<10)[:1+random.IntN(1<<(1+random.IntN(20)))]
		newImage := edited(random, oldImage)
		file, checksum := write(t, oldImage, newImage)
		Equal(t, fmt.Sprint("the image of seed ", seed), Checksum(rebuild(t, file, checksum, oldImage, indexOf(t, newImage))), Checksum(newImage))
	}
}

func TestARelinkedProgramCostsLittleAndAlwaysTheSame(t *testing.T) {
	oldImage := Noise(1, 3<<10)
	newImage := Relinked(oldImage)
	file, checksum := write(t, oldImage, newImage)
	if len(file) > len(newImage)/100 {
		t.Errorf("the patch has %d bytes, want at most 1%% of %d", len(file), len(newImage))
	}
	again, _ := write(t, oldImage, newImage)
	Equal(t, "a second patch", Checksum(again), Checksum(file))

	_, err := ParseIndex(encodedIndex(t, file), checksum, indexOf(t, oldImage))
	Contains(t, fmt.Sprint(err), "made for another image")
	_, err = ParseIndex(encodedIndex(t, file)[1:], checksum, indexOf(t, newImage))
	Contains(t, fmt.Sprint(err), "but the catalog expects")
	_, err = IndexSize(file[:FooterSize])
	Contains(t, fmt.Sprint(err), "is not a patch")
}

// The files in testdata are the patch and the new image's chunk index, as "catalog add --from" wrote them. The old image was Noise(1, 100),
// and the new image was Relinked(Noise(1, 100)).
func TestFormat1StillOpens(t *testing.T) {
	file, encoded := Must(os.ReadFile("testdata/format1.patch"))(t), Must(os.ReadFile("testdata/format1.index"))(t)
	image := Must(chunk.ParseIndex(encoded, chunk.Sum(encoded)))(t)
	Equal(t, "the image", Checksum(rebuild(t, file, chunk.Sum(encodedIndex(t, file)), Noise(1, 100), image)), Checksum(Relinked(Noise(1, 100))))
}

// FuzzPatch fuzzes the parsing of an index and the applying of a segment. Fuzzed input is rarely valid zstd, so the test also passes the
// input directly to the code that runs after decompression.
func FuzzPatch(f *testing.F) {
	oldImage := Noise(1, 300)
	base, output := oldImage[:2000], edited(rand.New(rand.NewPCG(3, 0)), oldImage[:2000])[:500]
	file, _ := write(f, oldImage, Relinked(oldImage))
	image, encoded := indexOf(f, Relinked(oldImage)), encodedIndex(f, file)
	prefix := []byte(chunk.Sum(image.Encoded()))
	plain := Must(Must(zstd.NewReader(nil))(f).DecodeAll(encoded[:len(encoded)-FooterSize], nil))(f)
	applier := Must(NewApplier(bytes.NewReader(base), int64(len(base))))(f)
	segment := encodeSegment(Must(zstd.NewWriter(nil))(f), base, output, newMatcher(base).find(output))
	Check(f, applier.Apply(segment, make([]byte, len(output))))
	f.Add(plain[len(prefix):], bytes.Clone(applier.streams[0]), bytes.Clone(applier.streams[1]), bytes.Clone(applier.streams[2]), bytes.Clone(applier.streams[3]))
	f.Add(encoded, segment, []byte{}, []byte{}, []byte{})

	f.Fuzz(func(t *testing.T, index, control, gaps, differences, literals []byte) {
		_, _ = ParseIndex(index, chunk.Sum(index), image)
		if parsed, err := parsePlainIndex(slices.Concat(prefix, index), image); err == nil {
			checkLimits(t, parsed, image)
		}
		output := make([]byte, len(output))
		_ = applier.Apply(control, output)
		bounded := &Applier{base: boundedBase{t, base}, baseSize: int64(len(base)), streams: [streamCount][]byte{control, gaps, differences, literals}}
		_ = bounded.build(output)
	})
}

func checkLimits(t *testing.T, index *Index, image *chunk.Index) {
	for _, segment := range index.Segments {
		var output int
		for _, target := range segment.Targets {
			output += image.Key(int(target.Chunk)).Size()
			if slices.ContainsFunc(target.Needs, func(need int32) bool { return need < 0 || int(need) >= len(index.Bases) }) {
				t.Fatalf("chunk %d needs %v, of %d bases", target.Chunk, target.Needs, len(index.Bases))
			}
		}
		if size := segment.End - segment.Start; size < 1 || size > 2<<20 || output > 1<<20 {
			t.Fatalf("a segment of %d bytes builds %d", size, output)
		}
	}
}

// boundedBase is an io.ReaderAt for a patch's base (the old data that the patch copies from). It fails the test if a read is out of bounds.
type boundedBase struct {
	t    *testing.T
	data []byte
}

func (b boundedBase) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || int(offset)+len(p) > len(b.data) {
		b.t.Fatalf("%d bytes were read at %d, of a base of %d", len(p), offset, len(b.data))
	}
	return copy(p, b.data[offset:]), nil
}
