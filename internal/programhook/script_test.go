//go:build linux

package programhook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/monok8s/kubectl-monok8s/boards"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// These tests run the hook's own scripts on a folder. Their paths are rewritten, and this configuration replaces all that would reach
// the machine. The file "cut" holds the number of the change before which the power is cut.
const scriptConf = `PATIENCE=10 REBOOT=reboot changes=0
reboot() { touch $ROOT/rebooted; }
mount() { echo "$*" >$ROOT/run/mounted; }
sleep() { :; }
sync() { :; }
systemctl() { if [ -s $ROOT/stopped ]; then sed -i 1d $ROOT/stopped; else echo k3s.service; fi; }
read -r cut <$ROOT/cut
change() {
  changes=$((changes + 1))
  [ $changes != $cut ] || { [ $1 != cp ] || command cp "$2" "$3" "$4"; kill -KILL $$; }
  [ ! -e $ROOT/fails-$1 ] && command "$@"
}
for tool in cp mv rm mkdir rmdir ln; do eval "$tool() { change $tool \"\$@\"; }"; done
`

// server is a lone server whose program v1.0.N can open the formats up to N. Its datastore has the format in every file.
type server struct {
	*testMachine

	datastore string
	boots     int
}

func newServer(t *testing.T, datastore string) *server {
	s := &server{testMachine: newMachine(t), datastore: datastore}
	s.do(VerbInstall)
	paths := strings.NewReplacer("/etc/", s.Root+"/etc/", "/run/", s.Root+"/run/", "/proc/", s.Root+"/proc/", "/dev/kmsg", "/dev/null")
	for _, file := range []string{"program/boot-hook", "program/distribution-lib.sh", "shared/deadline-lib.sh"} {
		script := paths.Replace(string(Must(boards.Program.ReadFile(file))(t)))
		Check(t, os.WriteFile(s.Root+"/etc/monok8s/"+filepath.Base(file), []byte(script), 0o700))
	}
	Check(t, os.WriteFile(s.Root+"/etc/monok8s/boot-hook.conf", []byte(scriptConf), 0o600))
	s.sh(`mkdir -p proc/sys/kernel/random proc/net 'my data'; echo 0 >cut; echo first >proc/sys/kernel/random/boot_id; echo 'eth0 00000000 0' >proc/net/route
		ln -sf "$0/usr/local/bin/k3s" etc/monok8s/program; cd etc/systemd/system/sysinit.target.wants; for u in *; do ln -sf ../$u $u; done
		cd "$0/usr/local/bin/.monok8s-slots"; ln -s "$0/my data/` + datastore + `" datastore; ln -s /admin kubeconfig
		for v in a1 b2; do
			echo '#!/bin/sh' >${v%?}; chmod +x ${v%?}
			echo "echo v1.0.${v#?}; [ \$1 = --version ] || { [ ! -e $0/no-quorum ] && ! grep -rq 'format [$((${v#?} + 1))-9]' '$0/my data/` + datastore + `'; }" >>${v%?}
		done`)
	s.write("format 1")
	return s
}

// write replaces the datastore's content.
func (s *server) write(content string) {
	files := map[string]string{"member": "member/snap/db member/wal/0.wal", "state.db": "state.db state.db-wal"}[s.datastore]
	s.sh("cd 'my data'; for f in " + files + "; do mkdir -p $(dirname $f); echo " + content + " >$f; done")
}

// data returns each distinct content of the datastore's files, and then of those that a restore has set aside.
func (s *server) data() string {
	return s.sh(`cd 'my data'; show() { find "$@" -type f -exec cat {} + 2>/dev/null | sort | uniq -c | xargs; }
		printf '%s; %s' "$(show ` + s.datastore + `*)" "$(show monok8s-*)"`)
}

func (s *server) hook(args ...string) *Process {
	return Shell{T: s.t}.With("ROOT="+s.Root).Run(s.Root+"/etc/monok8s/boot-hook", args...)
}

func (s *server) version() string { return strings.TrimSpace(s.hook("version").Want(0)) }

// boot reports whether the power was cut before the given change, which is counted from 1.
func (s *server) boot(cutBefore int) (wasCut bool) {
	s.boots++
	s.sh(fmt.Sprintf("rm -f run/monok8s* run/mounted rebooted; echo %08d >proc/sys/kernel/random/boot_id; echo %d >cut", s.boots, cutBefore))
	wasCut = s.hook("begin-trial").Code() == -1
	s.sh("echo 0 >cut")
	return wasCut
}

func (s *server) bootsUntilItServes() {
	for s.boot(0); s.hook("watch").Code() == 0 && s.has("/rebooted") && s.boots < 9; {
		s.boot(0)
	}
	s.hook("confirm").Want(0)
}

func TestAPowerCutAtAnyStepLeavesAServerWithDataThatItCanOpen(t *testing.T) {
	for _, datastore := range []string{"member", "state.db"} {
		t.Run(datastore, func(t *testing.T) {
			t.Parallel()
			for step, wasCut := 1, true; wasCut; step++ {
				s := newServer(t, datastore)
				s.hook("activate", "restore").Want(0)
				if wasCut = s.boot(step); step == 1 {
					s.boot(0) // the trial is still armed
				}
				s.bootsUntilItServes()
				Contains(t, fmt.Sprintf("after a cut in step %d of the copy: %s on %s", step, s.version(), s.data()), "v1.0.1 on 2 format 1; ")
			}
			for step, wasCut := 1, true; wasCut; step++ {
				s := newServer(t, datastore)
				s.hook("activate", "restore").Want(0)
				s.boot(0)
				Equal(t, "the version on trial", s.version(), "v1.0.2")
				s.write("format 2")
				wasCut = s.boot(step)
				s.bootsUntilItServes()
				Equal(t, fmt.Sprint("after a cut in step ", step, " of the restore"), s.version()+" on "+s.data(), "v1.0.1 on 2 format 1; 2 format 2")
				Contains(t, s.sh("readlink usr/local/bin/.monok8s-slots/last-trial/restored"), "yes")
			}
		})
	}
}

