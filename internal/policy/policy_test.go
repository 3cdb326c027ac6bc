package policy

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/catalog"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const day = 24 * time.Hour

func following(t *testing.T, delay time.Duration, versions ...string) *site {
	return newSite(t, 1, v1alpha1.OSUpgradePolicySpec{Version: catalog.Stable, Delay: &metav1.Duration{Duration: delay}}, versions...)
}

// publish replaces the catalog that is served, and advances the clock far enough for the policy to read the new catalog.
func (s *site) publish(serial int, stable string, versions ...string) {
	c := published(s.t, serial, stable, versions...)
	s.serve = func() *catalog.Parsed { return c }
	s.wait(2*time.Hour, time.Hour)
}

// is asserts the state of the site. The argument `want` holds the nodes' versions, and the type and reason of the policy's True condition,
// as in "[v1.34.2 v1.34.2] Ready/UpToDate". The policy's status.message must contain each string in `message`.
func (s *site) is(want string, message ...string) {
	s.t.Helper()
	got := fmt.Sprint(s.versions())
	for _, c := range s.policy().Status.Conditions {
		if c.Status == metav1.ConditionTrue {
			got += " " + c.Type + "/" + c.Reason
		}
	}
	Equal(s.t, "the site, whose policy says "+s.policy().Status.Message, got, want)
	Contains(s.t, s.policy().Status.Message, message...)
}

func (s *site) edit(change func(*v1alpha1.OSUpgradePolicySpec)) {
	change(&s.policy().Spec)
	s.policy().Generation++
	s.settle()
}

func TestAChannelThatMovesBackwardsDowngradesNothing(t *testing.T) {
	s := following(t, 0, "v1.34.1", "v1.34.1")
	s.publish(1, "v1.34.2", "v1.34.1", "v1.34.2")
	s.is("[v1.34.2 v1.34.2] Ready/UpToDate")
	s.publish(2, "v1.34.1", "v1.34.1", "v1.34.2")
	s.is("[v1.34.2 v1.34.2] Ready/UpToDate")
	s.edit(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Version = "v1.34.1" })
	s.is("[v1.34.2 v1.34.2] Stalled/NodeAhead", "never downgrades")
}

func TestAChannelThatFlapsInMidRolloutChangesNothingInIt(t *testing.T) {
	s := following(t, 0, "v1.34.1", "v1.34.1")
	s.policy().Spec.Template.Canary = 1
	s.publish(1, "v1.34.2", "v1.34.1", "v1.34.2")
	s.publish(2, "v1.34.1", "v1.34.1", "v1.34.2")
	s.is("[v1.34.2 v1.34.1] Reconciling/Progressing", "default-1 is paused")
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
	s.isBad = func(version string) bool { return version == "v1.34.2" }
	s.onBoot = func(string, string, string) { tries++ }
	s.publish(1, "v1.34.2", "v1.34.2")
	s.wait(10*day, time.Hour)
	s.is("[v1.34.1 v1.34.1] Stalled/Halted", "halted by node node-0")
	clear(s.Upgrades)
	clear(s.Progress)
	s.wait(day, time.Hour)
	s.is("[v1.34.1 v1.34.1] Stalled/Rejected", "v1.34.2 failed in this cluster", "upgrade retry")
	Equal(t, "tries", tries, 1)

	s.edit(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Retries++ })
	s.wait(day, time.Hour)
	Equal(t, "tries after a person has asked", tries, 2)
	s.publish(2, "v1.34.3", "v1.34.2", "v1.34.3")
	s.is("[v1.34.3 v1.34.3] Ready/UpToDate")
}

func TestWhatAPersonAbortedOrRolledBackIsNotTriedAgain(t *testing.T) {
	for outcome, undo := range map[string]func(*site){
		"was aborted": func(s *site) { s.Upgrades["default-1"].Spec.Abort = true },
		"was rolled back": func(s *site) {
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
	s.edit(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Suspend = false })
	s.is("[v1.34.1] Stalled/Overlap", "policy other also selects node node-0")
}

func TestANodeThatKeepsAskingIsRebootedOnceAnIntervalWithinItsWindow(t *testing.T) {
	spec := v1alpha1.OSUpgradePolicySpec{Action: v1alpha1.ActionReboot}
	spec.Template.Windows = []v1alpha1.Window{{Start: "02:00", End: "04:00"}}
	s := newSite(t, 1, spec, "v1.34.1", "v1.34.1")
	var reboots []string
	s.onBoot = func(node, _, _ string) { reboots = append(reboots, node+" "+s.Now.Format("15:04")) }
	for range 6 * 24 {
		s.OSNodes["node-1"].Status.RebootRequired = true
		s.wait(10*time.Minute, 10*time.Minute)
	}
	Equal(t, "reboots", fmt.Sprint(reboots), "[node-1 02:00 node-1 03:00]")
}

func TestASuspendedPolicyDoesNotAbortItsHaltedReboot(t *testing.T) {
	s := newSite(t, 1, v1alpha1.OSUpgradePolicySpec{Action: v1alpha1.ActionReboot}, "v1.34.1")
	s.OSNodes["node-0"].Status.RebootRequired = true
	for s.stepPolicy() {
	}
	halted := s.Upgrades["default-1"]
	halted.Status.Phase, halted.Status.StartedAt, halted.Status.UpdatedAt = v1alpha1.UpgradeFailed, &metav1.Time{Time: s.Now}, &metav1.Time{Time: s.Now}
	s.Now = s.Now.Add(day)
	for _, suspend := range []bool{true, false} {
		s.policy().Spec.Suspend = suspend
		for s.stepPolicy() {
		}
		Equal(t, fmt.Sprint("spec.abort while suspend is ", suspend), s.Upgrades["default-1"].Spec.Abort, !suspend)
	}
}
