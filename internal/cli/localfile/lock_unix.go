//go:build unix

package localfile

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// tryLock locks the file's folder, because the file itself is replaced, and a lock file would be left behind by a crash.
func tryLock(path string) (lock *os.File, busy bool, err error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, false, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, true, folder.Close()
	}
	return folder, false, nil // any other error means that the file system has no locks
}
