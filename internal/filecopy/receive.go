package filecopy

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"
)

// Target describes where the content of a stream is unpacked.
type Target struct {
	// Path is the target path as the user typed it. Name is the base name of the source. If Path is an existing folder, the copy is created as
	// Path/Name. Otherwise Name is ignored.
	Path, Name string
	// Recursive allows the stream to hold a folder.
	Recursive bool
}

// Arrival is a copy that has been received in full. It stays in a hidden temporary folder until Commit moves it to its destination.
type Arrival struct {
	// root is the folder that holds both the hidden copy and its destination. os.Root keeps paths and symlinks from escaping this folder.
	root *os.Root
	// The field work is the name of the hidden folder in a.root. The field destination is the copy's final name in a.root, or "." if a.root
	// itself is the destination.
	work, destination string
	// folders holds the mode of each received folder, by its name in the stream. Commit applies the modes last, so that the
	// folders stay writable until they are filled.
	folders map[string]fs.FileMode
	warn    func(string)
}

// Receive unpacks a whole stream into a hidden temporary folder, and changes no existing file. Call Commit on the result to put the copy in
// place. Always call Discard afterward, to remove the temporary folder.
func Receive(stream io.Reader, target Target, observer Observer) (*Arrival, error) {
	archive := tar.NewReader(stream)
	header, err := archive.Next()
	if err != nil {
		return nil, cutOff(err)
	}
	isFolder := header.Typeflag == tar.TypeDir
	if header.Name != itemName || (isFolder && !target.Recursive) || (!isFolder && header.Typeflag != tar.TypeReg) {
		return nil, errors.New("the received data is not the requested file or folder")
	}
	a, err := newArrival(target, isFolder, observer.Warn)
	if err != nil {
		return nil, err
	}
	if err := a.unpack(archive, header, &meter{total: header.Size, report: observer.Progress}); err != nil {
		a.Discard()
		return nil, err
	}
	return a, nil
}

func cutOff(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCutOff
	}
	return err
}

// resolve returns the path that the copy will have. Symlinks in t.Path are followed, because the user typed that path. If the copy belongs
// at t.Path/t.Name and that entry is a symlink, resolve fails instead of following the link, because the user may not know that the link
// exists.
func (t Target) resolve(isFolder bool) (string, error) {
	resolved, err := filepath.EvalSymlinks(t.Path)
	if errors.Is(err, fs.ErrNotExist) {
		trimmed := strings.TrimRightFunc(t.Path, func(r rune) bool { return r < utf8.RuneSelf && os.IsPathSeparator(byte(r)) })
		if _, err := os.Lstat(trimmed); err == nil {
			return "", fmt.Errorf("%s is a symbolic link whose target does not exist", t.Path)
		} else if trimmed != t.Path && !isFolder {
			return "", fmt.Errorf("the folder %s does not exist", t.Path)
		}
		return trimmed, nil
	} else if err != nil {
		return "", err
	}
	// The copy goes to t.Path itself if t.Path is not a folder, or if t.Name would lead outside that folder, as ".." does. The copy also
	// goes there if t.Name is "." (from a source such as "dir/."), because filepath.Join below drops that name.
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() || !filepath.IsLocal(t.Name) {
		return resolved, err
	}
	inside := filepath.Join(resolved, t.Name)
	if _, err := os.Readlink(inside); err == nil {
		return "", fmt.Errorf("%s is a link: remove the link, or copy to the path that the link points to", inside)
	}
	return inside, nil
}

func newArrival(target Target, isFolder bool, warn func(string)) (*Arrival, error) {
	destination, err := target.resolve(isFolder)
	if err != nil {
		return nil, err
	}
	parent, name := filepath.Split(destination)
	switch old, err := os.Lstat(destination); {
	case err != nil:
		// Usually the error means that the destination does not exist yet, which is fine. For any other error, a later step fails and reports
		// it.
	case isFolder && old.IsDir():
		parent, name = destination, "."
	case isFolder:
		return nil, fmt.Errorf("the source is a folder, but the destination %s is not a folder", destination)
	case !old.Mode().IsRegular():
		return nil, fmt.Errorf("the destination %s is not a regular file", destination)
	}
	a := &Arrival{work: ".monok8s-" + rand.Text()[:8], destination: name, folders: map[string]fs.FileMode{}, warn: warn}
	if a.root, err = os.OpenRoot(cmp.Or(parent, ".")); err != nil {
		return nil, err
	}
	if err := a.root.Mkdir(a.work, 0o700); err != nil {
		_ = a.root.Close()
		return nil, fmt.Errorf("cannot write in %s: %w", a.root.Name(), errors.Unwrap(err))
	}
	return a, nil
}

// unpack writes the entries of the stream into the hidden folder. The argument header is the first entry, which has already been read.
func (a *Arrival) unpack(archive *tar.Reader, header *tar.Header, received *meter) error {
	work, err := a.root.OpenRoot(a.work)
	if err != nil {
		return err
	}
	defer work.Close()
	for header.Name != endName {
		if err := a.unpackEntry(work, header, io.TeeReader(archive, received)); err != nil {
			return cutOff(err)
		}
		if header, err = archive.Next(); err != nil {
			return cutOff(err)
		}
	}
	return nil
}

func (a *Arrival) unpackEntry(work *os.Root, header *tar.Header, content io.Reader) error {
	name, mode := header.Name, header.FileInfo().Mode()
	if _, inFolder := a.folders[path.Dir(name)]; name != itemName && (!inFolder || name != path.Clean(name)) {
		return fmt.Errorf("the received data has the path %q, which is outside the folder that is being copied", name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		a.folders[name] = mode
		return work.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		return work.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return work.Link(header.Linkname, name)
	case tar.TypeReg:
		// The setuid and setgid bits are dropped. The copy belongs to the receiving user, so these bits would let others run the file with that
		// user's rights.
		if mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			a.warn("the setuid and setgid bits of " + a.displayPath(a.finalName(name)) + " are not copied")
		}
		return writeFile(work, name, mode.Perm(), header.ModTime, content)
	}
	return fmt.Errorf("the received entry %q is neither a file, a folder nor a link", name)
}

func writeFile(root *os.Root, name string, mode fs.FileMode, modified time.Time, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	// Errors are ignored, because some file systems cannot store modes or modification times.
	_, _ = file.Chmod(mode), root.Chtimes(name, modified, modified)
	return cmp.Or(err, file.Sync(), file.Close())
}

// finalName converts the name of an entry in the stream to the entry's final path, relative to a.root.
func (a *Arrival) finalName(name string) string {
	return filepath.Join(a.destination, strings.TrimPrefix(name, itemName))
}

// displayPath returns the path to show in messages for a path that is relative to a.root.
func (a *Arrival) displayPath(name string) string { return filepath.Join(a.root.Name(), name) }

// Discard removes the hidden folder, with anything that Commit has not moved out of it. The Arrival cannot be used afterward.
func (a *Arrival) Discard() {
	_ = a.root.RemoveAll(a.work)
	_ = a.root.Close()
}
