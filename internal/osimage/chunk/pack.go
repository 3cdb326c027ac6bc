package chunk

import (
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

// Pack writes a raw image as a chunked file, and returns the checksum of its index.
func Pack(file io.Writer, image io.Reader) (index string, err error) {
	// A frame needs no checksum of its own, because the index has a SHA-256 and an XXH64 for each chunk.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(MaxSize), zstd.WithEncoderCRC(false))
	if err != nil {
		return "", err
	}
	p := packer{file: file, encoder: encoder}
	if err := Split(image, p.add); err != nil {
		return "", err
	}
	if err := p.flush(); err != nil {
		return "", err
	}
	hashes := skippable(hashesMagic, slices.Concat([]byte(signature), []byte{formatVersion}, p.hashes))
	table := appendEntry(p.table, len(hashes), KeyOf(nil))
	table = le.AppendUint32(append(le.AppendUint32(table, uint32(p.chunks+1)), hasChecksums), footerMagic)
	encoded := slices.Concat(hashes, skippable(tableMagic, table))
	_, err = file.Write(encoded)
	return Sum(encoded), err
}

// batchSize is how many chunks are collected and then compressed in parallel.
const batchSize = 128

type packer struct {
	file    io.Writer
	encoder *zstd.Encoder

	batch         [][]byte
	chunks        int
	hashes, table []byte
}

func (p *packer) add(chunk []byte) error {
	p.chunks++
	if p.chunks > maxChunks {
		return fmt.Errorf("the image is too large: the limit is %d chunks, or about 32 GiB", maxChunks)
	}
	p.batch = append(p.batch, slices.Clone(chunk))
	if len(p.batch) < batchSize {
		return nil
	}
	return p.flush()
}

func (p *packer) flush() error {
	frames, hashes := make([][]byte, len(p.batch)), make([][sha256.Size]byte, len(p.batch))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, chunk := range p.batch {
		group.Go(func() error {
			frames[i], hashes[i] = p.encoder.EncodeAll(chunk, nil), sha256.Sum256(chunk)
			return nil
		})
	}
	_ = group.Wait() // the goroutines return no errors
	for i, chunk := range p.batch {
		p.hashes, p.table = append(p.hashes, hashes[i][:]...), appendEntry(p.table, len(frames[i]), KeyOf(chunk))
		if _, err := p.file.Write(frames[i]); err != nil {
			return err
		}
	}
	p.batch = p.batch[:0]
	return nil
}

func appendEntry(table []byte, frameSize int, key Key) []byte {
	return le.AppendUint64(le.AppendUint32(table, uint32(frameSize)), uint64(key))
}

func skippable(magic uint32, content []byte) []byte {
	return append(le.AppendUint32(le.AppendUint32(nil, magic), uint32(len(content))), content...)
}
