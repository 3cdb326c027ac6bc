package simulation

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// stagedForTheNight returns a site whose upgrade is staged, one minute before its window opens.
func stagedForTheNight(t *testing.T) *story {
	s := newStory(t, 2)
	s.policy().Spec.Template.Windows = nightly
	s.release(s.next)
	s.wait(2*time.Hour - time.Minute)
	s.is("[v1.34.0 v1.34.0] Reconciling/AwaitingWindow")
	return s
}

func TestAnEditReachesAnUpgradeThatIsStaged(t *testing.T) {
	for want, edit := range map[string]func(*v1alpha1.OSUpgradePolicySpec){
		"[v1.34.0 v1.34.0] Reconciling/Suspended": func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Suspend = true },
		"[v1.34.0 v1.34.0] Reconciling/AwaitingWindow": func(spec *v1alpha1.OSUpgradePolicySpec) {
			spec.Template.Windows = []v1alpha1.Window{{Start: "20:00", End: "22:00"}}
		},
		"[v1.34.1 v1.34.0] Ready/UpToDate": func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Template.SkipNodes = []string{"n1"} },
		"[v1.34.0 v1.34.0] Ready/UpToDate": func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Version = "v1.34.0" },
	} {
		t.Run(want, func(t *testing.T) {
			s := stagedForTheNight(t)
			s.editSpec(edit)
			s.wait(4 * time.Hour)
			s.is(want)
		})
	}
}

func TestWhatAPersonSetOnTheUpgradeSurvivesAnEditOfThePolicy(t *testing.T) {
	s := stagedForTheNight(t)
	s.edit("default-1", func(u upgrade) {
		u.Spec.SkipNodes, u.Spec.Soak = []string{"n1"}, &metav1.Duration{Duration: time.Minute}
	})
	s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) {
		spec.Template.Soak, spec.Template.Canary = &metav1.Duration{Duration: time.Hour}, 1
	})
	s.wait(tick)
	spec := s.Upgrades["default-1"].Spec
	Equal(t, "the upgrade", fmt.Sprint(spec.SkipNodes, spec.Soak.Duration, spec.Canary), "[n1] 1m0s 1")
}

func TestAWithdrawalJustBeforeTheWindowCordonsNothing(t *testing.T) {
	s := stagedForTheNight(t)
	s.withdraw(false)
	s.wait(day)
	s.is("[v1.34.0 v1.34.0] Stalled/Withdrawn")
	Equal(t, "cordons", len(s.cordonedAt), 0)
}

func TestANodeOnTrialGoesBackFromAWithdrawnImage(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilFirstSoak()
	s.withdraw(false)
	s.moveChannelBack()
	s.wait(time.Hour)
	s.is("[v1.34.0 v1.34.0] Ready/UpToDate")
}

func TestAWithdrawalThatIsMistypedStopsTheRolloutUntilItIsMended(t *testing.T) {
	for name, mistype := range map[string]func(string) string{
		"no boolean":   func(text string) string { return strings.ReplaceAll(text, "withdrawn: false", `withdrawn: "true"`) },
		"wrong indent": func(text string) string { return text + "withdrawn: true\n" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, 2)
			s.release(s.next)
			s.untilFirstSoak()
			s.served, s.servedProblem = catalog.Parse(mistype(s.catalogText()))
			s.wait(day)
			s.is("[v1.34.0 v1.34.0] Stalled/BadCatalog", "line ")
			s.publish()
			s.endsOnNext(3)
		})
	}
}

func TestADeadNodeIsAnnouncedOnceAndTheSiteGoesOnWithoutIt(t *testing.T) {
	for name, mend := range map[string]func(*story){
		"it returns": func(s *story) { s.board("n2").bootedAt = s.Now },
		"it is skipped": func(s *story) {
			s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Template.SkipNodes = []string{"n2"} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, 3)
			s.cutPower(s.board("n2"), 12*month)
			s.wait(time.Hour)
			s.release(s.next)
			s.wait(10 * day)
			s.release(s.imageOf("v1.34.2"))
			s.wait(10 * day)
			s.is("[v1.34.0 v1.34.0 ] Stalled/NodeNotReady", "node n2")
			mend(s)
			s.wait(day)
			Equal(t, "the policy", s.condition().Message, "every node runs v1.34.2")
			Equal(t, "stalls and recoveries", [2]int{s.counts["stalled"], s.counts["recovered"]}, [2]int{1, 1})
		})
	}
}

