//go:build linux && !unit

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (b *board) ask(action v1alpha1.Action, step v1alpha1.Step, version string) *v1alpha1.OSUpgradeProgress {
	b.t.Helper()
	p := &v1alpha1.OSUpgradeProgress{Spec: v1alpha1.OSUpgradeProgressSpec{NodeName: b.node, Action: action, Step: step, Image: v1alpha1.Image{Version: version}}}
	p.GenerateName = b.node + "-"
	Check(b.t, b.Create(b.t.Context(), p))
	return p
}

// upgraded upgrades the board to the new image, stops its agent, and clears the list of hook calls. It returns the upgrade's progress
// object.
func (b *board) upgraded() *v1alpha1.OSUpgradeProgress {
	p := b.order(reboot, b.serveFile(served), served)
	b.start(nil)
	b.await(p, "Booted "+NewVersion)
	Check(b.t, b.stop())
	b.take("calls")
	return p
}

func (b *board) awaitPrevious(want bool) {
	b.t.Helper()
	Eventually(b.t, func() error {
		return Holds(fmt.Sprint(b.awaitOSNode("SlotIdle").Status.IdleSlot.Previous), fmt.Sprint(want))
	})
}

func TestARollbackAndARebootSurviveACutAtEveryStep(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, step := range []string{"journal staged", "journal armed", "hook activate", "hook reboot", "hook confirm", "journal booted"} {
		for _, at := range []string{"before " + step, "after " + step} {
			for _, powerCut := range []bool{true, false} {
				t.Run(fmt.Sprint("rollback, ", at, ", power cut ", powerCut), func(t *testing.T) {
					b := newBoard(t, c)
					b.upgraded()
					b.cutAt(b.ask(v1alpha1.ActionRollback, reboot, OldVersion), at, powerCut, NewVersion, OldVersion)
				})
				if step != "hook activate" && step != "hook confirm" {
					t.Run(fmt.Sprint("reboot, ", at, ", power cut ", powerCut), func(t *testing.T) {
						b := newBoard(t, c)
						b.cutAt(b.ask(v1alpha1.ActionReboot, reboot, ""), at, powerCut, OldVersion, OldVersion)
						Contains(t, b.read("calls"), "!activate", "!confirm")
					})
				}
			}
		}
	}
}

func TestARollbackNeedsTheSlotAsTheUpgradeLeftIt(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.start(nil)
	b.await(b.ask(v1alpha1.ActionRollback, reboot, OldVersion), "Failed", "does not hold "+OldVersion)
	Check(t, b.stop())
	p := b.upgraded()
	b.start(nil)
	b.awaitPrevious(true)
	b.await(b.ask(v1alpha1.ActionRollback, reboot, "v1.0.0"), "Failed", "does not hold v1.0.0")

	// The rollback must fail if the idle slot is modified between staging and the reboot. The test then restores the slot for the next
	// case.
	kept := b.read("a")
	late := b.ask(v1alpha1.ActionRollback, stage, OldVersion)
	b.await(late, "Staged")
	b.write("board/a", kept[:2000]+"X"+kept[2001:])
	b.edit(late, func() { late.Spec.Step = reboot })
	b.await(late, "Failed", "does not hold")
	b.awaitPrevious(false)
	Equal(t, "activations", b.calls("activate"), 0)
	b.write("board/a", kept)

	b.edit(p, func() { p.Spec.Attempt, p.Spec.GoBack = 2, &v1alpha1.GoBack{Version: OldVersion, Cause: "a pod"} })
	b.await(p, "Booted "+OldVersion)
	b.awaitOSNode("runs "+OldVersion, "idle "+NewVersion)
	b.awaitPrevious(false)
}

func TestARebootNeedsNoHook(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	Check(t, os.Remove(filepath.Join(b.root, component.BootHook)))
	b.write("run/reboot-required", "")
	b.start(nil)
	Equal(t, "rebootRequired", b.awaitOSNode("NoHook").Status.RebootRequired, true)
	b.await(b.ask(v1alpha1.ActionReboot, reboot, ""), "Failed", "no reboot program, and no boot hook")
	b.write("sbin/reboot", "#!/bin/sh\ntouch "+filepath.Join(b.root, "board", "rebooting"))
	b.await(b.ask(v1alpha1.ActionReboot, reboot, ""), "Booted")
	Equal(t, "boots", b.boots, 2)
}

func TestZyppersFileAsksForARebootToo(t *testing.T) {
	t.Parallel()
	b := newBoard(t, newCluster(t))
	b.write("run/reboot-needed", "")
	b.start(nil)
	Equal(t, "rebootRequired", b.awaitOSNode("runs "+OldVersion).Status.RebootRequired, true)
}
