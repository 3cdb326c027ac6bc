//go:build boards

package boards

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// The versions of the two real kubelets.
const oldKubelet, newKubelet = "v1.34.0", "v1.34.3"

// newStockNode returns an ordinary Debian machine that runs the agent but has no boot hook. Once a test installs the hook, the machine's
// boot deadline is only 150 seconds, because hack/os builds the machine with an override for the deadline's systemd timer.
func newStockNode(t *testing.T) *node {
	n := &node{Live: NewLive(t), board: newBoard(t, "debian"), images: map[string]string{}, catalogs: map[string]string{}}
	for version, tool := range map[string]string{oldKubelet: "old-kubelet", newKubelet: "cluster"} {
		n.images[version] = filepath.Join(strings.TrimSpace(n.host.Run(filepath.Join(Root(), "hack", "provide"), tool).Want(0)), "kubelet")
		n.catalogs[version] = n.catalog(version, n.images[version])
	}
	n.join(n.images[oldKubelet])
	n.run("sync", 0)
	return n
}

func (n *node) installHook() *Process {
	return n.Start("kubectl", "monok8s", "hook", "install", "board", "--yes")
}

// runsKubelet checks that the node runs the real kubelet of the given version, and that no node is cordoned. It also checks that
// /usr/bin/kubelet is a regular file with nothing mounted over it, so that the next boot would run the same kubelet.
func (n *node) runsKubelet(version string) {
	n.t.Helper()
	n.heard = len(n.power.Out.String())
	n.awaitUpgradable(version)
	Equal(n.t, "the Node's kubelet", n.Get("{.status.nodeInfo.kubeletVersion}", "node/board"), version)
	size := Must(os.Stat(n.images[version]))(n.t).Size()
	n.run("! grep kubelet /proc/1/mountinfo | grep /usr/bin; stat -c '%F of %s' /usr/bin/kubelet; kubelet --version", 0, fmt.Sprint("regular file of ", size), version, "!monok8s-slots")
	Equal(n.t, "cordons", n.Get("{..unschedulable}", "nodes"), "")
}

// badKubelet builds a fake kubelet that reports the given version and has the given fault. It returns the path of a catalog that lists the
// fake as newKubelet, whatever version the fake reports.
func (n *node) badKubelet(arch, version, fault string) string {
	file := n.path("kubelet-" + arch + version + fault)
	n.host.With("GOARCH="+arch).Run("go", "build", "-tags=boards", "-o", file, "-ldflags=-X main.version="+version+" -X main.fault="+fault, "./badkubelet").Want(0)
	return n.catalog(newKubelet, file)
}

func TestProgramIsHookedDrilledUpgradedRolledBackAndUnhooked(t *testing.T) {
	n := newStockNode(t)
	logged := func(p *Process, code int, parts ...string) {
		t.Helper()
		p.Want(code, parts...)
		t.Log(&p.Err, &p.Out)
	}
	logged(n.Plugin("nodes"), 0, "run kubectl monok8s hook install")
	n.Kubectl("label", "node", "board", "monok8s.io/node-control-").Want(0)
	began := time.Now()
	logged(n.Plugin("hook", "install", "--yes"), 2, "node/board has the hook for /usr/bin/kubelet", "/usr/bin/.monok8s-slots",
		"labels node board as managed", "node node-1: the node does not run systemd")
	Contains(t, n.Get("{.metadata.labels}", "node/board"), `"monok8s.io/node-control":"true"`)
	n.runsKubelet(oldKubelet)
	t.Logf("the node was upgradable after %s", time.Since(began))

	// A user who removes the label takes the node out of rollouts. Putting the label back needs confirmation, although no file changes.
	n.Kubectl("label", "node", "board", "monok8s.io/node-control-").Want(0)
	logged(n.Plugin("hook", "install", "board"), 2, "labels node board as managed", "nothing was done", "!writes the hook")
	Contains(t, n.Get("{.metadata.labels}", "node/board"), "!monok8s.io/node-control")
	n.installHook().Want(0)
	n.runsKubelet(oldKubelet)

	logged(n.start(n.catalogs[newKubelet], "--drill", "--gate-timeout=90s", "-l=kubernetes.io/hostname=board"), 0, "the drill has passed on node board")
	Contains(t, n.news(), "trial boot of slot b", "slot b was not confirmed in time")
	n.runsKubelet(oldKubelet)
	logged(n.Plugin("nodes"), 0, "passed 20")

	logged(n.start(n.catalogs[newKubelet]), 0, "1 of 1 node upgraded")
	n.runsKubelet(newKubelet)
	logged(n.Plugin("upgrade", "rollback", "--yes", "--soak=0s"), 0, "1 of 1 node rolled back")
	n.runsKubelet(oldKubelet)

	n.run("cp /usr/bin/.monok8s-slots/b /usr/bin/kubelet.dpkg-new && mv /usr/bin/kubelet.dpkg-new /usr/bin/kubelet", 0)
	n.await("condition=Upgradable=false", "osnode/board")
	logged(n.Plugin("nodes"), 0, "/usr/bin/kubelet has been replaced")
	logged(n.installHook(), 0, "/usr/bin/.monok8s-slots", "!.timer", "!as managed")
	n.await("condition=Upgradable", "osnode/board")

	logged(n.Plugin("hook", "remove", "board", "--yes"), 0, "node/board has no hook")
	n.run("ls -A /usr/bin /etc/monok8s /etc/systemd/system/*.wants; stat -c '%F, %h link' /usr/bin/kubelet", 0, "regular file, 1 link", "!monok8s-", "!boot-hook\n")
	n.send("reboot")
	n.up()
	n.await("jsonpath={.status.nodeInfo.bootID}="+n.run("cat /proc/sys/kernel/random/boot_id", 0), "node/board")
	n.await("condition=Ready", "node/board")
}

