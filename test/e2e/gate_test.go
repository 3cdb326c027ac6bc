//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestGateLetsACanaryThroughAndARollbackNeedsNoServer(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	b.workload("pinned", 1, 0, `"nodeSelector":{"kubernetes.io/hostname":"node-1"},"containers":[{"name":"c","image":"localhost/busybox:test"}]`)
	b.Kubectl("create", "cronjob", "note", "--schedule=@yearly", "--image=localhost/busybox:test", "--", "sh", "-c", "echo $NODE_NAME $FROM_VERSION $TO_VERSION").Want(0)
	t.Cleanup(func() { b.Kubectl("delete", "cronjob", "note").Want(0) })
	t.Run("while the image is served", func(t *testing.T) {
		b := b
		b.t, b.T = t, t
		b.start(b.catalog(NewVersion+"\n"), "--canary=1", "--before-node=note", "--after-node=note").Want(0, "the canary has passed")
		Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), NewVersion+"|")
		after := b.Get("{.items[0].metadata.name}", "jobs")
		b.Kubectl("logs", "job/"+after).Want(0, fmt.Sprintln("node-1", OldVersion, NewVersion))
		b.Plugin("upgrade", "resume").Want(0)
		b.Plugin("upgrade", "status", "--watch").Want(0, "2 of 2 nodes upgraded")
		Equal(t, "Jobs", len(strings.Fields(b.Get("{.items[*].status.succeeded}", "jobs"))), 4)
	})

	b.Plugin("upgrade", "rollback", "--yes", "--soak=0s").Want(0, "2 of 2 nodes rolled back")
	for _, node := range []string{"node-1", "node-2"} {
		Equal(t, "boots", b.boots(node)+" "+b.On(node, "cat /data/board/permanent"), NewVersion+" "+OldVersion+" a")
	}
	b.noCordons()
}

func TestRebootServesAnOrdinaryCluster(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	boots := func() []string { return strings.Fields(b.Get("{..bootID}", "nodes")) }
	before := boots()
	b.On("node-1", "rm /etc/monok8s/boot-hook /data/bootloader")
	b.On("node-2", "rm /etc/monok8s/boot-hook /data/bootloader; touch /run/reboot-required")
	b.Kubectl("wait", "--for=jsonpath={.status.rebootRequired}=true", "osnode/node-2").Want(0)
	b.Plugin("upgrade", "reboot", "--if-required", "--yes", "--soak=0s").Want(0, "1 of 2 nodes rebooted, 1 skipped")
	if after := boots(); after[0] != before[0] || after[1] == before[1] {
		t.Fatalf("got the boot IDs %v, which were %v before, want only that of node-2 to change", after, before)
	}
	b.noCordons()
}
