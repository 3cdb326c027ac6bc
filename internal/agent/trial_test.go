//go:build linux && !unit

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// orderTrial creates a progress object, as the controller would, that tells the agent to upgrade, reboot and wait for a verdict.
func (b *board) orderTrial(timeout time.Duration) *v1alpha1.OSUpgradeProgress {
	b.t.Helper()
	return b.create(v1alpha1.OSUpgradeProgressSpec{
		Step:  reboot,
		Image: v1alpha1.Image{URL: b.serveFile(served), Checksum: Checksum(served)},
		Order: &v1alpha1.RebootOrder{At: metav1.Now(), BootID: "boot 1", FromVersion: OldVersion},
		Trial: &v1alpha1.Trial{Timeout: metav1.Duration{Duration: timeout}, RenewedAt: metav1.Now()},
	})
}

// beginTrial orders a trial and starts the agent. It returns once the board runs the new image, which is not yet confirmed.
func (b *board) beginTrial() *v1alpha1.OSUpgradeProgress {
	b.t.Helper()
	p := b.orderTrial(time.Hour)
	b.start(nil)
	b.await(p, "Trial "+NewVersion)
	return p
}

func (b *board) wantSlots(running, permanent string) {
	b.t.Helper()
	Equal(b.t, "the running slot", b.read("running"), running+"\n")
	Equal(b.t, "the permanent slot", b.read("permanent"), permanent+"\n")
}

func (b *board) rebootIsAsked() error {
	if _, err := os.Stat(filepath.Join(b.root, "board", "rebooting")); err != nil {
		return fmt.Errorf("the hook was not asked to reboot: %w", err)
	}
	return nil
}

func TestASlotIsConfirmedOnlyOnTheVerdict(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("board/features", "echo extend; exit")
	b.write("board/extend", `echo "$2" >extended`)
	p := b.beginTrial()
	Equal(t, "the report's warning", p.Status.Agent.Message, "")
	Equal(t, "the seconds by which the board's deadline is extended", b.read("extended"), "900\n")
	b.restart(false)
	Throughout(t, 2*poll, func() error { return Holds(b.read("calls"), "!confirm") })

	b.edit(p, func() { p.Spec.Trial.Confirm = true })
	b.await(p, "Booted "+NewVersion)
	b.wantSlots("b", "b")
}

func TestATrialSaysWhenTheBoardsDeadlineCannotBeMoved(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.await(b.beginTrial(), "may reboot the node before the trial ends", "has no extend")
}

func TestATrialLastsForAsLongAsItIsRenewed(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	b := newBoard(t, newCluster(t))
	p := b.beginTrial()
	Throughout(t, 2*timeout, func() error {
		b.edit(p, func() { p.Spec.Trial.Timeout.Duration, p.Spec.Trial.RenewedAt = timeout, metav1.Now() })
		return Holds(fmt.Sprintf("%d reboot", b.calls("reboot")), "1 reboot")
	})
	b.await(p, "Booted "+OldVersion, "no verdict on the trial arrived from the controller within 5s")
	b.wantSlots("a", "a")
}

func TestATrialEndsWithNoAPIServer(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.orderTrial(2 * time.Second)
	b.start(nil)
	Eventually(t, b.rebootIsAsked)
	Check(t, b.stop())
	b.boot()

	closed, cutOff := Listen(t, "127.0.0.1"), *b.Config
	Check(t, closed.Close())
	cutOff.Host = "https://" + closed.Addr().String()
	b.startWith(&cutOff, nil)
	Eventually(t, b.rebootIsAsked)
	b.wantSlots("b", "a")
}

