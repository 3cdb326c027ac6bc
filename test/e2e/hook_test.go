//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// The example hook runs on a test node, with U-Boot's own tools on an environment in a file.
func TestHookForUBoot(t *testing.T) {
	l := NewLive(t)
	dir := filepath.Join(l.Dir, "u-boot")
	Check(t, os.Mkdir(dir, 0o755))
	for name, content := range map[string]string{
		"boot-hook":      read(t, filepath.Join(Root(), "examples", "u-boot", "boot-hook")),
		"boot-hook.conf": fmt.Sprintf("cd %s\nSLOT_A=/a SLOT_B=/b ENV_CONFIG=env.config OS_RELEASE=os-release CMDLINE=cmdline REBOOT='echo rebooting'", dir),
		"env.config":     fmt.Sprintf("%[1]s/env 0x0 0x4000\n%[1]s/env 0x4000 0x4000\n", dir),
		"env":            string(make([]byte, 0x8000)),
		"defaults":       "boot_slot=a\nbootlimit=1\naltbootcmd=run fallback\n",
		"os-release":     "NAME=monok8s\nVERSION_ID=\"v1.34.3\"\n",
		"cmdline":        "quiet monok8s.slot=a\n",
	} {
		Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	on := func(script string) string { return l.On("node-1", "cd "+dir+"; "+script) }
	hook := func(verb string) string { return on(dir + "/boot-hook " + verb) }
	state := func() string {
		return strings.Join(strings.Fields(on("fw_printenv -c env.config boot_slot fallback_slot upgrade_available bootcount")), " ")
	}
	on("fw_setenv -c env.config -f defaults bootcount 0")
	Equal(t, "version", hook("version"), "v1.34.3")
	Equal(t, "slot", hook("slot"), "/b")

	before := read(t, filepath.Join(dir, "env"))
	hook("activate")
	after := read(t, filepath.Join(dir, "env"))
	Equal(t, "one write, to one of the two copies", before[:0x4000] == after[:0x4000], before[0x4000:] != after[0x4000:])
	Equal(t, "armed", state(), "boot_slot=b fallback_slot=a upgrade_available=1 bootcount=0")
	Equal(t, "the deadline, before the reboot", hook("deadline"), "")
	Equal(t, "reboot", hook("reboot"), "rebooting")

	on("echo monok8s.slot=b >cmdline; fw_setenv -c env.config bootcount 1") // as U-Boot would
	Equal(t, "the deadline, on trial", hook("deadline"), "rebooting")
	hook("confirm")
	Equal(t, "confirmed", state(), "boot_slot=b fallback_slot=a upgrade_available=0 bootcount=0")
	before = read(t, filepath.Join(dir, "env"))
	Equal(t, "the deadline, once confirmed", hook("confirm")+hook("deadline"), "")
	Equal(t, "a second confirm writes nothing", read(t, filepath.Join(dir, "env")) == before, true)

	hook("activate")
	hook("confirm")
	Contains(t, state(), "boot_slot=b", "upgrade_available=0")
	on("fw_setenv -c env.config altbootcmd")
	l.Cluster("on", "node-1", dir+"/boot-hook", "activate").Want(1, "could not fall back")
}
