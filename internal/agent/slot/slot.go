// Package slot writes an OS image to a partition, or to a file that stands for one, and proves that it arrived.
package slot

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Slot is an open slot. A device is held exclusively, so it cannot be mounted meanwhile.
type Slot struct {
	Info

	file     *os.File
	unsynced unsynced
}

// Info describes a slot.
type Info struct {
	// ID tells slots apart, whatever link led to them, and whatever number this boot has given them.
	ID   string
	Path string
	// Target is Path with its links followed.
	Target string
	Size   int64
	// Head is a checksum of its first bytes, where a file system keeps its identity and the time of its last write.
	Head uint32

	// number is a device's major and minor number.
	number string
}

// Is reports whether id is this slot's. A stored journal may have the device's number instead.
func (i Info) Is(id string) bool { return id != "" && (id == i.ID || id == i.number) }

// Open opens the slot at a path under root, the host's file system.
// It refuses one that is in use, or that shares a byte with the running slot, if that has a path.
func Open(root, path, running string) (*Slot, error) { return open(root, path, running, os.O_RDWR) }

// Inspect refuses what Open would. It only reads, since udev probes a device whenever a writer closes it.
func Inspect(root, path, running string) (Info, error) {
	s, err := open(root, path, running, os.O_RDONLY)
	if err != nil {
		return Info{}, err
	}
	return s.Info, s.Close()
}

// Identify returns the names that Open would give, without opening the slot.
func Identify(root, path string) (Info, error) {
	m, err := find(root, path)
	if err != nil {
		return Info{}, explainPath(path, err)
	}
	return Info{ID: m.id(), Path: path, number: m.number}, nil
}

func open(root, path, running string, flags int) (*Slot, error) {
	m, err := find(root, path)
	if err == nil {
		err = m.checkIdle(running)
	}
	if err != nil {
		return nil, explainPath(path, err)
	}
	s := &Slot{Info: Info{ID: m.id(), Path: path, Target: "/" + strings.TrimPrefix(strings.TrimPrefix(m.path, filepath.Clean(root)), "/"), number: m.number}}
	if s.file, err = m.open(flags); err != nil {
		return nil, explainPath(path, err)
	}
	if s.Size, err = s.file.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(explainPath(path, err), s.Close())
	}
	head := crc32.NewIEEE()
	if _, err := io.Copy(head, io.NewSectionReader(s.file, 0, 68<<10)); err != nil { // btrfs has its superblock at 64 KiB
		return nil, errors.Join(explainPath(path, err), s.Close())
	}
	s.Head = head.Sum32()
	return s, nil
}

// explainPath names a slot as the hook did, not by its path in this container.
func explainPath(path string, err error) error {
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("slot %s: %w", path, err)
}

// Close gives the slot up.
func (s *Slot) Close() error { return s.file.Close() }

var errTooSmall = errors.New("too small")

func (s *Slot) tooSmall() error {
	return fmt.Errorf("slot %s is %w: the image is larger than its %s", s.Path, errTooSmall, text.Bytes(s.Size))
}

// Content identifies what was written to a slot.
type Content struct {
	Size int64 `json:"size"`
	// CRC finds a bad write or a later change, at a fraction of SHA-256's cost on
	// a small board. Whoever could forge it on the slot is root already.
	CRC uint64 `json:"crc"`
}

// Verify compares the slot with what was written.
func (s *Slot) Verify(ctx context.Context, want Content, moved func()) error {
	got, err := s.ReadBack(ctx, want.Size, io.Discard, moved)
	if err == nil && got != want {
		return fmt.Errorf("slot %s does not hold what was written to it", s.Path)
	}
	return err
}

// ReadBack copies the slot's start from the medium, not from memory, and identifies it.
func (s *Slot) ReadBack(ctx context.Context, size int64, to io.Writer, moved func()) (Content, error) {
	dropCache(s.file, 0, 0)
	var sum digest
	buffer := make([]byte, bufferSize)
	for sum.size < size {
		if err := ctx.Err(); err != nil {
			return Content{}, err
		}
		n, err := s.file.ReadAt(buffer[:min(bufferSize, size-sum.size)], sum.size)
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return Content{}, fmt.Errorf("reading slot %s back: %w", s.Path, err)
		}
		dropCache(s.file, sum.size, int64(n))
		sum.add(buffer[:n])
		moved()
	}
	return sum.content(), nil
}
