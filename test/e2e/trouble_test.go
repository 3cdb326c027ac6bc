//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// followGoodImage makes the site follow a catalog whose only image is good.
func (b boards) followGoodImage(flags ...string) {
	b.Plugin(append([]string{"upgrade", "follow", "stable", "--yes", "--catalog", File(b.t, b.catalog(NewVersion+"\n"))}, flags...)...).Want(0)
}

func (b boards) upgradeSays(parts ...string) {
	b.t.Helper()
	EventuallyWithin(b.t, 5*WaitTimeout, func() error { return Holds(b.Get("{..status.message} {..haltedBy.cause}", "osupgrades"), parts...) })
}

// endsOnTheGoodImage takes the boots of node-1 and node-2.
func (b boards) endsOnTheGoodImage(boots ...string) {
	b.t.Helper()
	b.policySays("default", "every node runs "+NewVersion)
	Equal(b.t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), strings.Join(boots, "|"))
	Equal(b.t, "rejections", b.Get("{.status.rejected}", "osupgradepolicy/default"), "")
	b.noCordons()
}

func TestTroubleWithAQuotaALimitRangeAndThePowerNeedsNobody(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.Kubectl("create", "-f", File(t, `{"apiVersion":"v1","kind":"LimitRange","metadata":{"name":"least"},
		"spec":{"limits":[{"type":"Container","min":{"memory":"4Mi"},"default":{"memory":"128Mi"}}]}}`)).Want(0)
	t.Cleanup(func() { b.Kubectl("delete", "--ignore-not-found", "limitrange/least", "quota/full").Want(0) })
	b.Kubectl("create", "quota", "full", "--hard=pods=0").Want(0)
	b.followGoodImage("--soak=20s", "--interval=5s", shortGate)
	b.upgradeSays("exceeded quota", "the node was not disturbed Site")
	b.Kubectl("delete", "quota/full").Want(0)

	b.upgradeSays("node node-1 is verifying: on trial")
	b.Cluster("stop", "node-1").Want(0)
	time.Sleep(2 * time.Second)
	b.Cluster("start", "node-1").Want(0)
	b.endsOnTheGoodImage(NewVersion+" "+OldVersion+" "+NewVersion, NewVersion)
	Equal(t, "downloads", b.downloads.Load(), 2)
}

func TestTroubleWithARegistryKeepsTheNodeThatHasPassed(t *testing.T) {
	const image = "localhost/from-afar:test"
	b := newBoards(t, "node-1", "node-2")
	giveImage := func(node string) {
		b.On(node, "ctr -n k8s.io images tag --force localhost/busybox:test "+image)
		t.Cleanup(func() { b.On(node, "ctr -n k8s.io images rm "+image) })
	}
	giveImage("node-2")
	b.Kubectl("cordon", "node-1").Want(0)
	b.workload("web", 1, 0, `"terminationGracePeriodSeconds":1,"containers":[{"name":"c","image":"`+image+`"}]`)
	b.Kubectl("uncordon", "node-1").Want(0)

	b.followGoodImage("--soak=0s", "--interval=10s", shortGate)
	b.policySays("default", "halted by node node-2", "cause: Site", "Pull")
	giveImage("node-1")
	b.endsOnTheGoodImage(NewVersion, NewVersion)
}

func TestOneNodeWithAFlakyDaemonKeepsAGoodImage(t *testing.T) {
	b := newBoards(t, "node-1")
	b.daemon("flaky", `"terminationGracePeriodSeconds":1,"containers":[{"name":"c","image":"localhost/busybox:test","command":["sh","-c","sleep 180; exit 1"]}]`)
	b.Kubectl("wait", "--timeout=5m", "--for=jsonpath={.status.containerStatuses[0].restartCount}=1", "pods", "-l=app=flaky").Want(0)
	// The soak is longer than the default, so that the pod is sure to exit in it.
	b.followGoodImage("--soak=190s")
	b.policySays("default", "every node runs "+NewVersion)
	Equal(t, "boots", b.boots("node-1"), NewVersion)
	Equal(t, "restarts: before, at the reboot, and in the soak", b.Get("{..restartCount}", "pods", "-l=app=flaky"), "3")
}
