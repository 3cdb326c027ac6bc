// Package slot writes an OS image to a partition, or to a file that is used in place of a partition, and verifies what was written.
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

// Slot is an open slot. If the slot is a device, it is opened exclusively, so that it cannot be mounted while it is open.
type Slot struct {
	Info

	file     *os.File
	unsynced unsynced
	// grows is set for a slot from OpenFile.
	grows bool
}

// Info describes a slot.
type Info struct {
	// ID identifies the slot across reboots. The ID does not depend on the symbolic link through which the slot was found. It depends on
	// the device number only if the device has no serial number or other stable identifier.
	ID   string
	Path string
	// Target is Path with its links followed.
	Target string
	Size   int64
	// Head is a checksum of the slot's first bytes. Most changes to the slot also change Head, because those bytes hold the file system's
	// superblock, which includes its UUID and the time of its last write.
	Head uint32

	// number is a device's major and minor number.
	number string
}

// Is reports whether id identifies this slot. It also accepts the slot's device number, because a journal file that was written by an
// older agent holds that number instead of the ID.
func (i Info) Is(id string) bool { return id != "" && (id == i.ID || id == i.number) }

// Open opens the slot at path for reading and writing. root is where the host's file system is, and path is resolved under root. Open
// refuses a slot that is in use, or that overlaps the running slot. `running` is the running slot's path, or "" if that path is unknown.
func Open(root, path, running string) (*Slot, error) { return open(root, path, running, os.O_RDWR) }

// Inspect describes a slot, and refuses the same slots as Open. It opens the slot read-only, because closing a device that was open for
// writing makes udev probe the device again.
func Inspect(root, path, running string) (Info, error) {
	s, err := open(root, path, running, os.O_RDONLY)
	if err != nil {
		return Info{}, err
	}
	return s.Info, s.Close()
}

// Identify returns the ID and the Path that Open would give, without opening the slot.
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
	// The checksum covers 68 KiB, so that it includes the superblock of btrfs, which starts at 64 KiB.
	if _, err := io.Copy(head, io.NewSectionReader(s.file, 0, 68<<10)); err != nil {
		return nil, errors.Join(explainPath(path, err), s.Close())
	}
	s.Head = head.Sum32()
	return s, nil
}

// explainPath prefixes err with the slot's path on the host. If err is an os.PathError, only its underlying error is kept, because the
// PathError names the path as this container sees it.
func explainPath(path string, err error) error {
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("slot %s: %w", path, err)
}

// Close releases the slot.
func (s *Slot) Close() error { return s.file.Close() }

func (s *Slot) tooSmall() error {
	if s.grows {
		return fmt.Errorf("the image does not fit into %s: only %s is available, because 10%% of the file system must stay free", s.Path, text.Bytes(s.Size))
	}
	return fmt.Errorf("slot %s is too small: the image is larger than the slot's %s capacity", s.Path, text.Bytes(s.Size))
}

// Content identifies what was written to a slot.
type Content struct {
	Size int64 `json:"size"`
	// CRC detects a bad write or a later change, at a fraction of SHA-256's cost on a small board. A CRC can be forged, but anyone who
	// can write to the slot is already root.
	CRC uint64 `json:"crc"`
}

// Verify reads the slot back, and fails unless its content has the wanted size and CRC.
func (s *Slot) Verify(ctx context.Context, want Content, moved func()) error {
	got, err := s.ReadBack(ctx, want.Size, io.Discard, moved)
	if err == nil && got != want {
		return fmt.Errorf("the content of slot %s differs from the data that was written", s.Path)
	}
	return err
}

// ReadBack copies the first size bytes of the slot to a writer, and returns their Content. It reads from the medium, not from the
// page cache.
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
			return Content{}, fmt.Errorf("verifying slot %s: %w", s.Path, err)
		}
		dropCache(s.file, sum.size, int64(n))
		sum.add(buffer[:n])
		moved()
	}
	return sum.content(), nil
}
