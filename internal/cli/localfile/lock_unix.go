//go:build unix

package localfile

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// tryLock locks the folder that contains the file. A lock on the file itself would be lost when the file is replaced, and a separate lock
// file would be left behind after a crash.
func tryLock(path string) (lock *os.File, busy bool, err error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, false, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, true, folder.Close()
	}
	// Any other error from Flock is taken to mean that the file system does not support locks. The caller then continues without a lock.
	return folder, false, nil
}