func TestANodeGoesBackFromItsTrialInOneReboot(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for name, sabotage := range map[string]func(*board){
		"with a working hook": func(*board) {},
		"with a hook that the new image has broken": func(b *board) {
			for _, verb := range []string{"reboot", "version"} {
				b.write("board/"+verb, `[ "$(cat running)" = a ] || exit 1`)
			}
			b.write("sbin/reboot", "#!/bin/sh\ntouch "+filepath.Join(b.root, "board", "rebooting"))
		},
		"after a power cut has come first": func(b *board) { Check(b.t, b.stop()); b.boot() },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBoard(t, c)
			p := b.beginTrial()
			sabotage(b)
			b.edit(p, func() {
				p.Spec.Attempt, p.Spec.Step, p.Spec.Order, p.Spec.GoBack = 2, stage, nil, &v1alpha1.GoBack{Version: OldVersion, Cause: "a pod"}
			})
			b.edit(p, func() { p.Spec.Step = reboot })
			b.restart(false)
			b.await(p, "Booted "+OldVersion)
			b.wantSlots("a", "a")
			Equal(t, "boots", b.boots, 3)
			Equal(t, "activations", b.calls("activate"), 1)
		})
	}
}

func TestAPowerCutDuringATrialFallsBack(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	p := b.beginTrial()
	b.restart(true)
	b.await(p, "Booted "+OldVersion, "the node rebooted during its trial")
	b.wantSlots("a", "a")
}

func TestACutDuringTheConfirmationLeavesAKnownImage(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, at := range []string{"before hook confirm", "after hook confirm", "before journal booted", "after journal booted"} {
		for _, powerCut := range []bool{true, false} {
			t.Run(fmt.Sprint(at, ", power cut ", powerCut), func(t *testing.T) {
				b := newBoard(t, c)
				p := b.beginTrial()
				Check(t, b.stop())
				b.edit(p, func() { p.Spec.Trial.Confirm = true })
				var dead atomic.Bool
				b.start(dieAt(at, &dead))
				Eventually(t, func() error { return Holds(fmt.Sprint("dead: ", dead.Load()), "true") })
				b.restart(powerCut)

				version, slot := NewVersion, "b"
				if powerCut && at == "before hook confirm" {
					version, slot = OldVersion, "a"
				}
				b.await(p, "Booted "+version)
				b.wantSlots(slot, slot)
			})
		}
	}
}

func TestAJournalThatIsLostDuringATrialConfirmsNothing(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	p := b.beginTrial()
	Check(t, b.stop())
	Check(t, os.RemoveAll(filepath.Join(b.root, "var")))
	b.start(nil)
	Throughout(t, 2*poll, func() error { return Holds(b.read("calls"), "!confirm") })
	b.edit(p, func() { p.Spec.Trial.Timeout.Duration = time.Second })
	b.await(p, "Booted "+OldVersion)
	b.wantSlots("a", "a")
}

func TestAHookThatLosesItsFeaturesOnTheNewImageIsNotConfirmed(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("board/features", `[ "$(cat running)" = a ] || exit 1; echo healthy; exit`)
	// This order has no spec.trial, so the agent would normally confirm the new slot without waiting for a verdict.
	p := b.order(reboot, b.serveFile(served), served)
	b.start(nil)
	b.await(p, "Rebooting", "boot hook features: exit status 1")
	b.wantSlots("b", "a")
}

func TestAJournalThatCannotBeWrittenFailsTheRebootForGood(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	p := b.order(stage, b.serveFile(served), served)
	b.start(nil)
	b.await(p, "Staged")
	full := filepath.Join(b.root, "var/lib/monok8s/agent/journal.json.new")
	Check(t, os.Symlink("/dev/full", full))
	b.edit(p, func() { p.Spec.Step = reboot })
	b.await(p, "Failed", "no space left on device")

	Check(t, os.Remove(full))
	b.restart(false)
	Throughout(t, 2*poll, func() error { return Holds(b.read("calls"), "!activate", "!reboot") })
}

func TestARebootCommandThatTheShutdownKillsIsARebootInProgress(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, end := range []string{"exit 143", "kill -TERM $$", "kill -KILL $$"} {
		t.Run(end, func(t *testing.T) {
			b := newBoard(t, c)
			b.write("board/reboot", "touch rebooting; "+end)
			p := b.order(reboot, b.serveFile(served), served)
			b.start(nil)
			Eventually(t, b.rebootIsAsked)
			Throughout(t, 2*poll, func() error { return Holds(b.report(p)+b.read("calls"), "Rebooting", "!confirm") })
			b.await(p, "Booted "+NewVersion)
		})
	}
}
