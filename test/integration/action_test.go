package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func newReadyRollout(t *testing.T, nodes ...string) *rollout {
	r := newRollout(t, nodes...)
	for _, node := range nodes {
		r.readyAgentPod(node)
	}
	return r
}

// succeeded lists the nodes in the order in which the controller logged their success.
func (s server) succeeded(upgrade string) (nodes string) {
	for _, groups := range regexp.MustCompile(`upgrade=`+upgrade+` node=(\S+) phase=Succeeded`).FindAllStringSubmatch(s.log.String(), -1) {
		nodes += groups[1] + " "
	}
	return nodes
}

func TestACanaryPausesAndARollbackTakesWorkersFirst(t *testing.T) {
	r := newReadyRollout(t, "a", "b", "master")
	s := r.serve()
	r.run("upgrade", "rollback", "--yes", "--soak=0s").Want(2, "3 nodes cannot be rolled back", "a, b, master: the idle slot holds no previous image")
	r.createUpgrade("early", "action: Rollback").Want(0)
	r.await("early", "Failed", "node a cannot be rolled back")

	r.run("upgrade", "start", "stable", "--name=u", "--yes", "--soak=0s", "--canary=2", "--max-unavailable=3", "--catalog", File(t, catalog)).
		Want(0, "the rollout pauses after 2 nodes", "Paused", "the canary has passed", "upgrade resume")
	r.stays("u", "Paused a=Succeeded b=Succeeded master=Staged")
	r.run("upgrade", "resume").Want(0)
	r.run("upgrade", "status", "--watch").Want(0, "3 of 3 nodes upgraded")

	r.run("upgrade", "rollback", "--yes", "--soak=0s", "--name=back").Want(0, NewVersion+" -> "+OldVersion, "Rollback back: Succeeded", "3 of 3 nodes rolled back")
	Equal(t, "the order", s.succeeded("back"), "a b master ")
	r.run("upgrade", "rollback", "--yes", "--soak=0s").Want(2, "nothing to roll back")
	r.run("upgrade", "list").Want(0, "u      Upgrade   "+NewVersion+"  Succeeded  3 of 3", "back   Rollback  -")
	r.run("upgrade", "list", "-o", "json").Want(0, `"upgrades"`, `"action": "Rollback"`, `"succeeded": 3`)
}

func TestARollbackLeavesNoWorkerAheadOfTheControlPlane(t *testing.T) {
	r := newReadyRollout(t, "a", "master")
	for _, node := range []string{"a", "master"} {
		Check(t, r.agents.Boot(t.Context(), node, Boot{ID: "2", Version: "v1.35.0", Previous: OldVersion}))
	}
	r.run("upgrade", "rollback", "--dry-run", "--skip-node=a").Want(2, "worker a, with Kubernetes v1.35.0, would be ahead of control-plane node master")
	r.run("upgrade", "rollback", "--dry-run").Want(0, "master: an older control plane may be unable to read")
}

func TestARollbackDuringARebootWarnsOnlyIfTheMinorVersionChanges(t *testing.T) {
	const warning = "master: an older control plane may be unable to read"
	for name, test := range map[string]struct{ from, to, kubernetes, want string }{
		"a new minor version":             {from: OldVersion, to: "v1.35.0", want: warning},
		"a new patch version":             {from: OldVersion, to: NewVersion, want: "!" + warning},
		"an OS with its own version name": {from: "1.4.0", to: "1.5.0", kubernetes: NewVersion, want: "!" + warning},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReadyRollout(t, "master")
			Check(t, r.agents.Boot(t.Context(), "master", Boot{ID: "2", Version: test.from}))
			r.faults.Store("master", stopsBefore(v1alpha1.AgentBooted))
			r.serve()
			entry := fmt.Sprintf("images: [{version: %s, kubernetes: %q, url: 'https://os.example/os.img', checksum: '%s'}]", test.to, test.kubernetes, Checksum(nil))
			r.run("upgrade", "start", test.to, "--name=u", "--yes", "--wait=false", "--allow-skew", "--catalog", File(t, entry)).Want(0)
			r.await("u", "Running master=Rebooting,cordoned")
			r.run("upgrade", "rollback", "--dry-run").Want(0, test.want)
		})
	}
}

func TestARebootTakesTheNodesThatAskForOne(t *testing.T) {
	r := newReadyRollout(t, "a", "b")
	Check(t, r.agents.Boot(t.Context(), "b", Boot{ID: "2", Version: OldVersion, RebootRequired: true}))
	r.serve()
	r.run("upgrade", "reboot", "--yes", "--soak=0s", "--if-required").Want(0, "needs no reboot", "1 of 2 nodes rebooted, 1 skipped")
	r.run("upgrade", "reboot", "--yes", "--soak=0s").Want(0, "2 of 2 nodes rebooted")
}

func TestAnAgentFromAnotherBuildIsAskedForNothing(t *testing.T) {
	r := newRolloutWith(t, &Agents{Build: "v0.0.1"}, "a")
	r.readyAgentPod("a")
	r.lead()
	const advice = "the agent is from a different build than the controller: run kubectl monok8s install"
	r.run("nodes").Want(0, "no: "+advice)
	r.run("upgrade", "reboot", "--yes", "--soak=0s").Want(2, "a: "+advice)
	r.plan(NewVersion).Want(2, "a: "+advice)
	r.start("u", "")
	r.stays("u", "Running a=Pending", advice)
}

func TestEachArchitectureGetsItsOwnImage(t *testing.T) {
	r := newReadyRollout(t, "arm", "x86")
	for name, arch := range map[string]string{"arm": "arm64", "x86": "amd64"} {
		node := Node(name)
		Check(t, EditStatus(t.Context(), r.Client, node, func() { node.Status.NodeInfo.Architecture = arch }))
	}
	entry := func(arch, kubernetes string) string {
		return fmt.Sprintf("- {version: 2026.12.1, kubernetes: %s, arch: %s, url: 'file:///%[2]s', checksum: %q}\n", kubernetes, arch, Checksum([]byte(arch)))
	}
	start := func(entries ...string) *Process {
		return r.run("upgrade", "start", "2026.12.1", "--yes", "--soak=0s", "--catalog", File(t, "images:\n"+strings.Join(entries, "")))
	}
	r.serve()
	r.plan(NewVersion).Want(2, "node arm (arm64) and node x86 (amd64) would get the same image")
	start(entry("aarch64", NewVersion)).Want(2, "no image of 2026.12.1 for amd64, the architecture of node x86")
	start(entry("aarch64", "v1.36.0"), entry("x86_64", "v1.36.0")).Want(2, "runs Kubernetes "+OldVersion, "skips a minor version")
	r.start("u", "")
	r.await("u", "Failed", "would get the same image")

	start(entry("aarch64", NewVersion), entry("x86_64", NewVersion)).Want(0, "file:///aarch64", "file:///x86_64", "2 of 2 nodes upgraded to 2026.12.1")
	Equal(t, "the images", r.progress("arm").Spec.Image.URL+" "+r.progress("x86").Spec.Image.URL, "file:///aarch64 file:///x86_64")
	r.plan(OldVersion, "--skip-node=x86").Want(0, "2026.12.1 -> "+OldVersion)
}
