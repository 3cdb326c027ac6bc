// Package localfile replaces a user's file atomically.
package localfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a temporary file in the same folder as the file that it will replace.
type File struct {
	*os.File

	target string
}

// Replace creates a temporary file that will replace the file at path. If path is a symlink, the file that it points to is replaced. An
// existing file keeps its permissions, and a new file gets the permissions in the mode argument.
func Replace(path string, mode fs.FileMode) (*File, error) {
	// The error is ignored, because the file may not exist yet.
	resolved, _ := filepath.EvalSymlinks(path)
	target := cmp.Or(resolved, path)
	old, err := os.Stat(target)
	if err == nil && !old.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.OpenFile(filepath.Join(filepath.Dir(target), ".monok8s-"+rand.Text()[:8]), os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	if old != nil {
		// The error is ignored, because some file systems do not support permissions.
		_ = file.Chmod(old.Mode())
	}
	return &File{file, target}, nil
}

// Commit syncs and closes the temporary file, and then renames it over the file that it replaces.
func (f *File) Commit() error {
	if err := cmp.Or(f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), f.target)
}

// Discard closes and removes the temporary file. It has no effect after a successful Commit.
func (f *File) Discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
}
