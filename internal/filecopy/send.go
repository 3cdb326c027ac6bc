package filecopy

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	// smallFile is the reported size up to which a file is read into memory first, to learn the true size for its tar header. This is
	// needed for files in /proc and /sys, which usually report a small size, such as 0 or 4096, regardless of their content.
	smallFile = 64 << 10
	// maxUnstatedSize limits how many bytes are read from a file that reports a size of at most smallFile. If such a file turns out to hold
	// more than maxUnstatedSize, the copy fails.
	maxUnstatedSize = 32 << 20
)

// Source is a file or a folder that can be sent.
type Source struct {
	path string
	info fs.FileInfo
}

// OpenSource checks that name can be sent. It follows a symlink, as cp does for the names on its command line.
func OpenSource(name string, recursive bool) (Source, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return Source{}, err
	case info.IsDir() && !recursive:
		return Source{}, fmt.Errorf("%s is a folder: pass -r to copy it", name)
	case !info.IsDir() && !info.Mode().IsRegular():
		return Source{}, fmt.Errorf("%s is neither a file nor a folder", name)
	}
	return Source{name, info}, nil
}

// Send writes the source as a stream. After an error the stream lacks its end marker, so the receiver changes nothing.
func (s Source) Send(stream io.Writer, observer Observer) error {
	out := &sender{archive: tar.NewWriter(stream), warn: observer.Warn, sent: meter{report: observer.Progress}, linked: map[fileID]string{}}
	if !s.info.IsDir() {
		out.sent.total = s.info.Size()
	}
	if err := out.add(itemName, s.path, s.info); err != nil {
		return err
	}
	return cmp.Or(out.archive.WriteHeader(&tar.Header{Name: endName, ModTime: time.Unix(0, 0)}), out.archive.Close())
}

type sender struct {
	archive *tar.Writer
	warn    func(string)
	sent    meter
	// linked maps each file that has several hard links to the name under which its content was sent.
	linked map[fileID]string
}

// add sends a file, a link or a whole folder. The argument file is its local path, and the argument name is its name in the stream. Special
// files, such as devices, are skipped with a warning.
func (s *sender) add(name, file string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: tarMode(info.Mode()), ModTime: info.ModTime(), Format: tar.FormatGNU}
	switch info.Mode().Type() {
	case fs.ModeDir:
		return s.addFolder(header, file)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(file); err != nil {
			return err
		}
		return s.archive.WriteHeader(header)
	case 0:
		return s.addFile(header, file, info)
	}
	s.warn(file + " is skipped, because it is neither a file, a folder nor a link")
	return nil
}

func (s *sender) addFolder(header *tar.Header, folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	header.Typeflag = tar.TypeDir
	if err := s.archive.WriteHeader(header); err != nil {
		return err
	}
	for _, entry := range entries {
		// filepath.Join is not used, because it removes ".." lexically, which gives the wrong path after a symlink.
		file := folder + string(filepath.Separator) + entry.Name()
		info, err := entry.Info()
		if err == nil {
			err = s.add(path.Join(header.Name, entry.Name()), file, info)
		}
		if errors.Is(err, fs.ErrNotExist) {
			s.warn(file + " is skipped, because it was deleted during the copy")
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) addFile(header *tar.Header, name string, info fs.FileInfo) error {
	id, hasLinks := hardLinkID(info)
	if first := s.linked[id]; hasLinks && first != "" {
		header.Typeflag, header.Linkname = tar.TypeLink, first
		return s.archive.WriteHeader(header)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if hasLinks {
		s.linked[id] = header.Name
	}
	if hasCapabilities(file) {
		s.warn("the Linux file capabilities of " + name + " are not copied")
	}

	var content io.Reader = file
	header.Size = info.Size()
	if info.Size() <= smallFile {
		whole, err := io.ReadAll(io.LimitReader(file, maxUnstatedSize+1))
		if err != nil {
			return err
		} else if len(whole) > maxUnstatedSize {
			return fmt.Errorf("cannot copy %s: the file is larger than its reported size (as files in /proc often are), and exceeds the limit of %s for such files", name, text.Bytes(maxUnstatedSize))
		}
		content, header.Size = bytes.NewReader(whole), int64(len(whole))
	}
	if err := s.archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(io.MultiWriter(s.archive, &s.sent), content, header.Size)
	after, statErr := file.Stat()
	switch {
	case errors.Is(err, io.EOF) || (statErr == nil && after.Size() < info.Size()):
		return fmt.Errorf("%s was truncated during the copy", name)
	case err != nil || statErr != nil:
		return cmp.Or(err, statErr)
	case after.Size() != info.Size() || !after.ModTime().Equal(info.ModTime()):
		s.warn(fmt.Sprintf("%s changed during the copy, so the copy (%s) may be incomplete or inconsistent", name, text.Bytes(header.Size)))
	}
	return nil
}

// tarMode converts a file mode to the bits of a tar header. Windows reports every writable file as writable by all users, so on Windows the
// write bits for the group and for others are cleared.
func tarMode(mode fs.FileMode) int64 {
	bits := int64(mode.Perm())
	if runtime.GOOS == "windows" {
		bits &^= 0o022
	}
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