func TestAClosedWindowNeitherHidesNorEndsAStall(t *testing.T) {
	for name, end := range map[string]string{"a long window": "04:00", "a window that is shorter than nodeTimeout": "02:20"} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, 2)
			s.policy().Spec.Template.Windows = []v1alpha1.Window{{Start: "02:00", End: end}}
			s.policy().Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelHostname: "n0"}}
			s.Nodes["n0"].Labels[corev1.LabelHostname] = "n0"
			s.Nodes["n1"].Labels["node-role.kubernetes.io/control-plane"] = "true"
			s.cutPower(s.board("n1"), 12*month)
			s.release(s.next)
			s.wait(3 * day)
			s.is("[v1.34.0 ] Stalled/Stuck", "node n1 is NotReady")
			s.board("n1").bootedAt = s.Now
			s.wait(time.Hour)
			s.is("[v1.34.0 v1.34.0] Reconciling/AwaitingWindow")
			s.wait(day)
			s.is("[v1.34.1 v1.34.0] Ready/UpToDate")
			Equal(t, "stalls and recoveries", [2]int{s.counts["stalled"], s.counts["recovered"]}, [2]int{1, 1})
		})
	}
}

func TestAChannelThatMovesBackAfterABadReleaseEndsTheStall(t *testing.T) {
	s := newStory(t, 2)
	s.next.flaw = kubeletDies
	s.release(s.next)
	s.wait(day)
	s.is("[v1.34.0 v1.34.0] Stalled/Halted")
	s.moveChannelBack()
	s.wait(day)
	s.is("[v1.34.0 v1.34.0] Ready/UpToDate")
	Equal(t, "the upgrade", s.Upgrades["default-1"].Status.Phase, v1alpha1.UpgradeAborted)
}

func TestANodeThatCannotTakeTheVersionInBetweenTriesOneBuildOfIt(t *testing.T) {
	s, boots := following(t, 0, "v1.32.0"), 0
	s.onBoot = append(s.onBoot, func(*board, *image, *image) { boots++ })
	versions := []string{"v1.34.2"}
	for patch := range 33 {
		between := s.imageOf("v1.33." + strconv.Itoa(patch))
		between.flaw, between.panics, versions = doesNotBoot, true, append(versions, between.version)
	}
	s.publish(1, "v1.34.2", versions...)
	s.wait(3*day, time.Hour)
	s.is("[v1.32.0] Stalled/Halted")
	Equal(t, "boots", boots, 1)
}

func TestANodeThatRunsARejectedBuildGetsTheRebuild(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilPhase("n1", v1alpha1.NodeSucceeded, "")
	s.next.flaw, s.next.panics = doesNotBoot, true
	s.wait(day)
	s.is("[v1.34.0 v1.34.1] Stalled/Halted")
	rebuilt := s.build("v1.34.1", Checksum([]byte("the second build")))
	s.listed[1].image = rebuilt
	s.publish()
	s.wait(day)
	s.is("[v1.34.1 v1.34.1] Ready/UpToDate")
	Equal(t, "the build of n1", s.board("n1").permanent, rebuilt)
}

func TestABoardThatKeepsFallingBackStallsThePolicy(t *testing.T) {
	s := newStory(t, 1)
	s.release(s.next)
	for b := s.board("n0"); s.Now.Before(firstDay.Add(10 * day)); {
		if s.wait(day); b.permanent == s.next {
			b.permanent, b.idle, b.canGoBack = b.idle, b.permanent, false
			s.reboot(b)
		}
	}
	s.is("[v1.34.0] Stalled/Repeating", "has booted v1.34.1 2 times")
}

func TestANodeThatAsksForARebootAfterEachOneStallsThePolicy(t *testing.T) {
	s, boots := newFollower(t, 1, v1alpha1.OSUpgradePolicySpec{Action: v1alpha1.ActionReboot}, "v1.34.1"), 0
	s.onBoot = append(s.onBoot, func(b *board, _, _ *image) { b.needsReboot, boots = true, boots+1 })
	s.board("node-0").needsReboot = true
	s.wait(2*day, time.Hour)
	s.is("[v1.34.1] Stalled/Repeating")
	Equal(t, "boots", boots, 2)
}

