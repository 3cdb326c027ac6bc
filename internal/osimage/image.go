// Package osimage recognizes and unpacks the files in which OS images are served.
package osimage

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// Source is a reader of an image's file as it is served, before any decompression.
type Source interface {
	io.Reader
	// Progress returns how many bytes have been read, and the file's size. The size is 0 while it is unknown.
	Progress() (read, total int64)
}

// Checked wraps source so that it verifies a checksum of the form "sha256:HEX". If the content does not match, the read that reaches the
// end returns an error instead of io.EOF.
func Checked(source Source, checksum string) Source {
	return checked{source, sha256.New(), strings.ToLower(checksum)}
}

// Verify reads a file to its end, and fails unless it has a checksum of the form "sha256:HEX".
func Verify(file io.Reader, checksum string) error {
	_, err := io.Copy(io.Discard, Checked(unsized{file}, checksum))
	return err
}

type unsized struct{ io.Reader }

func (unsized) Progress() (read, total int64) { return 0, 0 }

type checked struct {
	Source

	hash hash.Hash
	want string
}

func (c checked) Read(p []byte) (int, error) {
	n, err := c.Source.Read(p)
	c.hash.Write(p[:n])
	if errors.Is(err, io.EOF) {
		if got := fmt.Sprintf("sha256:%x", c.hash.Sum(nil)); got != c.want {
			err = fmt.Errorf("the image's checksum is wrong: got %s, expected %s", got, c.want)
		}
	}
	return n, err
}

// Image is a raw image that is being unpacked.
type Image struct {
	// MinSize is a lower bound of the unpacked size. It is 0 if nothing is known.
	MinSize int64
	// IsProgram is set for a program. Architecture is then its architecture, or "" if Kubernetes is not built for that one.
	IsProgram    bool
	Architecture string

	source      *firstError
	packed, raw *bufio.Reader
	orProgram   bool
}

// Unpack reads enough of a source to verify that it is a raw image, compressed or not, and returns a reader of the raw image. With
// orProgram, a program counts as an image too.
func Unpack(source Source, orProgram bool) (*Image, error) {
	i := &Image{source: &firstError{Reader: source}, orProgram: orProgram}
	i.packed = bufio.NewReaderSize(i.source, 256<<10)
	if err := i.open(source); err != nil {
		return nil, i.preferSourceError(err)
	}
	return i, nil
}

func (i *Image) open(source Source) error {
	const remedy = "use a raw image of the root partition, either uncompressed or compressed once with gzip, zstd, xz or bzip2"
	// The error of Peek can be ignored. A file may be shorter than headSize, and i.source remembers any other error, which
	// preferSourceError reports later.
	head, _ := i.packed.Peek(headSize)
	outer := i.detect(head)
	var frame zstd.Header
	switch {
	case len(head) == 0:
		return errors.New("the image is empty")
	case outer == formatRaw:
		_, i.MinSize = source.Progress()
	case outer == formatZstd && frame.Decode(head) == nil:
		i.MinSize = int64(frame.FrameContentSize)
	}
	raw, err := unpacker(outer, i.packed)
	if err != nil {
		return explain(err)
	} else if raw == nil {
		return fmt.Errorf("the image is %s: %s", outer, remedy)
	}

	i.raw = bufio.NewReaderSize(&firstError{Reader: raw}, headSize)
	head, err = i.raw.Peek(headSize)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return explain(err)
	case len(head) == 0:
		return errors.New("the image is empty")
	case i.detect(head) != formatRaw:
		return fmt.Errorf("the image is %s inside %s: %s", detect(head), outer, remedy)
	}
	i.Architecture, i.IsProgram = architectureOf(head)
	return nil
}

func (i *Image) detect(head []byte) format {
	if _, isProgram := architectureOf(head); isProgram && i.orProgram {
		return formatRaw
	}
	return detect(head)
}

// Read reads the raw image. Before it returns io.EOF, it also consumes any bytes that follow the compressed stream, because the file's
// checksum covers those bytes too.
func (i *Image) Read(p []byte) (int, error) {
	n, err := i.raw.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		_, err = io.Copy(io.Discard, i.packed)
		err = cmp.Or(err, io.EOF)
	case err != nil:
		err = i.preferSourceError(explain(err))
	}
	return n, err
}

// preferSourceError returns the source's error if the source has failed, and otherwise err. To the decoder, a failed download looks like
// corrupt data, so the decoder's error would mislead the user.
func (i *Image) preferSourceError(err error) error {
	if errors.Is(i.source.err, io.EOF) {
		return err
	}
	return cmp.Or(i.source.err, err)
}

// firstError remembers a reader's first error, and returns that error from every later read. It is needed because a bufio.Reader returns
// an error only once.
type firstError struct {
	io.Reader

	err error
}

func (r *firstError) Read(p []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.Reader.Read(p)
	}
	return n, r.err
}
