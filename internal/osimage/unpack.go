package osimage

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/therootcompany/xz"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// maxWindow is the size limit of a decoder's window or dictionary, and so bounds the memory that unpacking takes. The value is the window
// that "zstd --long" and "zstd --ultra -22" use, and twice the dictionary of "xz -9".
const maxWindow = 128 << 20

// errNoBzip2Magic is the error that package bzip2 returns when a complete stream is followed by data that is not another bzip2 stream.
const errNoBzip2Magic = bzip2.StructuralError("bad magic value in continuation file")

// Decompress returns a reader of the decompressed content of a gzip, zstd, xz or bzip2 file. For any other file, the reader returns the
// content unchanged.
func Decompress(file io.Reader) (io.Reader, error) {
	packed := bufio.NewReaderSize(file, 64<<10)
	// The error of Peek is ignored. A file may be shorter than headSize, and a read error that persists is returned by a later read.
	head, _ := packed.Peek(headSize)
	content, err := unpacker(detect(head), packed)
	if content == nil {
		return packed, err
	}
	return content, err
}

// unpacker returns a reader of a file's decompressed content. The reader is nil unless the format f is raw, gzip, zstd, xz or bzip2.
func unpacker(f format, packed *bufio.Reader) (io.Reader, error) {
	switch f {
	case formatRaw:
		return packed, nil
	case formatGzip:
		member, err := gzip.NewReader(packed)
		return gzipMembers{member, packed}, err
	case formatZstd:
		packed = lengthenPadding(packed)
		// WithDecoderMaxMemory is used because WithDecoderMaxWindow does not limit a single-segment zstd frame. Such a frame declares no window
		// size, and is decoded in memory as a whole. With a concurrency of 1, the decoder starts no goroutine, and so need not be closed.
		frames, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxMemory(maxWindow))
		return padded{frames, packed, zstd.ErrMagicMismatch}, err
	case formatXZ:
		return xz.NewReader(packed, maxWindow)
	case formatBzip2:
		packed = lengthenPadding(packed)
		return padded{bzip2.NewReader(packed), packed, errNoBzip2Magic}, nil
	}
	return nil, nil
}

// explain rewords a decoder's error, to distinguish an image with unsupported compression settings from a damaged image.
func explain(err error) error {
	switch {
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the image's zstd window exceeds the limit of %s: compress the image again with zstd --long=27 or lower", text.Bytes(maxWindow))
	case errors.Is(err, xz.ErrMemlimit):
		return fmt.Errorf("the image's xz dictionary exceeds the limit of %s: compress the image again with xz -9 or lower", text.Bytes(maxWindow))
	case errors.Is(err, xz.ErrOptions):
		return errors.New("the image uses an unsupported xz filter: compress the image again with the default xz options")
	}
	return fmt.Errorf("the image is corrupt: %w", err)
}

// gzipMembers reads one gzip member after another, and skips the zero padding that a tape or a block device adds.
type gzipMembers struct {
	member *gzip.Reader
	packed *bufio.Reader
}

func (g gzipMembers) Read(p []byte) (int, error) {
	g.member.Multistream(false)
	n, err := g.member.Read(p)
	if errors.Is(err, io.EOF) {
		if err = skipZeros(g.packed); err == nil {
			err = g.member.Reset(g.packed)
		}
	}
	return n, err
}

// padded is a reader that allows zero padding after a compressed stream. The decoder mistakes the padding for the start of another stream,
// and fails because the magic number is wrong. The field noMagic is the error that the decoder returns in that case. Read turns that error
// into io.EOF if only zeros remain.
type padded struct {
	decoder io.Reader
	packed  *bufio.Reader
	noMagic error
}

func (d padded) Read(p []byte) (int, error) {
	n, err := d.decoder.Read(p)
	if errors.Is(err, d.noMagic) && errors.Is(skipZeros(d.packed), io.EOF) {
		err = io.EOF
	}
	return n, err
}

// lengthenPadding returns a reader of `packed` that appends four zero bytes if the data ends in a zero byte.
//
// After the end of a stream, a decoder reads up to four bytes as the header of the next stream. If the padding is shorter than that header,
// the decoder reports a truncated file. With the extra bytes, it reports a bad header instead, which padded.Read turns into io.EOF.
func lengthenPadding(packed io.Reader) *bufio.Reader {
	return bufio.NewReader(&zeroTail{file: packed, more: bytes.NewReader(make([]byte, 4))})
}

type zeroTail struct {
	file, more io.Reader
	endsInZero bool
}

func (z *zeroTail) Read(p []byte) (int, error) {
	n, err := z.file.Read(p)
	if n > 0 {
		z.endsInZero = p[n-1] == 0
	} else if errors.Is(err, io.EOF) && z.endsInZero {
		return z.more.Read(p)
	}
	return n, err
}

// skipZeros discards zero bytes, and leaves the first other byte unread. It returns io.EOF if only zeros remained.
func skipZeros(r *bufio.Reader) error {
	for {
		if b, err := r.ReadByte(); err != nil {
			return err
		} else if b != 0 {
			return r.UnreadByte()
		}
	}
}
