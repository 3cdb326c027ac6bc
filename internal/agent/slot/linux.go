//go:build linux

package slot

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func deviceNumber(info os.FileInfo) string {
	device := info.Sys().(*syscall.Stat_t).Rdev
	return fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device))
}

// space returns how large a file can become, and the size of its file system.
func space(f *os.File) (available, total int64, err error) {
	var fs unix.Statfs_t
	var file unix.Stat_t
	err = errors.Join(unix.Fstatfs(int(f.Fd()), &fs), unix.Fstat(int(f.Fd()), &file))
	return int64(fs.Bavail)*fs.Bsize + 512*file.Blocks, int64(fs.Blocks) * fs.Bsize, err
}

// flush starts the writeback of the byte range [end-length, end). It then waits for the writeback of the preceding range of the same
// length, and drops that range from the page cache.
func flush(f *os.File, end, length int64) error {
	if err := unix.SyncFileRange(int(f.Fd()), end-length, length, unix.SYNC_FILE_RANGE_WRITE); err != nil || end < 2*length {
		return err
	}
	defer dropCache(f, end-2*length, length)
	return unix.SyncFileRange(int(f.Fd()), end-2*length, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
}

// flushAll waits for any writeback that is in progress, and then starts the writeback of the remaining dirty pages.
func flushAll(f *os.File) error {
	return unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE)
}

// dropCache drops a byte range from the page cache. A length of 0 means up to the end of the file.
func dropCache(f *os.File, offset, length int64) {
	_ = unix.Fadvise(int(f.Fd()), offset, length, unix.FADV_DONTNEED) // fadvise is only a hint, and some file systems reject it
}
