//go:build boards

package slot

import (
	"os/exec"
	"strings"
	"testing"
)

// TestRealDevices is started by the tests in test/boards, on an emulated board that has booted slot "a".
func TestRealDevices(t *testing.T) {
	const disk, running, idle, spare = "/dev/nvme0n1", "/dev/nvme0n1p4", "/dev/nvme0n1p5", "/dev/nvme0n1p7"
	if serial := readLine("/sys/block/nvme0n1/device/serial"); serial != "board" {
		t.Fatal("this writes to disks, and so runs on an emulated board only: use make bootloaders")
	}
	sh := func(t *testing.T, script string) {
		t.Helper()
		if out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
	}
	mapped := func(device string) string {
		return "dmsetup create --noudevsync over --table '0 2048 linear " + device + " 0'; dmsetup mknodes"
	}
	const unmap = "dmsetup remove --noudevsync over"
	for _, c := range []struct{ name, before, slot, running, want, after string }{
		{name: "idle", slot: idle, running: running},
		{name: "running, by its mount alone", slot: running, want: "mounted on /"},
		{name: "running, by a link", before: "ln -s " + running + " /tmp/link", slot: "/tmp/link", want: "mounted on /"},
		{name: "running, by another node", before: "cp -a " + running + " /dev/twin", slot: "/dev/twin", want: "mounted on /"},
		{name: "running, by its disk", slot: disk, want: "mounted on /"},
		{name: "running, by a loop device", before: "losetup /dev/loop0 " + running, slot: "/dev/loop0", want: "mounted on /", after: "losetup -d /dev/loop0"},
		{name: "running from memory", before: "cp -a " + spare + " /dev/other", slot: "/dev/other", running: spare, want: "the running slot"},
		{name: "running from memory, by its disk", slot: disk, running: spare, want: "the running slot"},
		{name: "running from memory, by the device mapper", before: mapped(spare), slot: "/dev/mapper/over", running: spare, want: "the running slot", after: unmap},
		{name: "a part of what is running", slot: spare, running: disk, want: "the running slot"},
		{name: "swap", before: "mkswap " + spare + "; swapon " + spare, slot: spare, want: "in use as swap", after: "swapoff " + spare},
		{name: "under the device mapper", before: mapped(spare), slot: spare, want: "device-mapper device over", after: unmap},
		{name: "made by the device mapper", before: mapped(spare), slot: "/dev/mapper/over", running: running, after: unmap},
		{name: "under a loop device", before: "losetup /dev/loop1 " + spare, slot: spare, want: "loop device", after: "losetup -d /dev/loop1"},
		{name: "a loop device", before: "losetup /dev/loop2 " + spare, slot: "/dev/loop2", running: running, after: "losetup -d /dev/loop2"},
		{name: "mounted", before: "busybox mke2fs " + spare + "; mount " + spare + " /mnt", slot: spare, want: "mounted on /mnt", after: "umount /mnt"},
		{
			name: "mounted in another namespace", slot: spare, want: "otherwise in use",
			before: "unshare -m sh -c 'mount " + spare + " /mnt; touch /tmp/held; exec sleep 999' >/dev/null 2>&1 & echo $! >/tmp/pid; until [ -e /tmp/held ]; do sleep 0.1; done",
			after:  "kill $(cat /tmp/pid); while [ -e /proc/$(cat /tmp/pid) ]; do sleep 0.1; done",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			sh(t, c.before)
			defer sh(t, c.after)
			s, err := Open("/", c.slot, c.running)
			if err == nil {
				defer s.Close()
			}
			if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
		})
	}

	t.Run("an ID outlasts the device's name and number", func(t *testing.T) {
		identify := func(path string) Info {
			info, err := Identify("/", path)
			if err != nil {
				t.Fatal(err)
			}
			return info
		}
		before, neighbour := identify(spare), identify(idle)
		// Remove partitions 5 and 7, and add them again in reverse order. This swaps their device numbers, because the kernel assigns
		// numbers in the order in which it finds partitions.
		sh(t, "partx -d --nr 5 "+disk+"; partx -d --nr 7 "+disk+"; partx -a --nr 7 "+disk+"; partx -a --nr 5 "+disk)
		after := identify(spare)
		if after.number != neighbour.number || !after.Is(before.ID) || after.Is(neighbour.ID) {
			t.Fatalf("it was %+v beside %+v, and is %+v", before, neighbour, after)
		}
		if !after.Is(after.number) {
			t.Fatalf("%+v does not match its device number %q, which an older agent's journal holds", after, after.number)
		}
	})
}
