package slot

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

const (
	chunkSize = 1 << 20
	// chunks is how many may wait between unpacking and writing.
	chunks = 4
	// flushEvery bounds the dirty pages, which count against the pod's memory.
	flushEvery = 16 << 20
	// maxWindow is what "zstd --long" and "zstd --ultra -22" use, and the most that the zstd command accepts by default.
	maxWindow = 128 << 20
)

// Write unpacks a raw, gzip or zstd image into the slot and syncs it. The
// checksum, "sha256:HEX", is of the stream as given. After an error the slot holds nothing bootable.
func (s *Slot) Write(ctx context.Context, image io.Reader, checksum string, moved func()) (Content, error) {
	hash := sha256.New()
	source := &firstError{Reader: io.TeeReader(image, hash)}
	packed := bufio.NewReaderSize(source, 256<<10)

	content, err := s.fill(ctx, packed, moved)
	if err == nil {
		_, err = io.Copy(io.Discard, packed) // the checksum covers what follows the compressed stream too
	}
	switch got := fmt.Sprintf("sha256:%x", hash.Sum(nil)); {
	case source.err != nil:
		return Content{}, source.err // whatever the decoder made of it
	case err != nil:
		return Content{}, err
	case got != strings.ToLower(checksum):
		return Content{}, fmt.Errorf("the checksum is wrong: the image has %s, not %s", got, checksum)
	case content.Size == 0:
		return Content{}, errors.New("the image is empty")
	}
	if err := s.file.Sync(); err != nil {
		return Content{}, fmt.Errorf("syncing slot %s: %w", s.path, err)
	}
	return content, nil
}

// fill unpacks on this goroutine and writes on another, so that neither waits for the other.
func (s *Slot) fill(ctx context.Context, packed *bufio.Reader, moved func()) (Content, error) {
	unpacked, err := unpack(packed)
	if err != nil {
		return Content{}, err
	}
	defer unpacked.Close()

	free, full := make(chan []byte, chunks), make(chan []byte, chunks)
	for range chunks {
		free <- make([]byte, chunkSize)
	}
	var sum digest
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for chunk := range full {
			if err := s.append(&sum, chunk); err != nil {
				return err
			}
			moved()
			free <- chunk[:chunkSize]
		}
		return nil
	})
	err = func() error {
		defer close(full)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case chunk := <-free:
				n, err := readChunk(unpacked, chunk)
				if full <- chunk[:n]; errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return fmt.Errorf("the image is corrupt: %w", err)
				}
			}
		}
		return ctx.Err()
	}()
	if writeErr := group.Wait(); writeErr != nil {
		err = writeErr
	}
	return sum.content(), err
}

// readChunk is not io.ReadFull, which would report a short last chunk and a truncated stream alike.
func readChunk(r io.Reader, chunk []byte) (n int, err error) {
	for n < len(chunk) && err == nil {
		var more int
		more, err = r.Read(chunk[n:])
		n += more
	}
	return n, err
}

func (s *Slot) append(sum *digest, chunk []byte) error {
	if sum.size+int64(len(chunk)) > s.size {
		return s.tooSmall()
	}
	_, err := s.file.WriteAt(chunk, sum.size)
	if sum.add(chunk); err == nil && len(chunk) > 0 && sum.size%flushEvery == 0 {
		err = flush(s.file, sum.size, flushEvery)
	}
	if err != nil {
		return fmt.Errorf("writing slot %s: %w", s.path, err)
	}
	return nil
}

// unpack tells the format from the first bytes, since names lie. It refuses
// other compressed formats, which would be written as they are and never boot.
func unpack(packed *bufio.Reader) (io.ReadCloser, error) {
	head, _ := packed.Peek(6) // a short image is raw, and any error comes again on the next read
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts("\x1f\x8b\x08"):
		r, err := gzip.NewReader(packed)
		if err != nil {
			return nil, fmt.Errorf("the image is corrupt: %w", err)
		}
		return r, nil
	case starts("\x28\xb5\x2f\xfd"), len(head) > 3 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18": // or a skippable frame
		r, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return r.IOReadCloser(), nil
	case starts("\xfd7zXZ\x00"), starts("BZh9"), starts("PK\x03\x04"), starts("\x04\x22\x4d\x18"):
		return nil, errors.New("the image is packed with xz, bzip2, zip or lz4: serve it raw, or packed with gzip or zstd")
	}
	return io.NopCloser(packed), nil
}

// firstError remembers a failure of the source, so that it is not blamed on the image.
type firstError struct {
	io.Reader

	err error
}

func (r *firstError) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	if n, err = r.Reader.Read(p); !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// digest joins two CRCs that processors compute in hardware.
type digest struct {
	size             int64
	ieee, castagnoli uint32
}

func (d *digest) add(p []byte) {
	d.size += int64(len(p))
	d.ieee = crc32.Update(d.ieee, crc32.IEEETable, p)
	d.castagnoli = crc32.Update(d.castagnoli, crc32.MakeTable(crc32.Castagnoli), p)
}

func (d *digest) content() Content { return Content{d.size, uint64(d.ieee)<<32 | uint64(d.castagnoli)} }
