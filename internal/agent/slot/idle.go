package slot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// checkIdle returns an error if the medium must not be written. That is the case if the medium is in use, if it overlaps the running slot,
// or if a write to it would change something else that is in use.
//
// An exclusive open (O_EXCL) cannot replace this check. The kernel refuses such an open in only some of these cases, gives no reason, and
// never refuses it for a regular file.
func (m medium) checkIdle(runningPath string) error {
	reached := m.reach()
	if runningPath != "" {
		running, err := find(m.root, runningPath)
		if err != nil {
			return fmt.Errorf("cannot check for overlap with the running %s", explainPath(runningPath, err).Error())
		}
		disk, isPartition := m.disk()
		containsRunning := slices.ContainsFunc(slices.Concat(reached, m.devices("slaves/*")), running.is)
		insideRunning := slices.ContainsFunc(running.reach(), m.is) || (isPartition && running.is(disk))
		if containsRunning || insideRunning {
			return fmt.Errorf("this slot is the running slot %s, or overlaps the running slot", runningPath)
		}
	}
	mounts, err := os.ReadFile(filepath.Join(m.root, "proc/1/mountinfo"))
	if err != nil {
		return fmt.Errorf("cannot check whether the slot is mounted: %s", err.Error())
	}
	for _, part := range reached {
		if err := part.checkUnused(string(mounts), reached); err != nil {
			return err
		}
	}
	return nil
}

// reach returns everything that a write to the medium would change: the medium, its partitions and, for a loop device, its backing store.
//
// For a device-mapper device, the underlying devices are left out, for two reasons:
//   - The device mapper holds them exclusively, so nothing else can be using them.
//   - Both slots may share one underlying device, as two LVM volumes on one disk do. Including that device would make the slots appear to
//     overlap.
func (m medium) reach() []medium {
	if m.number == "" {
		return []medium{m}
	}
	reached := []medium{m}
	for _, part := range m.devices("*") {
		if disk, ok := part.disk(); ok && disk.is(m) {
			reached = append(reached, part)
		}
	}
	if backing, err := find(m.root, m.attribute("loop/backing_file")); err == nil {
		reached = append(reached, backing.reach()...)
	}
	return reached
}

func (m medium) checkUnused(mounts string, slot []medium) error {
	for line := range strings.Lines(mounts) {
		mount, filesystem, _ := strings.Cut(line, " - ")
		where, what := strings.Fields(mount), strings.Fields(filesystem)
		if len(where) > 4 && len(what) > 1 && (where[2] == m.number || m.isAt(what[1])) {
			return errors.New("the slot is mounted on " + where[4])
		}
	}
	for line := range strings.Lines(readLine(filepath.Join(m.root, "proc/swaps"))) {
		if path, _, _ := strings.Cut(line, " "); m.isAt(path) {
			return errors.New("the slot is in use as swap")
		}
	}
	for _, holder := range m.devices("holders/*") {
		if name := holder.attribute("dm/name"); name != "" {
			return errors.New("the slot is in use by the device-mapper device " + name)
		}
	}
	loops, _ := filepath.Glob(filepath.Join(m.root, "sys/block/loop*"))
	for _, loop := range loops {
		self := slices.ContainsFunc(slot, func(part medium) bool { return part.number != "" && part.number == readLine(loop+"/dev") })
		if !self && m.isAt(readLine(loop+"/loop/backing_file")) {
			return errors.New("the slot is in use by a loop device")
		}
	}
	return nil
}