func TestANodeThatAsksForARebootEveryWeekGetsEachOne(t *testing.T) {
	s, boots := newFollower(t, 1, v1alpha1.OSUpgradePolicySpec{Action: v1alpha1.ActionReboot}, "v1.34.1"), 0
	s.onBoot = append(s.onBoot, func(*board, *image, *image) { boots++ })
	for range 5 {
		s.board("node-0").needsReboot = true
		s.wait(7*day, 6*time.Hour)
	}
	s.is("[v1.34.1] Ready/UpToDate")
	Equal(t, "boots", boots, 5)
}

func TestAChannelThatOutrunsTheDelayStallsThePolicy(t *testing.T) {
	s := newStory(t, 1)
	s.policy().Spec.Delay = &metav1.Duration{Duration: 2 * day}
	s.wait(time.Hour)
	for patch := 1; patch <= 5; patch++ {
		Equal(t, "the policy before release "+strconv.Itoa(patch), s.condition().Type, v1alpha1.ConditionReady)
		s.release(s.imageOf("v1.34." + strconv.Itoa(patch)))
		for range 22 {
			s.wait(time.Hour)
		}
	}
	s.is("[v1.34.0] Stalled/ChannelTooFast")
	for range 48 {
		s.wait(time.Hour)
	}
	s.is("[v1.34.5] Ready/UpToDate")
}

func TestARecallTakesASiteBackWithNoDownload(t *testing.T) {
	s := newStory(t, 3)
	s.release(s.next)
	s.endsOnNext(3)
	s.withdraw(true)
	s.wait(day)
	s.is("[v1.34.1 v1.34.1 v1.34.1] Stalled/Withdrawn", "no other version to go to")
	s.moveChannelBack()
	s.wait(day)
	s.is("[v1.34.0 v1.34.0 v1.34.0] Ready/UpToDate")
	Equal(t, "downloads", s.downloads, 3)
}

func TestARecallNeverTakesAControlPlaneBackAcrossAMinorVersion(t *testing.T) {
	s := newStory(t, 2)
	s.next = s.imageOf("v1.35.0")
	s.release(s.next)
	s.endsOnNext(2)
	s.withdraw(true)
	s.moveChannelBack()
	s.wait(day)
	s.is("[v1.35.0 v1.34.0] Stalled/RecallRefused")
}

func TestARebuildThatDoesNotBootGetsThreeTries(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilPhase("n1", v1alpha1.NodeSucceeded, "")
	s.next.flaw, s.next.panics = doesNotBoot, true
	s.wait(day)
	rebuilt := s.build("v1.34.1", Checksum([]byte("the second build")))
	rebuilt.flaw, s.listed[1].image = doesNotBoot, rebuilt
	s.publish()
	s.wait(10 * day)
	s.is("[v1.34.0 v1.34.1] Stalled/Halted")
	Equal(t, "boots of the rebuild", s.boots[booting{s.board("n1"), rebuilt}], 3)
}

func TestAFailedCheckEndsNoStall(t *testing.T) {
	s := newStory(t, 1)
	s.policy().Spec.Template.Windows = nightly
	s.release(s.next)
	s.wait(time.Hour)
	s.edit("default-1", func(u upgrade) { u.Spec.Abort = true })
	s.wait(time.Hour)
	s.during(90*time.Minute, func(by int) { s.outages[link] += by })
	for range 4 {
		s.wait(time.Hour)
	}
	s.is("[v1.34.0] Stalled/Rejected")
	Equal(t, "recoveries", s.counts["recovered"], 0)
}

func TestANewKeyHoldsAnUpgradeUntilTheCatalogHasAnswered(t *testing.T) {
	s := stagedForTheNight(t)
	s.during(2*time.Hour, func(by int) { s.outages[link] += by })
	s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Catalog.PublicKey = "another" })
	s.wait(time.Hour)
	Equal(t, "cordons", len(s.cordonedAt), 0)
	s.endsOnNext(2)
}

func TestAnUpgradeWithNoRecordOfItsTemplateTakesThePolicysWindow(t *testing.T) {
	s := stagedForTheNight(t)
	s.edit("default-1", func(u upgrade) { u.Annotations = nil })
	s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Template.Windows[0].Start = "04:00" })
	s.endsOnNext(2)
}

func TestARebuildInMidRolloutReachesEveryNode(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilFirstSoak()
	s.next = s.build("v1.34.1", Checksum([]byte("the second build")))
	s.listed[1].image = s.next
	s.publish()
	s.endsOnNext(3)
	Equal(t, "the build of n1", s.board("n1").permanent, s.next)
}
