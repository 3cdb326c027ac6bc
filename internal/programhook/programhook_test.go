//go:build linux

package programhook

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const k3s = "/usr/local/bin/k3s"

// unit returns what "systemctl show" prints for one service.
func unit(program, state string) string {
	return fmt.Sprintf("ExecStart={ path=%s ; argv[]=%[1]s server ; ignore_errors=no ; pid=0 }\nActiveState=%s\nUnitFileState=disabled\n", program, state)
}

// testMachine is a folder that simulates a node with k3s installed.
type testMachine struct {
	Machine

	t     *testing.T
	units []string
	space Space
}

func newMachine(t *testing.T) *testMachine {
	m := &testMachine{t: t, units: []string{unit(k3s, "active"), unit("/usr/bin/kubelet", "inactive")}, space: Space{FreeBytes: 1 << 30}}
	m.Machine = Machine{
		Root:    Must(filepath.EvalSymlinks(t.TempDir()))(t),
		Command: func(string, ...string) (string, error) { return strings.Join(m.units, "\n"), nil },
		Space:   func(string) (Space, error) { return m.space, nil },
	}
	m.sh("mkdir -p run/systemd/system etc/systemd/system/sysinit.target.wants etc/monok8s usr/local/bin usr/bin var/lib; cp /bin/true ." + k3s + "; cp /bin/false usr/bin/kubelet")
	return m
}

func (m *testMachine) sh(script string) string {
	m.t.Helper()
	return Shell{T: m.t}.Run("sh", "-ec", `cd "$0"; `+script, m.Root).Want(0)
}

// files returns a listing of everything under Root, for comparing the state before and after a verb. It shows the mode, hard link count and
// checksum of each regular file, and the target of each symbolic link.
func (m *testMachine) files() string {
	return m.sh(`find . -type f -printf '%p %m %n ' -exec cksum {} \; -o -printf '%p %l\n' | sort`)
}

func (m *testMachine) do(verb string) Plan {
	m.t.Helper()
	plan := m.Do(verb, "", false)
	Equal(m.t, "the problem", plan.Problem, "")
	return plan
}

func TestAnUnfitNodeIsLeftAsItIs(t *testing.T) {
	for want, spoil := range map[string]func(*testMachine) (program string){
		"does not run systemd":                          func(m *testMachine) string { return m.sh("rm -r run/systemd") },
		"start /usr/bin/kubelet and /usr/local/bin/k3s": func(m *testMachine) string { m.units[1] = unit("/usr/bin/kubelet", "activating"); return "" },
		"upgrades no other program":                     func(*testMachine) string { return "/usr/bin/bash" },
		"starts a kubelet, k3s or k0s":                  func(m *testMachine) string { m.units = nil; return "" },
		"/usr/local/bin has 1000 B free":                func(m *testMachine) string { m.space.FreeBytes = 1000; return "" },
		"read-only file system":                         func(m *testMachine) string { m.space.ReadOnly = true; return "" },
		"another boot hook":                             func(m *testMachine) string { return m.sh("echo theirs >etc/monok8s/boot-hook") },
		"another boot hook at":                          func(m *testMachine) string { return m.sh("ln -s /not/mounted etc/monok8s/boot-hook") },
		"if the file is a wrapper":                      func(m *testMachine) string { return m.sh("echo '#!/bin/sh' >." + k3s) },
		"process on the node runs /usr/bin/kubelet":     func(*testMachine) string { return "/usr/bin/kubelet" },
		"a trial boot is scheduled": func(m *testMachine) string {
			m.do(VerbInstall)
			return m.sh("touch usr/local/bin/.monok8s-slots/armed")
		},
	} {
		t.Run(want, func(t *testing.T) {
			m := newMachine(t)
			program := spoil(m)
			before := m.files()
			Contains(t, m.Do(VerbInstall, program, false).Problem, want)
			Equal(t, "the files", m.files(), before)
		})
	}
}

