//go:build boards

package boards

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// stage writes a file from the data partition into the idle slot, and arms that slot for a trial boot, as the agent would.
func (b *board) stage(file string) {
	b.t.Helper()
	file = "/data/" + filepath.Base(file)
	if b.kind == "rauc" {
		b.run("ln -f "+file+" /data/download && "+hook+"install /data/download", 0)
	} else {
		b.run("dd if="+file+" of=$("+hook+"slot) bs=1M conv=fsync", 0)
	}
	b.run(hook+"activate", 0)
}

// reboot reboots the board through its hook. It then checks the sequence of boots, the version that finally runs, and the console output.
func (b *board) reboot(wantBoots, wantVersion string, console ...string) {
	b.t.Helper()
	b.send(hook + "reboot")
	b.comesUp(wantBoots, wantVersion, console...)
}

func (b *board) comesUp(wantBoots, wantVersion string, console ...string) {
	b.t.Helper()
	version, news := b.up(), b.news()
	Equal(b.t, "boots", boots(news), wantBoots)
	Equal(b.t, "the version", version, wantVersion)
	Contains(b.t, news, console...)
}

// damage overwrites one copy of the bootloader's state with random bytes, to simulate a torn write.
func (b *board) damage(partition string) {
	b.t.Helper()
	noise := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	disk, offset := b.partition(partition)
	Must(disk.WriteAt(noise, offset))(b.t)
}

func TestBootRAUC(t *testing.T)  { fallsBack(t, "rauc") }
func TestBootUBoot(t *testing.T) { fallsBack(t, "u-boot") }
func TestBootGRUB(t *testing.T)  { fallsBack(t, "grub") }

// fallsBack tests the trials and fallbacks of one kind of board. Booting is slow, so each step continues from the state that the previous
// step left.
func fallsBack(t *testing.T, kind string) {
	t.Parallel()
	b := newBoard(t, kind)
	images := map[string]string{}
	for _, fault := range []string{"", "panic", "zeros", "hang"} {
		images[fault] = b.shipped(b.image("data/new"+fault, NewVersion, fault))
	}
	b.hack("emulator", "disk", kind, b.dir, b.image("old", OldVersion, ""))
	b.powerOn()
	b.comesUp("default a", OldVersion)
	b.run(hook+"check && "+hook+"running && "+hook+"features", 0, "/dev/nvme0n1p4\n", "check\nrunning\nextend\n", "!healthy")
	b.run("printf '#!/bin/sh\\necho ill; exit 3' >/data/healthy; chmod +x /data/healthy; "+hook+"features; "+hook+"healthy", 3, "healthy\nill")

	t.Log("a boot that did not come through the script is refused")
	foreign := func(cmdline, verb string) string {
		return "echo " + cmdline + " >/tmp/cmdline; unshare -m sh -c 'mount --bind /tmp/cmdline /proc/cmdline; " + hook + verb + "'"
	}
	for _, verb := range []string{"check", "activate"} {
		b.run(foreign("monok8s.slot=a panic=5", verb), 1, "did not come through a bootloader that counts trials")
		b.run(foreign("monok8s.slot=a monok8s.boot=default", verb), 1, "no panic=N")
	}

	// The check verb must report a bootloader that cannot read the boot state. This boot began with no state on the disk, so the bootloader
	// read none. Run confirm, which writes the first state and creates the marker file monok8s-state-begun. Then delete the marker, so that
	// the hook concludes that the state existed at boot, and that the bootloader failed to read it.
	b.run(hook+"confirm && rm /run/monok8s-state-begun && "+hook+"check", 1, "the bootloader could read neither")
	b.run("touch /run/monok8s-state-begun", 0)

	t.Log("a bad image falls back with no help")
	for _, bad := range [][2]string{{"panic", "Kernel panic"}, {"zeros", "!Kernel panic"}, {"hang", "slot b was not confirmed in time"}} {
		b.stage(images[bad[0]])
		b.reboot("trial b, default a", OldVersion, bad[1])
	}

	t.Log("a power cut before confirm falls back, and an armed slot survives the loss of the second copy")
	b.stage(images[""])
	// The idle slot is armed, but this boot is not a trial, so the deadline verb does nothing.
	b.run(hook+"deadline", 0)
	b.cutPower()
	b.damage("bootstate-2")
	b.powerOn()
	b.comesUp("trial b", NewVersion)
	b.run("dmesg", 0, "Trying to unpack rootfs image as initramfs")
	b.run(hook+"check", 1, "slot b is not confirmed")
	b.run(hook+"extend soon", 1, "usage")
	// Exit code 143 shows that the deadline verb was still waiting when timeout killed it.
	b.run(hook+"extend 900 && busybox timeout 2 "+hook+"deadline", 143)
	b.run("dmesg && "+hook+"extend 1", 0, "!not confirmed in time")
	for _, blind := range []string{"DISK=absent", "dd() { :; }"} {
		b.run("printf '%s\\n' '"+blind+"' 'REBOOT=true GRACE=0' 'reboot() { echo forced; }' 'sleep() { wait; }' >/tmp/conf; : >/tmp/sysrq; "+
			"unshare -m sh -ec 'mount --bind /tmp/conf /etc/monok8s/boot-hook.conf; mount --bind /tmp/sysrq /proc/sysrq-trigger; busybox ash "+hook+"deadline'; "+
			"echo sysrq=$(cat /tmp/sysrq)", 0, "forced", "sysrq=b")
	}
	if kind == "rauc" {
		// Linux distributions run "rauc status mark-good" at every boot, so that command must not confirm a slot that is on trial. The power
		// cut below checks this: the board must still fall back to slot a.
		b.run("rauc status mark-good", 0)
		b.run("rauc install /data/"+filepath.Base(images["zeros"]), 1)
	}
	b.cutPower()
	b.powerOn()
	b.comesUp("default a", OldVersion)

	t.Log("a good image is confirmed, and neither that nor an armed slot is lost with the first copy")
	b.run(hook+"activate && "+hook+"activate", 0)
	b.cutPower()
	b.damage("bootstate-1")
	b.powerOn()
	b.comesUp("trial b", NewVersion)
	// The verb activate schedules a trial boot of the idle slot, and the second confirm must cancel that trial.
	b.run(hook+"confirm && "+hook+"deadline && "+hook+"activate && "+hook+"confirm", 0)
	written := "cat /sys/class/block/nvme0n1p[23]/stat | awk '{print $7}'"
	Equal(t, "sectors written after one more confirm", b.run(written, 0), b.run(hook+"confirm >/dev/null; "+written, 0))
	b.cutPower()
	b.damage("bootstate-1")
	b.powerOn()
	b.comesUp("default b", NewVersion)

	t.Log("and so back to slot a")
	b.run(hook+"activate", 0)
	b.reboot("trial a", OldVersion)
}

