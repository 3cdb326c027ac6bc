package slot

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// medium is a block device or a regular file on the host.
type medium struct {
	root string
	// path is the medium's path as this process sees it, under root. It is "" for a device that was found through sysfs.
	path string
	// number is a device's "MAJOR:MINOR", and "" for a file.
	number string
	file   os.FileInfo
}

// find returns the medium at a path on the host. `root` is where this process sees the host's file system. Symbolic links are resolved
// relative to root, as they would be on the host, and not relative to this container's root.
func find(root, path string) (m medium, err error) {
	m.root = root
	if m.path, err = securejoin.SecureJoin(root, path); err != nil {
		return m, err
	}
	if m.file, err = os.Stat(m.path); err != nil {
		return m, err
	}
	if m.file.Mode().Type() == os.ModeDevice {
		m.number = deviceNumber(m.file)
	} else if !m.file.Mode().IsRegular() {
		return m, errors.New("the path is neither a block device nor a regular file")
	}
	return m, nil
}

func (m medium) is(other medium) bool {
	return m.number == other.number && (m.number != "" || os.SameFile(m.file, other.file))
}

// isAt reports whether an absolute path on the host resolves to this medium.
func (m medium) isAt(path string) bool {
	other, err := find(m.root, path)
	return filepath.IsAbs(path) && err == nil && m.is(other)
}

func (m medium) open(flags int) (*os.File, error) {
	if m.number != "" {
		// With O_EXCL, the kernel refuses to open a block device that is in use, even if the device is mounted in another mount namespace.
		flags |= os.O_EXCL
	}
	file, err := os.OpenFile(m.path, flags, 0)
	if errors.Is(err, syscall.EBUSY) {
		return nil, errors.New("the device is mounted, or otherwise in use")
	}
	return file, err
}

// sysfs returns the path of name in the device's sysfs folder. That folder is a symbolic link, and a ".." in name must refer to the
// parent of the link's target. So name is appended without filepath.Join, which would resolve ".." without following the link.
func (m medium) sysfs(name string) string {
	return filepath.Join(m.root, "sys/dev/block", m.number) + "/" + name
}

func (m medium) attribute(name string) string { return readLine(m.sysfs(name)) }

func readLine(path string) string {
	// A file that cannot be read gives "". Missing files are normal, because each driver has different sysfs attributes.
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

// devices returns the devices whose sysfs folders match a pattern, relative to this device's sysfs folder.
func (m medium) devices(pattern string) (found []medium) {
	files, _ := filepath.Glob(m.sysfs(pattern + "/dev"))
	for _, file := range files {
		found = append(found, medium{root: m.root, number: readLine(file)})
	}
	return found
}

// disk returns the disk that the medium is on, if the medium is a partition.
func (m medium) disk() (disk medium, isPartition bool) {
	return medium{root: m.root, number: m.attribute("../dev")}, m.number != "" && m.attribute("partition") != ""
}

// id returns an identifier of the medium that is meant to stay the same across reboots. For a file, that is the path. For a device, id
// prefers stable values such as a serial number, because device names and numbers depend on the order in which the kernel finds the
// devices. The device number is only the last resort.
func (m medium) id() string {
	if m.number == "" {
		return m.path
	}
	if disk, ok := m.disk(); ok {
		return "sector " + m.attribute("start") + " of " + disk.id()
	}
	const usb = "device/../../../../serial"
	for _, name := range []string{"dm/name", "loop/backing_file", "wwid", "serial", "device/wwid", "device/cid", usb} {
		if id := m.attribute(name); id != "" {
			return id
		}
	}
	address, _ := os.Readlink(m.sysfs("device")) // the device's address on its bus
	return cmp.Or(strings.TrimLeft(address, "./"), m.number)
}