func TestAnInterruptedVerbIsFinishedByRunningItAgain(t *testing.T) {
	whole := newMachine(t)
	stock := whole.files()
	planned := whole.Do(VerbInstall, "", true)
	Equal(t, "the files after a dry run", whole.files(), stock)
	Equal(t, "the paths that were written", fmt.Sprint(whole.do(VerbInstall).Paths), fmt.Sprint(planned.Paths))
	Equal(t, "the paths of a second install", len(whole.do(VerbInstall).Paths), 0)

	for done := range planned.Paths {
		m := newMachine(t)
		_, steps, err := m.installation("")
		for _, s := range steps[:done] {
			err = errors.Join(err, s.do())
		}
		Check(t, err)
		m.sh("cmp /bin/true ." + k3s + "; test ! -e etc/monok8s/boot-hook; echo torn >etc/monok8s/.monok8s-new")
		m.do(VerbInstall)
		Equal(t, fmt.Sprint("the files after a cut in step ", done), m.files(), whole.files())

		for _, s := range m.removal()[:done] {
			Check(t, s.do())
		}
		m.do(VerbRemove)
		Equal(t, fmt.Sprint("the files after a cut in step ", done, " of the removal"), m.files(), stock)
	}
}

func TestAReplacedProgramIsAdopted(t *testing.T) {
	m := newMachine(t)
	m.sh("ln -s local/bin usr/link")
	m.units[0] = unit("/usr/link/k3s", "active")
	Equal(t, "the program", m.do(VerbInstall).Program, k3s)
	m.sh("cp /bin/false new; mv new ." + k3s)
	Equal(t, "the paths", fmt.Sprint(m.do(VerbInstall).Paths), "[/usr/local/bin/.monok8s-slots]")
	Equal(t, "the slots", m.sh("cd usr/local/bin; test k3s -ef .monok8s-slots/a; ls -A .monok8s-slots"), "a\n")
}

func TestAProgramBehindAShellIsFound(t *testing.T) {
	m := newMachine(t)
	m.sh("cp /bin/true usr/bin/bash")
	m.units = []string{strings.Replace(unit("/usr/bin/bash", "active"), " server", " -c "+k3s+" server", 1)}
	Equal(t, "the program", m.Do(VerbInstall, "", true).Program, k3s)

	m.units = []string{unit("/usr/bin/bash", "active")}
	Contains(t, m.Do(VerbInstall, "", true).Problem, "name the program with --program")
	m.sh("mkdir -p proc/7; ln -s /var/lib/rancher/k3s/data/" + strings.Repeat("0f", 32) + "/bin/k3s proc/7/exe")
	Equal(t, "the program that is named", m.Do(VerbInstall, k3s, true).Program, k3s)
}

func TestTheAgentReplacesAnEarlierHookButNotInATrial(t *testing.T) {
	current, m := newMachine(t), newMachine(t)
	current.do(VerbInstall)
	m.do(VerbInstall)
	sample := Must(filepath.Abs("testdata/f05b1af"))(t)
	m.sh("cp " + sample + "/boot-hook etc/monok8s; cp " + sample + "/*.service etc/systemd/system; find etc -name '*watch*' -delete -o -name 'distr*' -delete; touch run/monok8s-trial")
	before := m.files()
	_, err := m.Maintain()
	Contains(t, fmt.Sprint(err), "a trial boot is scheduled or running")
	Equal(t, "the files in a trial", m.files(), before)
	m.sh("rm run/monok8s-trial")
	Equal(t, "the program", Must(m.Maintain())(t).Program, "k3s")
	Equal(t, "the files", m.files(), current.files())
}

func TestADatastoreIsFoundByItsOpenFiles(t *testing.T) {
	for _, test := range []struct{ open, want string }{
		{"db/state.db db/state.db-wal db/state.db-shm", "/db/state.db"},
		{"etcd/member/snap/db etcd/member/wal/0.wal", "/etcd/member"},
		{"etcd/member/snap/db elsewhere/0.wal", ""},
		{"db/state.db db/state.db-wal etcd/member/snap/db etcd/member/wal/0.wal", ""},
		{"server.log", ""},
	} {
		m := newMachine(t)
		m.space.FreeBytes = 16<<20 - 1
		m.sh("mkdir -p proc/7/fd; n=0; for f in " + test.open + "; do mkdir -p $(dirname $f); touch $f; n=$((n+1)); ln -s /$f proc/7/fd/$n; done")
		found := Must(m.findDatastore([]process{process(m.Root + "/proc/7")}))(t)
		Equal(t, "the datastore among "+test.open, found.Path, test.want)
		Equal(t, "whether room is lacking", strings.Contains(found.NoRoom, "needs 16 MiB"), test.want != "")
	}
}
