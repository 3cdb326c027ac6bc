//go:build linux && !unit

package agent

import (
	"strings"
	"testing"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (b *board) evidence() map[string]string { return host{root: b.root}.evidence() }

func TestANodeThatIsSentBackKeepsTheEndsOfItsLogs(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write(component.EvidenceDir+"/pod.log", "from an earlier failure")
	b.write("bin/dmesg", "#!/bin/sh\nseq 100000; echo the kernel\\'s last line")
	b.write("bin/journalctl", "#!/bin/sh\necho the kubelet\\'s last line")
	b.write("var/log/pods/shop_web-1_uid/app/0.log", strings.Repeat("x", 1<<20)+"the pod's last line")
	b.write("var/log/pods/shop_web-10_uid/app/0.log", "another pod's line")
	p := b.beginTrial()
	Equal(t, "files of evidence while all is well", len(b.evidence()), 0)

	b.edit(p, func() {
		p.Spec.Attempt, p.Spec.Step, p.Spec.Order, p.Spec.GoBack = 2, stage, nil, &v1alpha1.GoBack{Version: OldVersion, Cause: "a pod", Pod: "shop/web-1"}
	})
	Eventually(t, func() error { return Holds(b.evidence()["pod.log"], "the pod's last line", "!another pod") })
	b.edit(p, func() { p.Spec.Step = reboot })
	Eventually(t, b.rebootIsAsked)
	b.write("sys/fs/pstore/dmesg-ramoops-0", "an oops")
	b.write("bin/dmesg", "#!/bin/sh\necho the old image boots")
	b.await(p, "Booted "+OldVersion)
	files := b.evidence()
	Contains(t, files["kernel.log"], "the kernel's last line")
	Contains(t, files["kubelet.log"], "the kubelet's last line")
	Contains(t, files["pstore.log"], "an oops")
	Shell{T: t}.Run("find", b.root+component.EvidenceDir, "-type", "f", "-size", "+65536c").Want(0, "!.log")
}

func TestAFallbackSaysHowFarTheImageGot(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for note, want := range map[string]string{
		"":                "never started the agent and left no logs",
		"kubelet absent":  "its kubelet was not running at the board's deadline",
		"kubelet running": "ran its kubelet, but had not started the agent",
	} {
		b := newBoard(t, c)
		// This note is left over from an earlier failure, and must not be used to explain this fallback.
		b.write(component.EvidenceDir+"/deadline", "kubelet absent\n")
		b.write("board/wont-boot", "")
		b.write("sys/fs/pstore/dmesg-ramoops-0", "last year's oops")
		p := b.orderTrial(time.Hour)
		b.start(nil)
		Eventually(t, b.rebootIsAsked)
		if note != "" {
			b.write(component.EvidenceDir+"/deadline", note+"\n")
		}
		b.await(p, "Booted "+OldVersion, want)
		Equal(t, "the crash records", b.evidence()["pstore.log"], "")
	}
}

func TestASecretInAHooksErrorIsHidden(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("board/slot", "echo 'curl -H Authorization: Bearer hunter2-of-the-hook has failed' >&2; exit 1")
	b.start(nil)
	// await also checks that the secret "hunter2" is not in the agent's log.
	b.await(b.orderTrial(time.Hour), "Failed", "Bearer *** has failed")
}

func TestAFallbackDoesNotBlameOnlyTheKubeletForABrokenHook(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("board/features", `[ "$(cat running)" = a ] || exit 1; echo healthy; exit`)
	p := b.orderTrial(3 * time.Second)
	b.start(nil)
	b.await(p, "Booted "+OldVersion, "the new image started the agent", "the boot hook failed")
}