func TestAFallbackChangesOnlyWhatItMust(t *testing.T) {
	for name, test := range map[string]struct{ mode, written, want string }{
		"data that the old version opens":         {"copy", "format 1 and more", "v1.0.1 on 2 format 1 and more; "},
		"data that it cannot open":                {"copy", "format 2", "v1.0.1 on 2 format 1; 2 format 2"},
		"another minor version":                   {"restore", "format 1 and more", "v1.0.1 on 2 format 1; 2 format 1 and more"},
		"no copy, and data that it cannot open":   {"", "format 2", "v1.0.2 on 2 format 2; "},
		"no copy, and data that it can open, too": {"", "format 1 and more", "v1.0.1 on 2 format 1 and more; "},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, "state.db")
			s.hook("activate", test.mode).Want(0)
			s.boot(0)
			s.write(test.written)
			s.bootsUntilItServes()
			Equal(t, "the end", s.version()+" on "+s.data(), test.want)
		})
	}
}

func TestAServerWithNoQuorumIsNotLeftOnEitherVersion(t *testing.T) {
	s := newServer(t, "member")
	s.hook("activate").Want(0)
	s.boot(0)
	s.write("format 2")
	s.sh("touch no-quorum")
	for _, want := range []string{"v1.0.1", "v1.0.2", "v1.0.1"} {
		s.boot(0)
		Equal(t, "the version", s.version(), want)
		s.hook("confirm").Want(1, "has not started")
		s.hook("watch").Want(0)
	}
	s.sh("rm no-quorum")
	s.bootsUntilItServes()
	Equal(t, "the end", s.version(), "v1.0.2")
}

func TestACopyThatFailsStartsNoTrialAndARestoreThatFailsStartsNothing(t *testing.T) {
	s := newServer(t, "member")
	s.hook("activate", "restore").Want(0)
	s.sh("touch fails-cp")
	s.boot(0)
	Equal(t, "after the copy", s.version()+" on "+s.data(), "v1.0.1 on 2 format 1; ")

	s.sh("rm fails-cp")
	s.hook("activate", "copy").Want(0)
	s.boot(0)
	s.write("format 2")
	s.boot(0)
	s.hook("watch").Want(0)
	s.sh("touch fails-mv")
	s.boot(0)
	Contains(t, s.sh("cat run/mounted; rm fails-mv"), "--bind /dev/null")
	s.bootsUntilItServes()
	Equal(t, "the end", s.version()+" on "+s.data(), "v1.0.1 on 2 format 1; 2 format 2")
}

func TestAServerEndsOnDataThatItCanOpenWhateverIsDoneInItsTrial(t *testing.T) {
	for name, test := range map[string]struct{ deed, want string }{
		"the copy is deleted":                  {"rm -r 'my data/monok8s-copy'", "v1.0.2 on 2 format 2; "},
		"an installer puts the old version in": {"cd usr/local/bin; cp --remove-destination .monok8s-slots/a k3s", "v1.0.1 on 2 format 1; 2 format 2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, "member")
			s.hook("activate", "copy").Want(0)
			s.boot(0)
			s.write("format 2")
			s.sh(test.deed)
			s.bootsUntilItServes()
			Equal(t, "the end", s.version()+" on "+s.data(), test.want)
		})
	}
}

func TestADatastoreThatALateDiskWillHideIsNotCopied(t *testing.T) {
	s := newServer(t, "member")
	s.sh("cp -a 'my data' hidden")
	s.hook("activate", "restore").Want(0)
	s.sh("mv 'my data' disk; mv hidden 'my data'")
	s.boot(0)
	Equal(t, "the boot", s.version()+" on "+s.data(), "v1.0.1 on 2 format 1; ")
}

func TestAServerThatSomeoneHasStoppedIsNotRebooted(t *testing.T) {
	s := newServer(t, "member")
	s.hook("activate", "copy").Want(0)
	s.boot(0)
	s.write("format 2")
	s.boot(0)
	s.sh("seq 20 >stopped")
	s.hook("watch").Want(0)
	Equal(t, "the checks that were left when the node rebooted", s.sh("cat stopped; ls rebooted"), "rebooted\n")
}

func TestNewerDataIsKeptUntilAnotherVersionIsConfirmed(t *testing.T) {
	s := newServer(t, "member")
	s.sh("mkdir 'my data/monok8s-newer-v1.0.0-12345678' 'my data/monok8s-newer-v1.0.2-12345678'")
	s.hook("activate", "copy").Want(0)
	s.boot(0)
	s.hook("confirm").Want(0)
	s.boot(0)
	Equal(t, "the end", s.version()+" beside "+s.sh("ls 'my data' | xargs"), "v1.0.2 beside member monok8s-newer-v1.0.2-12345678\n")
}

// A program's slots, format 1, are the files a and b, and the file "armed" with a boot's ID.
func TestATrialThatAnEarlierHookArmedBeginsAndFallsBack(t *testing.T) {
	s := newServer(t, "member")
	s.sh("cp " + Must(filepath.Abs("testdata/f05b1af/armed"))(t) + " usr/local/bin/.monok8s-slots")
	for _, want := range []string{"v1.0.2", "v1.0.1"} {
		s.boot(0)
		Equal(t, "the version", s.version(), want)
	}
}
