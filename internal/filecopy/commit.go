package filecopy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

// Commit moves the received copy to its destination, and replaces existing files. It first checks for type conflicts, such as a file that
// would replace a folder. If there is a conflict, Commit changes nothing.
func (a *Arrival) Commit() error {
	if err := a.checkFit(itemName); err != nil {
		return fmt.Errorf("%w, so nothing was copied", err)
	}
	if err := a.place(itemName); err != nil {
		return err
	}
	// Inner folders get their modes first, because an outer folder's mode may block access to the folders inside it.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(a.folders))) {
		if err := a.root.Chmod(a.finalName(name), a.folders[name]); err != nil {
			a.warn(fmt.Sprintf("cannot set the permissions of %s: %v", a.displayPath(a.finalName(name)), errors.Unwrap(err)))
		}
	}
	if folder, err := a.root.Open("."); err == nil {
		_, _ = folder.Sync(), folder.Close() // not every system can sync a folder
	}
	return nil
}

// eachChild calls the function visit for each entry of a received folder. The folder and its entries are identified by their paths in the
// tar stream, such as "item/sub/file".
func (a *Arrival) eachChild(name string, visit func(name string) error) error {
	folder, err := a.root.Open(filepath.Join(a.work, name))
	if err != nil {
		return err
	}
	children, err := folder.Readdirnames(0)
	if err := cmp.Or(err, folder.Close()); err != nil {
		return err
	}
	for _, child := range children {
		if err := visit(path.Join(name, child)); err != nil {
			return err
		}
	}
	return nil
}

// checkFit checks a received entry, and everything inside it, against the destination. It fails if a folder would replace something that is
// not a folder, or if a file or a link would replace a folder or a special file.
func (a *Arrival) checkFit(name string) error {
	final := a.finalName(name)
	old, err := a.root.Lstat(final)
	_, isFolder := a.folders[name]
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case isFolder && old.IsDir():
		return a.eachChild(name, a.checkFit)
	case isFolder:
		return fmt.Errorf("%s is not a folder, but the source has a folder with that name", a.displayPath(final))
	case !old.Mode().IsRegular() && old.Mode().Type() != fs.ModeSymlink:
		return fmt.Errorf("%s is not a regular file, but the source has a file or a link with that name", a.displayPath(final))
	}
	return nil
}

// place moves one received entry to its final name. A folder is moved as a whole if possible. Its entries are moved one by one if a folder
// of that name exists, or if the final name is on another file system.
func (a *Arrival) place(name string) error {
	arrived, final := filepath.Join(a.work, name), a.finalName(name)
	if _, isFolder := a.folders[name]; !isFolder {
		return a.placeFile(arrived, final)
	}
	if _, err := a.root.Lstat(final); err == nil {
		delete(a.folders, name) // an existing folder keeps its mode
	} else if err := a.root.Rename(arrived, final); !errors.Is(err, syscall.EXDEV) {
		return err
	} else if err := a.root.Mkdir(final, 0o700); err != nil {
		return err
	}
	return a.eachChild(name, a.place)
}

// placeFile moves a file or a link to its final name.
func (a *Arrival) placeFile(arrived, final string) error {
	if a.isMountPoint(final) {
		a.warn(a.displayPath(final) + " is a mount point, so it was overwritten in place")
		return a.overwrite(arrived, final)
	}
	err := a.replace(arrived, final)
	// A rename fails with EXDEV if the final name is on another file system, which is mounted inside the target folder. In that case, copy the
	// file to a temporary name on that file system, and rename that copy.
	if errors.Is(err, syscall.EXDEV) {
		beside := filepath.Join(filepath.Dir(final), a.work+".part")
		defer a.root.Remove(beside) //nolint:errcheck // it is gone after a successful rename
		if err = a.duplicate(arrived, beside); err == nil {
			err = a.replace(beside, final)
		}
	}
	return err
}

// isMountPoint reports whether a file is a bind mount. It tries to create a hard link to the file in the file's own folder, which fails
// with EXDEV if the file is a mount point. Testing with a rename would be unsafe: if a process in a pod renames a file over one of the
// node's mount points, the rename succeeds, and Linux removes the mount.
func (a *Arrival) isMountPoint(name string) bool {
	probe := filepath.Join(filepath.Dir(name), a.work+".link")
	err := a.root.Link(name, probe)
	if err == nil {
		_ = a.root.Remove(probe)
	}
	return errors.Is(err, syscall.EXDEV)
}

// replace renames a received file to its final name. If a regular file replaces another regular file, the new file first gets the owner,
// the mode and the extended attributes of the old file.
func (a *Arrival) replace(arrived, final string) error {
	old, oldErr := a.root.Lstat(final)
	replacement, err := a.root.Lstat(arrived)
	if err != nil {
		return err
	}
	if oldErr != nil || !old.Mode().IsRegular() || !replacement.Mode().IsRegular() {
		return a.root.Rename(arrived, final)
	}
	lost := inherit(a.root, final, arrived, old)
	if err := a.root.Rename(arrived, final); err != nil {
		return err
	}
	for _, what := range lost {
		a.warn(a.displayPath(final) + " was replaced, and has lost " + what)
	}
	if _, hadLinks := hardLinkID(old); hadLinks {
		a.warn("the other hard links of " + a.displayPath(final) + " still have the old content")
	}
	return nil
}

// duplicate copies a file or a link to a new name.
func (a *Arrival) duplicate(from, to string) error {
	if link, err := a.root.Readlink(from); err == nil {
		return a.root.Symlink(link, to)
	}
	content, err := a.root.Open(from)
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	return writeFile(a.root, to, info.Mode().Perm(), info.ModTime(), content)
}

// overwrite writes the new content into the existing file. It is for a bind-mounted file, which cannot be replaced by a
// rename.
func (a *Arrival) overwrite(arrived, final string) error {
	content, err := a.root.Open(arrived)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := a.root.OpenFile(final, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	oldSize, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	// If the new content is longer than the old, append the extra bytes first. If the disk is full, that write fails while the old content is
	// still intact.
	appended, err := io.Copy(file, io.NewSectionReader(content, oldSize, math.MaxInt64-oldSize))
	if err != nil {
		return errors.Join(err, file.Truncate(oldSize))
	}
	overwritten, err := io.Copy(io.NewOffsetWriter(file, 0), io.LimitReader(content, oldSize))
	if err != nil {
		return err
	}
	return cmp.Or(file.Truncate(overwritten+appended), file.Sync())
}
