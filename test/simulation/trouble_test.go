package simulation

import (
	"maps"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestAPowerCutInTheSoakCostsOneBootAndNoDownload(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilFirstSoak()
	s.cutAllPower(2 * time.Second)
	s.wait(30 * time.Minute)
	s.is("[v1.34.0 v1.34.0] Reconciling/Retrying", "will be tried again at", "cause: Unknown")
	s.endsOnNext(3)
	Equal(t, "downloads", s.downloads, 2)
	Equal(t, "stalls", s.counts["stalled"], 0)
}

// withFlakyDaemon runs a story once for each minute of a flaky pod's cycle at which the rollout may begin.
func withFlakyDaemon(t *testing.T, play func(*story)) {
	for minute := range 9 {
		t.Run(strconv.Itoa(minute), func(t *testing.T) {
			s := newStory(t, 2)
			s.makeFlaky(s.daemon, 3*time.Minute)
			s.wait(time.Hour + time.Duration(minute)*time.Minute)
			s.release(s.next)
			s.editSpec(func(*v1alpha1.OSUpgradePolicySpec) {})
			play(s)
		})
	}
}

func TestAPodThatHasAlwaysBeenFlakySendsNoNodeBack(t *testing.T) {
	withFlakyDaemon(t, func(s *story) {
		s.endsOnNext(2)
		s.hasHad("[]", "[]")
	})
}

func TestAnImageThatBreaksAFlakyPodIsStillRejected(t *testing.T) {
	withFlakyDaemon(t, func(s *story) {
		s.next.flaw, s.next.victim = podsCrash, s.daemon
		s.wait(4 * day)
		s.is("[v1.34.0 v1.34.0] Stalled/Halted")
		s.hasHad("[Image]", "[n1]")
	})
}

func TestANodeThatHasPassedStaysWhileAPodCannotPullItsImageThere(t *testing.T) {
	s := newStory(t, 2)
	s.addApp("n0")
	s.release(s.next)
	s.untilFirstSoak()
	s.during(5*time.Hour, func(by int) { s.outages[registry] += by })
	s.endsOnNext(2)
	s.hasHad("[Site]", "[]")
}

func TestNoNodeRebootsAgainWhileAnAppIsDownEverywhere(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilFirstSoak()
	s.during(day, func(by int) { s.daemon.broken += by })
	s.wait(day - time.Minute)
	Equal(t, "boots while the app is down", s.counts["boots"], 1)
	s.is("[v1.34.0 v1.34.0] Stalled/Retrying")
	s.endsOnNext(3)
	Equal(t, "stalls and recoveries", [2]int{s.counts["stalled"], s.counts["recovered"]}, [2]int{1, 1})
}

func TestAReleaseReachesTheNodeWhoseOldImageBreaksAnEvictedPod(t *testing.T) {
	s := newStory(t, 2)
	app := s.addApp("n1")
	broken := s.build("v1.34.0", Checksum([]byte("another build")))
	broken.flaw, broken.victim = podsHang, app
	s.board("n0").running, s.board("n0").permanent = broken, broken
	s.release(s.next)
	s.endsOnNext(2)
	s.hasHad("[Site]", "[]")
	Equal(t, "the app's ready pods", s.readyPods(app), 1)
}

func TestARetryStillExpectsAnAppThatHasFailedInATrial(t *testing.T) {
	s := newStory(t, 2)
	app := s.addApp("n0", "n1")
	s.release(s.next)
	s.untilFirstSoak()
	s.during(2*day, func(by int) { app.broken += by })
	s.wait(2*day - time.Minute)
	Equal(t, "boots while the app is down", s.counts["boots"], 1)
}

func TestAFullQuotaCostsNoReboot(t *testing.T) {
	s := newStory(t, 2)
	s.during(day, func(by int) { s.outages[quota] += by })
	s.release(s.next)
	s.endsOnNext(2)
	s.hasHad("[Site]", "[]")
}

func TestANodeThatIsOffBetweenTwoWindowsDoesNotBlameTheImage(t *testing.T) {
	s := newStory(t, 2)
	s.policy().Spec.Template.Windows = []v1alpha1.Window{{Start: "02:00", End: "02:02"}}
	s.release(s.next)
	s.untilPhase("n1", v1alpha1.NodeSucceeded, "")
	s.cutPower(s.board("n1"), 3*time.Hour)
	s.wait(time.Hour)
	Contains(t, s.Current().Status.Message, "NotReady", "!likely cause")
	s.endsOnNext(2)
	s.hasHad("[Site]", "[]")
}

func TestABudgetThatBlocksARebootHoldsUpNothingOnceItIsGone(t *testing.T) {
	s := newStory(t, 2)
	app := s.addApp("n1")
	s.follow("reboots", v1alpha1.OSUpgradePolicySpec{Action: v1alpha1.ActionReboot})
	s.during(2*time.Hour, func(by int) { app.strictBudgets += by })
	s.board("n1").needsReboot = true
	s.wait(time.Hour)
	s.release(s.next)
	s.endsOnNext(2)
	s.hasHad("[Site]", "[]")
	Equal(t, "the reboot policy", s.Policies["reboots"].Status.Message, "no node requires a reboot")
}

func TestALabelThatIsRemovedInTheSoakHaltsTheRolloutButRejectsNothing(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilFirstSoak()
	s.board("n1").lacksLabel = true
	s.endsOnNext(3)
	s.hasHad("[Site]", "[n1]")
}

func TestANodeIsUncordonedAfterALongPowerCutInItsReboot(t *testing.T) {
	s := newStory(t, 2)
	s.policy().Spec.Interval = &metav1.Duration{Duration: 10 * time.Hour}
	s.release(s.next)
	s.until("n1 is down", func() bool { return s.board("n1").running == nil })
	s.cutPower(s.board("n1"), 2*time.Hour)
	s.wait(2*time.Hour + 5*time.Minute)
	Equal(t, "n1 is cordoned", s.Nodes["n1"].Spec.Unschedulable, false)
	s.endsOnNext(2)
}

func TestARetryStillWatchesTheNodesThatHavePassed(t *testing.T) {
	s := newStory(t, 3)
	s.board("n0").cannotDownload = true
	s.release(s.next)
	s.untilPhase("n0", v1alpha1.NodeFailed, "")
	s.wait(10 * time.Minute)
	before := s.counts["boots"]
	s.next.flaw, s.next.victim, s.board("n0").cannotDownload = podsCrash, s.daemon, false
	s.wait(10 * day)
	Equal(t, "further boots", s.counts["boots"]-before, 0)
	Equal(t, "the version of n0", s.board("n0").version(), "v1.34.0")
	Equal(t, "the policy", s.condition().Type, v1alpha1.ConditionStalled)
}

func TestAStepOfTheClockChangesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		flaw   flaw
		reason v1alpha1.NodeReason
		step   time.Duration
	}{
		"forwards in the soak of a bad image": {podsCrash, v1alpha1.ReasonSoaking, time.Hour},
		"forwards while the test pod starts":  {noFlaw, v1alpha1.ReasonGate, time.Hour},
		"backwards in the soak":               {noFlaw, v1alpha1.ReasonSoaking, -time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, 2)
			s.next.flaw, s.next.victim, s.next.onset = test.flaw, s.daemon, time.Minute
			s.release(s.next)
			s.untilPhase("n1", v1alpha1.NodeVerifying, test.reason)
			s.clockError = test.step
			s.wait(30 * time.Minute)
			if test.flaw == noFlaw {
				s.is("[v1.34.1 v1.34.1] Ready/UpToDate")
				s.hasHad("[]", "[]")
			} else {
				s.is("[v1.34.0 v1.34.0] Stalled/Halted")
				s.hasHad("[Image]", "[n1]")
			}
		})
	}
}

