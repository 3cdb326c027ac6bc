package simulation

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const day = 24 * time.Hour

func TestAChannelThatMovesBackwardsDowngradesNothing(t *testing.T) {
	s := following(t, 0, "v1.34.1", "v1.34.1")
	s.publish(1, "v1.34.2", "v1.34.1", "v1.34.2")
	s.is("[v1.34.2 v1.34.2] Ready/UpToDate")
	s.publish(2, "v1.34.1", "v1.34.1", "v1.34.2")
	s.is("[v1.34.2 v1.34.2] Ready/UpToDate")
	s.editPolicy(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Version = "v1.34.1" })
	s.is("[v1.34.2 v1.34.2] Stalled/NodeAhead", "never downgrades")
}

func TestAChannelThatFlapsInMidRolloutChangesNothingInIt(t *testing.T) {
	s := following(t, 0, "v1.34.1", "v1.34.1")
	s.policy().Spec.Template.Canary = 1
	s.publish(1, "v1.34.2", "v1.34.1", "v1.34.2")
	s.publish(2, "v1.34.1", "v1.34.1", "v1.34.2")
	s.is("[v1.34.2 v1.34.1] Stalled/Stuck", "default-1 is paused")
	s.Upgrades["default-1"].Spec.Canary = 0
	s.settle()
	s.is("[v1.34.2 v1.34.2] Ready/UpToDate")
}

func TestAWithdrawalStopsASiteThatHasNotFinished(t *testing.T) {
	s := following(t, 0, "v1.34.1", "v1.34.1")
	s.policy().Spec.Template.Canary = 1
	s.publish(1, "v1.34.2", "v1.34.2")
	s.publish(2, "v1.34.2", "v1.34.2!")
	s.is("[v1.34.2 v1.34.1] Stalled/Withdrawn")
	Equal(t, "the upgrade", s.Upgrades["default-1"].Status.Phase, v1alpha1.UpgradeAborted)
	s.publish(1, "v1.34.2", "v1.34.2")
	s.is("[v1.34.2 v1.34.1] Stalled/OldCatalog", "serial 1, but this policy has already seen serial 2")
}

func TestAFailedImageWaitsForAPersonOrAFix(t *testing.T) {
	s, tries := following(t, 0, "v1.34.1", "v1.34.1"), 0
	s.imageOf("v1.34.2").flaw = doesNotBoot
	s.onBoot = append(s.onBoot, func(*board, *image, *image) { tries++ })
	s.publish(1, "v1.34.2", "v1.34.2")
	s.wait(10*day, time.Hour)
	s.is("[v1.34.1 v1.34.1] Stalled/Halted", "halted by node node-0")
	clear(s.Upgrades)
	clear(s.Progress)
	s.wait(day, time.Hour)
	s.is("[v1.34.1 v1.34.1] Stalled/Rejected", "v1.34.2 failed in this cluster", "upgrade retry")
	Equal(t, "tries of an image that leaves no evidence", tries, 3)

	s.editPolicy(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Retries++ })
	s.wait(day, time.Hour)
	Equal(t, "tries after a person has asked", tries, 6)
	s.publish(2, "v1.34.3", "v1.34.2", "v1.34.3")
	s.is("[v1.34.3 v1.34.3] Ready/UpToDate")
}

func TestWhatAPersonAbortedOrRolledBackIsNotTriedAgain(t *testing.T) {
	for outcome, undo := range map[string]func(*follower){
		"was aborted": func(s *follower) { s.Upgrades["default-1"].Spec.Abort = true },
		"was rolled back": func(s *follower) {
			options := s.policy().Spec.Template
			s.create(&v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "undo"}, Spec: v1alpha1.OSUpgradeSpec{Action: v1alpha1.ActionRollback, Undo: "default-1", RolloutOptions: options}})
		},
	} {
		s := following(t, 0, "v1.34.1", "v1.34.1")
		s.policy().Spec.Template.Canary = 1
		s.publish(1, "v1.34.2", "v1.34.2")
		undo(s)
		s.wait(day, time.Hour)
		Contains(t, s.policy().Status.Message, "v1.34.2 "+outcome+" in this cluster")
		Equal(t, "the second node", s.versions()[1], "v1.34.1")
	}
}

