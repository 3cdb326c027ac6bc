package slot

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"golang.org/x/sync/errgroup"
)

const (
	bufferSize = 1 << 20
	// buffers is how many buffers may be queued between unpacking and writing.
	buffers = 4
	// flushEvery is how many bytes are written before writeback is started. This bounds the dirty pages, which count against the pod's
	// memory.
	flushEvery = 16 << 20
)

// Holds returns an error if the slot is too small to hold size bytes.
func (s *Slot) Holds(size int64) error {
	if size > s.Size {
		return s.tooSmall()
	}
	return nil
}

// Write fills the slot with an image, and syncs the slot. After an error, the slot's content is undefined and must not be booted.
func (s *Slot) Write(ctx context.Context, image io.Reader, moved func()) (Content, error) {
	content, err := s.fill(ctx, image, moved)
	if err != nil {
		return Content{}, err
	}
	return content, s.Sync()
}

// fill copies the image to the slot. Reading, which includes decompression, runs on the calling goroutine, and writing runs on another
// goroutine, so that the two overlap.
func (s *Slot) fill(ctx context.Context, unpacked io.Reader, moved func()) (Content, error) {
	free, full := make(chan []byte, buffers), make(chan []byte, buffers)
	for range buffers {
		free <- make([]byte, bufferSize)
	}
	var sum digest
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for buffer := range full {
			if err := s.append(&sum, buffer); err != nil {
				return err
			}
			moved()
			free <- buffer[:bufferSize]
		}
		return nil
	})
	err := func() error {
		defer close(full)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case buffer := <-free:
				n, err := fillBuffer(unpacked, buffer)
				full <- buffer[:n]
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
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

// fillBuffer reads until the buffer is full or r returns an error. io.ReadFull is not used, because it would return io.ErrUnexpectedEOF
// both for a short last buffer and for a truncated stream.
func fillBuffer(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}

func (s *Slot) append(sum *digest, buffer []byte) error {
	if sum.size+int64(len(buffer)) > s.Size {
		return s.tooSmall()
	}
	_, err := s.file.WriteAt(buffer, sum.size)
	sum.add(buffer)
	if err == nil && len(buffer) > 0 && sum.size%flushEvery == 0 {
		err = flush(s.file, sum.size, flushEvery)
	}
	if err != nil {
		return fmt.Errorf("writing slot %s: %w", s.Path, err)
	}
	return nil
}

// digest computes the Content (the size and the CRC) of the bytes that are passed to add. The 64-bit CRC is two CRC-32 values with
// different polynomials rather than one CRC-64, because processors have instructions that compute CRC-32.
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