func TestProgramThatIsBadIsRefusedOrFallsBack(t *testing.T) {
	n := newStockNode(t)
	n.installHook().Want(0)
	n.runsKubelet(oldKubelet)
	halts := func(catalog string, flags []string, parts ...string) {
		t.Helper()
		outcome := n.start(catalog, flags...)
		outcome.Want(1, parts...)
		t.Log(&outcome.Out)
		n.runsKubelet(oldKubelet)
		n.Plugin("upgrade", "abort").Want(0)
	}
	n.news()
	halts(n.badKubelet("arm64", newKubelet, "exits"), nil, "another architecture", "!Draining")
	halts(n.badKubelet("amd64", "v1.34.2", "exits"), nil, "has version v1.34.2, but the rollout expects "+newKubelet, "!Draining")
	Equal(t, "boots", boots(n.news()), "")

	halts(n.badKubelet("amd64", newKubelet, "exits"), nil, "RolledBack", "its kubelet was not running")
	n.Plugin("report", "--node=board", "--output", n.path("report.tar.gz")).Want(0)
	Contains(t, ReadReport(t, n.path("report.tar.gz")), "this kubelet cannot start")
	halts(n.badKubelet("amd64", newKubelet, "hangs"), nil, "RolledBack", "ran its kubelet, but had not started the agent")

	n.run(`printf '[Timer]\nOnBootSec=\nOnBootSec=1year\n' >/etc/systemd/system/monok8s-boot-deadline.timer.d/soon.conf; sync`, 0)
	halts(n.catalogs[newKubelet], []string{"--drill", "--node-timeout=4m"}, "the drill has failed: the board's deadline did not reboot the node within 4m")
	n.Plugin("nodes").Want(0, "failed 20")
}

func TestProgramSurvivesPowerCuts(t *testing.T) {
	n, random := newStockNode(t), rand.New(rand.NewPCG(1, 0))
	cutWithin := func(step string, d time.Duration) {
		t.Helper()
		time.Sleep(time.Duration(random.Float64() * float64(d)))
		n.cutPower()
		n.news()
		n.powerOn()
		n.up()
		t.Logf("after a cut in %s, the program is %s, beside %q", step, n.run("kubelet --version", 0, "Kubernetes v1.34."), n.run("ls -A /etc/monok8s /usr/bin/.monok8s-slots; true", 0))
	}
	awaitFile := func(test string) { n.run("until "+test+"; do sleep 0.02; done", 0) }

	for _, reached := range []string{"[ -L /etc/monok8s/program ]", "[ -e /etc/monok8s/deadline-lib.sh ]", "[ -e /etc/systemd/system/monok8s-program-trial.service ]"} {
		installing := n.installHook()
		awaitFile(reached)
		cutWithin("hook install", 20*time.Millisecond)
		// Kill fails if the command has already exited, which is fine.
		_ = installing.Process.Kill()
		n.await("jsonpath={.status.nodeInfo.bootID}="+n.run("cat /proc/sys/kernel/random/boot_id", 0), "node/board")
		n.await("condition=Ready", "node/board")
		n.installHook().Want(0)
		n.runsKubelet(oldKubelet)
		n.Plugin("hook", "remove", "board", "--yes").Want(0)
	}
	n.installHook().Want(0)
	n.runsKubelet(oldKubelet)

	reach := map[string]func() time.Duration{
		"the download": func() time.Duration { awaitFile("[ -e /var/lib/monok8s/agent/download ]"); return time.Second },
		"the copy":     func() time.Duration { awaitFile("[ -e /usr/bin/.monok8s-slots/new ]"); return time.Second },
		"activate":     func() time.Duration { n.see("boot-hook activate"); return 2 * time.Second },
		"the trial":    func() time.Duration { n.see("monok8s: trial boot"); return 20 * time.Second },
		"confirm":      func() time.Duration { n.see("boot-hook confirm"); return 600 * time.Millisecond },
	}
	from, to, halted := oldKubelet, newKubelet, false
	for _, steps := range [][]string{{"the download", "the copy", "activate"}, {"the trial"}, {"confirm"}, {"activate"}, {"confirm"}} {
		n.news()
		if halted {
			n.Plugin("upgrade", "retry").Want(0)
		} else {
			n.start(n.catalogs[to], "--wait=false").Want(0)
		}
		for _, step := range steps {
			cutWithin(step, reach[step]())
		}
		outcome := n.Plugin("upgrade", "status", "--watch")
		if halted = outcome.Code() != 0; halted {
			outcome.Want(1, "RolledBack")
		} else {
			from, to = to, from
		}
		n.runsKubelet(from)
	}
}

func TestDrillOnUBoot(t *testing.T) {
	n := newNode(t, "u-boot")
	n.news()
	drill := n.start(n.catalog(NewVersion, n.image("drill", NewVersion, "drill")), "--drill", "--gate-timeout=3m")
	drill.Want(0, "the drill has passed on node board")
	t.Log(&drill.Err, &drill.Out)
	console := n.news()
	Equal(t, "boots", boots(console), "trial b, default a")
	Contains(t, console, "slot b was not confirmed in time")
	n.runsForGood(OldVersion)
}