func TestAnAutoscalerDoesNotRestartASoak(t *testing.T) {
	s := newStory(t, 2)
	app := s.addApp("n0", "n1", "n1")
	app.startTime = 30 * time.Second
	s.policy().Spec.Template.Soak = &metav1.Duration{Duration: time.Hour}
	s.release(s.next)
	s.untilFirstSoak()
	for range 6 {
		s.during(5*time.Minute, func(by int) { app.replicas -= 2 * by })
		s.wait(10*time.Minute + tick)
	}
	Equal(t, "n1, an hour after its soak began", s.progressOf("n1").CurrentPhase(), v1alpha1.NodeSucceeded)
}

func TestADeletedLeaseIsNoSignOfLife(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilFinalCheck()
	s.Now = s.Now.Add(tick)
	s.board("n1").lastHeartbeat = time.Time{}
	s.runTestPods()
	for range 3 {
		s.reconcile("default-1")
	}
	trial := s.progressOf("n1").Spec.Trial
	Equal(t, "whether the slot is confirmed", trial != nil && trial.Confirm, false)
}

func TestNoSlotIsConfirmedOnWhatAStaleCacheShows(t *testing.T) {
	s := newStory(t, 2)
	s.release(s.next)
	s.untilFinalCheck()
	beforeTheRollback := maps.Clone(s.Upgrades)
	s.lags = func() bool { return true }
	s.create(&v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "back"}, Spec: v1alpha1.OSUpgradeSpec{Action: v1alpha1.ActionRollback, Undo: "default-1"}})
	s.Now = s.Now.Add(tick)
	s.runBoard(s.board("n1"))
	s.runTestPods()
	for range 3 {
		// Only the watch on the upgrades lags.
		s.remember()
		s.past = s.past[len(s.past)-1:]
		s.past[0].Upgrades = beforeTheRollback
		s.reconcile("default-1")
	}
	s.past = nil
	s.wait(time.Hour)
	Equal(t, "the slot that n1 boots", s.board("n1").permanent.version, "v1.34.0")
	Equal(t, "the nodes that the upgrade itself sent back", len(s.sentBack), 1)
}