func TestAJumpOfTheClockDoesNotCutTheDelayShort(t *testing.T) {
	s := following(t, 2*day, "v1.34.1")
	s.publish(1, "v1.34.2", "v1.34.2")
	s.wait(365*day, 365*day)
	s.wait(day, time.Hour)
	s.is("[v1.34.1] Reconciling/Delayed", "stable points to v1.34.2")
	s.wait(day, time.Hour)
	s.is("[v1.34.2] Ready/UpToDate")
}

func TestANodeThatCannotCatchUpHoldsUpNoOther(t *testing.T) {
	s := following(t, 0, "v1.32.0", "v1.34.1")
	s.publish(1, "v1.34.2", "v1.34.2")
	s.is("[v1.32.0 v1.34.2] Stalled/NoPath", "node node-0 runs v1.32.0")
	s.publish(2, "v1.34.2", "v1.33.1", "v1.33.4", "v1.33.5!", "v1.33.6-rc.1", "v1.34.2")
	s.is("[v1.34.2 v1.34.2] Ready/UpToDate")
	Equal(t, "the step between", s.Upgrades["default-2"].Spec.Version, "v1.33.4")
}

func TestASuspendedOrOverlappingPolicyCreatesNothing(t *testing.T) {
	s := following(t, 0, "v1.34.1")
	s.policy().Spec.Suspend = true
	s.publish(1, "v1.34.2", "v1.34.2")
	s.is("[v1.34.1] Reconciling/Suspended")
	s.Policies["other"] = &v1alpha1.OSUpgradePolicy{ObjectMeta: metav1.ObjectMeta{Name: "other"}}
	s.editPolicy(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Suspend = false })
	s.is("[v1.34.1] Stalled/Overlap", "policy other also selects node node-0")
}

func TestANodeThatKeepsAskingIsRebootedOnceAnIntervalWithinItsWindow(t *testing.T) {
	spec := v1alpha1.OSUpgradePolicySpec{Action: v1alpha1.ActionReboot}
	spec.Template.Windows = []v1alpha1.Window{{Start: "02:00", End: "04:00"}}
	s := newFollower(t, 1, spec, "v1.34.1", "v1.34.1")
	var reboots []string
	s.onBoot = append(s.onBoot, func(b *board, _, _ *image) { reboots = append(reboots, b.name+" "+s.Now.Format("15:04")) })
	for range 6 * 24 {
		s.board("node-1").needsReboot = true
		s.wait(10*time.Minute, 10*time.Minute)
	}
	Equal(t, "reboots", fmt.Sprint(reboots), "[node-1 02:00 node-1 03:00]")
}

func TestARebootPolicyWaitsForAnAgentThatIsNotBackYet(t *testing.T) {
	s := newFollower(t, 1, v1alpha1.OSUpgradePolicySpec{Action: v1alpha1.ActionReboot}, "v1.34.1", "v1.34.1")
	s.board("node-0").needsReboot = true
	other := s.board("node-1")
	other.running, other.bootID = &image{version: "v1.34.1", flaw: agentDies}, s.id()
	other.permanent = other.running
	s.settle()
	s.is("[v1.34.1 v1.34.1] Reconciling/AwaitingAgent")
	Equal(t, "upgrades while the agent is away", len(s.Upgrades), 0)
	other.running.flaw = noFlaw
	s.settle()
	s.is("[v1.34.1 v1.34.1] Ready/UpToDate")
}

func TestOnlyADowngradeRejectsTheVersionThatItLeaves(t *testing.T) {
	for to, rejected := range map[string]int{"v1.34.3": 0, "v1.34.1": 1} {
		s := following(t, 0, "v1.34.2")
		s.publish(1, "v1.34.2", "v1.34.2")
		spec := v1alpha1.OSUpgradeSpec{Version: to, AllowDowngrade: true, RolloutOptions: s.policy().Spec.Template}
		spec.Catalog.Inline = catalogOf(to, false)
		s.create(&v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "by-hand"}, Spec: spec})
		s.settle()
		Equal(t, "the version", s.versions()[0], to)
		Equal(t, "rejections after a move to "+to, len(s.policy().Status.Rejected), rejected)
	}
}