func TestBootUsesTheSlotsDeviceTree(t *testing.T) {
	t.Parallel()
	b := newBoard(t, "u-boot")
	b.hack("emulator", "disk", b.kind, b.dir, b.image("old", OldVersion, "dtb"))
	b.powerOn()
	b.up()
	b.run("cat /sys/firmware/devicetree/base/model", 0, "the slot's own tree")
}

func TestBootNeverTriesASlotThatItCannotStrikeOff(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"u-boot", "grub"} {
		b := newBoard(t, kind)
		b.hack("emulator", "disk", kind, b.dir, b.image("old", OldVersion, ""))
		for _, name := range []string{"bootstate-1", "bootstate-2"} {
			disk, offset := b.partition(name)
			Must(disk.WriteAt(Must(os.ReadFile("testdata/bootstate"))(t), offset))(t)
		}
		for _, c := range [][2]string{{"on", "default a"}, {"off", "trial b"}} {
			b.host.Env = []string{"READONLY=" + c[0]}
			b.powerOn()
			Eventually(t, func() error { return Holds(boots(b.console()[b.seen:]), " ") })
			b.cutPower()
			first, _, _ := strings.Cut(boots(b.news()), ",")
			Equal(t, kind+" with a disk whose write protection is "+c[0], first, c[1])
		}
	}
}

func TestBootedAgentRefusesRealDevicesThatAreInUse(t *testing.T) {
	t.Parallel()
	b := newBoard(t, "grub")
	b.host.Run("cp", filepath.Join(Root(), "bin", "slot.test"), b.path("data")).Want(0)
	b.hack("emulator", "disk", b.kind, b.dir, b.image("old", OldVersion, ""))
	b.powerOn()
	b.up()
	b.run("/data/slot.test -test.v -test.run RealDevices", 0, "--- PASS: TestRealDevices")
}