func TestANodeThatIsSkippedInARetryRejectsNothing(t *testing.T) {
	s := newStory(t, 2)
	s.policy().Spec.Template.Windows = []v1alpha1.Window{{Start: "02:00", End: "02:30"}}
	s.release(s.next)
	s.untilFirstSoak()
	s.cutAllPower(2 * time.Second)
	s.wait(3 * time.Hour)
	s.edit("default-1", func(u upgrade) { u.Spec.SkipNodes = []string{"n1"} })
	s.endsOnNext(3)
}

func TestOneRestartLongAgoExcusesNoCrashLoop(t *testing.T) {
	s := newStory(t, 2)
	s.makeFlaky(s.daemon, 5*day)
	s.wait(10 * day)
	s.next.flaw, s.next.victim, s.next.onset = podsCrash, s.daemon, 70*time.Second
	s.release(s.next)
	s.wait(day)
	s.hasHad("[Image]", "[n1]")
}

func TestAnAbortDoesNotCutShortTheComparisonWithTheOldImage(t *testing.T) {
	s := newStory(t, 1)
	app := s.addApp("n0")
	s.release(s.next)
	s.untilPhase("n0", v1alpha1.NodeVerifying, v1alpha1.ReasonSoaking)
	s.makeFlaky(app, 75*time.Second)
	s.until("the node goes back", func() bool { return s.progressOf("n0").Spec.GoBack != nil })
	s.untilPhase("n0", v1alpha1.NodeVerifying, v1alpha1.ReasonSoaking)
	s.edit("default-1", func(u upgrade) { u.Spec.Abort = true })
	s.wait(time.Hour)
	s.hasHad("[Site]", "[n0]")
}
