//go:build unix

package filecopy

import (
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	capabilitiesAttribute = "security.capability"
	// maxAttributeBytes is Linux's size limit for the value of one extended attribute, and also for a file's list of attribute names.
	maxAttributeBytes = 64 << 10
)

type fileID struct{ device, inode uint64 }

// hardLinkID returns a file's device and inode numbers, and reports whether the file has more than one hard link.
func hardLinkID(info fs.FileInfo) (id fileID, hasLinks bool) {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{uint64(stat.Dev), stat.Ino}, stat.Nlink > 1 //nolint:unconvert // its type differs between systems
}

func hasCapabilities(file *os.File) bool {
	size, err := unix.Fgetxattr(int(file.Fd()), capabilitiesAttribute, nil)
	return err == nil && size > 0
}

// inherit copies the owner, the extended attributes and the mode from one file to another, and returns descriptions of what it could not
// copy. The owner is set first, because changing the owner clears capabilities and the setuid bit. If the owner cannot be set, the setuid,
// setgid and sticky bits are dropped.
func inherit(root *os.Root, from, to string, old fs.FileInfo) (lost []string) {
	stat := old.Sys().(*syscall.Stat_t)
	mode := old.Mode()
	if root.Chown(to, int(stat.Uid), int(stat.Gid)) != nil {
		lost, mode = append(lost, "its owner"), mode.Perm()
	}
	lost = append(lost, copyAttributes(root, from, to)...)
	if root.Chmod(to, mode) != nil {
		lost = append(lost, "its mode")
	}
	return lost
}

// copyAttributes copies a file's extended attributes, which hold its capabilities, ACLs and security labels. It returns a description of
// each attribute that it could not copy.
func copyAttributes(root *os.Root, from, to string) (lost []string) {
	source, err := root.Open(from)
	if err != nil {
		return []string{"any extended attributes that it had, because they could not be read"}
	}
	defer source.Close()
	buffer := make([]byte, maxAttributeBytes)
	size, err := unix.Flistxattr(int(source.Fd()), buffer)
	if err != nil || size == 0 { // the file system may not support extended attributes
		return nil
	}
	target, err := root.Open(to)
	if err != nil {
		return []string{"its extended attributes"}
	}
	defer target.Close()
	for name := range strings.SplitSeq(strings.TrimSuffix(string(buffer[:size]), "\x00"), "\x00") {
		size, err := unix.Fgetxattr(int(source.Fd()), name, buffer)
		if err != nil || unix.Fsetxattr(int(target.Fd()), name, buffer[:size], 0) != nil {
			lost = append(lost, "its extended attribute "+name)
		}
	}
	return lost
}

// EnterNode changes this process's root to the node's root, so that paths and links resolve as they do on the node. The pod
// must share the node's PID namespace.
func EnterNode() error {
	if err := unix.Chroot("/proc/1/root"); err != nil {
		return os.NewSyscallError("cannot chroot into the node's root file system", err)
	}
	return os.Chdir("/")
}
