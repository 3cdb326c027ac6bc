//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// shortGate sets the gate timeout for these tests. It cannot be much shorter, because a healthy pod is slow to start on a busy machine.
const shortGate = "--gate-timeout=40s"

// fussyPod returns the spec of a pod that crashes crashAfter seconds after each start, if its node's image has the fault "nasty".
func fussyPod(crashAfter int) string {
	return fmt.Sprintf(`"terminationGracePeriodSeconds":1,"volumes":[{"name":"board","hostPath":{"path":"/data/board"}}],
		"containers":[{"name":"c","image":"localhost/busybox:test","volumeMounts":[{"name":"board","mountPath":"/board"}],
		"command":["sh","-c","head -c 40 /board/slot-$(cat /board/running) | grep -q nasty && sleep %d && exit 1; exec sleep 9999"]}]`, crashAfter)
}

// daemon creates a DaemonSet, and waits for its pods.
func (b boards) daemon(name, podSpec string) {
	b.Kubectl("create", "-f", File(b.t, fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"DaemonSet","metadata":{"name":%q},
		"spec":{"selector":{"matchLabels":{"app":%[1]q}},"template":{"metadata":{"labels":{"app":%[1]q}},"spec":{%s}}}}`, name, podSpec))).Want(0)
	b.t.Cleanup(func() { b.Kubectl("delete", "daemonset", name).Want(0) })
	b.Kubectl("rollout", "status", "--timeout=2m", "daemonset/"+name).Want(0)
}

// badImage returns the catalog of an image that has the given fault. hack/file-board defines the faults.
func (b boards) badImage(fault string) string { return b.catalog(NewVersion + "\n" + fault + "\n") }

// onlyTheFirstNodeTriedTheImage checks that node-1 booted the new image once, and is permanently back on its old slot. It also checks that
// none of the nodes in `others` has rebooted, and that no node is cordoned.
func (b boards) onlyTheFirstNodeTriedTheImage(others ...string) {
	b.t.Helper()
	Equal(b.t, "the boots of node-1", b.boots("node-1"), NewVersion+" "+OldVersion)
	Equal(b.t, "the permanent slot of node-1", b.On("node-1", "cat /data/board/permanent"), "a")
	for _, node := range others {
		Equal(b.t, "the boots of "+node, b.boots(node), "")
	}
	b.noCordons()
}

func (b boards) haltsAtTheFirstNode(upgrade *Process, cause ...string) {
	b.t.Helper()
	upgrade.Want(1, append(cause, "halted by node node-1 (RolledBack)")...)
	b.t.Log(&upgrade.Out, &upgrade.Err)
	b.onlyTheFirstNodeTriedTheImage("node-2")
}

// The drain of node-1 leaves both replicas on node-2, which still runs the old image. The fault shows only when the drain of node-2 moves
// them to the upgraded node-1.
func TestReplicasThatFailOnlyOnTheNewImage(t *testing.T) {
	for _, test := range []struct {
		name         string
		minAvailable int
		canary       bool
	}{{"with no budget", 0, false}, {"with a disruption budget", 1, false}, {"after a canary", 0, true}} {
		t.Run(test.name, func(t *testing.T) {
			b := newBoards(t, "node-1", "node-2")
			b.workload("web", 2, test.minAvailable, fussyPod(0))
			var upgrade *Process
			if test.canary {
				b.start(b.badImage("nasty"), shortGate, "--canary=1").Want(0, "have not run on the new image yet: deployment mono-system/web")
				b.Plugin("upgrade", "resume").Want(0)
				upgrade = b.Plugin("upgrade", "status", "--watch")
			} else {
				upgrade = b.start(b.badImage("nasty"), shortGate)
			}
			b.haltsAtTheFirstNode(upgrade, "the workloads from node node-2 fail on the new image", "pod mono-system/web-")
			b.Kubectl("rollout", "status", "--timeout=2m", "deployment/web").Want(0)
		})
	}
}

func TestDaemonThatCrashesSendsTheNodeBackAgainOnAQuickRetry(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.daemon("cni", fussyPod(2))
	b.haltsAtTheFirstNode(b.start(b.badImage("nasty"), shortGate), "pod mono-system/cni-", "the node went back to "+OldVersion, "!a fault remains")
	downloads := b.downloads.Load()

	b.Plugin("upgrade", "retry").Want(0)
	b.Plugin("upgrade", "status", "--watch").Want(1, "halted by node node-1 (RolledBack)", "pod mono-system/cni-")
	Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), strings.Join(slices.Repeat([]string{NewVersion, OldVersion}, 2), " ")+"|")
	Equal(t, "ready pods", b.Get("{..containerStatuses[*].ready}", "pods", "-l=app=cni"), "true true")
	Equal(t, "downloads after the retry", b.downloads.Load(), downloads)
}

func TestDaemonThatCrashesLateFailsTheDefaultSoak(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.daemon("cni", fussyPod(25))
	b.haltsAtTheFirstNode(b.startWithDefaults(b.badImage("nasty"), shortGate), "pod mono-system/cni-")
}

func TestFaultyRuntimeThatStartsOnlyPrivilegedPods(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.haltsAtTheFirstNode(b.start(b.badImage("no-seccomp"), shortGate), "the test pod has not succeeded on the node")
	b.Plugin("probe").Want(0)
}

func TestFaultyKubeletThatDiesSoonAfterReady(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.haltsAtTheFirstNode(b.startWithDefaults(b.badImage("kubelet-dies"), shortGate), "NotReady")
}

func TestFaultyAgentThatDiesLeavesTheFallbackToTheBoard(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.haltsAtTheFirstNode(b.start(b.badImage("agent-dies"), shortGate, "--soak=20s"), "(RolledBack): after 40s, the agent's pod")
	Equal(t, "what has reset node-1", b.On("node-1", "cat /data/board/resets"), "deadline")
}

func TestOneNodeFallsBackWhenItsControllerCannotStart(t *testing.T) {
	b := newBoards(t, "node-1")
	b.start(b.badImage("no-seccomp"), shortGate, "--wait=false").Want(0)
	Eventually(t, func() error { return Holds(b.Get("{..agent.state}", "osupgradeprogresses"), "Trial") })
	b.Plugin("upgrade", "status", "--watch").Want(1, "the controller runs on node node-1, and has not started again", "!holds the lease",
		"halted by node node-1 (RolledBack)", "no verdict on the trial arrived from the controller within 1m0s, so the agent rebooted the node")
	b.onlyTheFirstNodeTriedTheImage()
}

func TestRolloutLeavesTwoControllersSpread(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.Plugin("install", "controller", "--replicas=2").Want(0)
	b.start(b.catalog(NewVersion+"\n")).Want(0, "2 of 2 nodes upgraded")
	Eventually(t, func() error {
		nodes := strings.Fields(b.Get("{.items[*].spec.nodeName}", "pods", controllerPods))
		slices.Sort(nodes)
		return Holds(fmt.Sprint(nodes), "[node-1 node-2]")
	})
	Contains(t, b.Get("{.spec.template}", deployment), "!nodeAffinity", "!moved-from")
}
