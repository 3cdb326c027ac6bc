package simulation

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// trialRun is one rollout, of an image that may be bad, at a site with workloads.
type trialRun struct {
	*site
	// image is the new image.
	*image
	oracle

	soak, gateTimeout time.Duration
}

func TestABadImageSpreadsNoFurtherAndAGoodOneStays(t *testing.T) {
	var seen sync.Map
	t.Cleanup(func() {
		if !fullSimulation {
			return
		}
		checkOutcomes(t, &seen, "succeeded", "caught in the first trial", "sent back after it had passed", "halted by the watch",
			"a good image missed a deadline", "the agent's deadline", "confirmed with failing workloads", "rolled back from a trial", "two on trial at once", "drilled")
		for _, f := range flaws {
			checkOutcomes(t, &seen, "halted because "+string(f))
		}
	})
	forEachSeed(t, func(seed uint64) (violation string) {
		s := newTrialRun(seed)
		s.run()
		storeKeys(&seen, s.seen)
		if s.violation == "" {
			return ""
		}
		return s.violation + "\n  flaw: " + string(s.flaw) + ", after " + s.onset.String()
	})
}

func newTrialRun(seed uint64) *trialRun {
	s := &trialRun{site: newSite(seed, tick)}
	s.image = s.imageOf(patchedVersion)
	for i := range 1 + s.rand.IntN(4) {
		s.addBoard("n"+strconv.Itoa(i), oldVersion)
	}
	if s.chance(2) {
		s.Nodes["n0"].Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	s.soak, s.gateTimeout = time.Duration(1+s.rand.IntN(2))*time.Minute, 5*time.Minute
	if s.chance(20) {
		// This soak is longer than boardDeadline, after which a board on trial reboots if its agent is dead.
		s.soak = 20 * time.Minute
	}
	s.addServices()
	if !s.chance(4) {
		s.flaw, s.onset = flaws[s.rand.IntN(len(flaws))], time.Duration(s.rand.IntN(10))*tick
		if s.chance(2) {
			s.onset = time.Duration(10+s.rand.IntN(60)) * tick
		}
		s.victim = append(s.services, s.daemon)[s.rand.IntN(len(s.services)+1)]
	}
	s.create(s.newUpgrade())

	s.onWrite, s.onBoot, s.onFallback = append(s.onWrite, s.checkSiteWrite), append(s.onBoot, s.noteBoot), append(s.onFallback, s.checkFallback)
	s.everyTick = append(s.everyTick, s.observeFlaw, s.interruptController)
	if s.chance(4) {
		s.everyTick = append(s.everyTick, s.meddle)
	}
	if s.chance(2) {
		s.withStaleReads()
	}
	return s
}

func (s *trialRun) newUpgrade() upgrade {
	u := &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "u"}}
	u.Spec.Version, u.Spec.Catalog.Inline, u.Spec.Drill = patchedVersion, catalogOf(patchedVersion, false), s.chance(10)
	u.Spec.MaxUnavailable, u.Spec.Soak = new(intstr.FromInt(1+s.rand.IntN(3))), &metav1.Duration{Duration: s.soak}
	u.Spec.Gate.Timeout, u.Spec.Drain.Timeout = &metav1.Duration{Duration: s.gateTimeout}, &metav1.Duration{Duration: 3 * s.gateTimeout}
	if s.chance(8) {
		u.Spec.Gate.OnFailure = v1alpha1.GateHalt
	}
	// With no test pod, only the kubelet's Lease shows that it has died in the last seconds of a soak.
	u.Spec.Gate.Skip = s.flaw == kubeletDies && s.chance(3)
	return u
}

func (s *trialRun) addServices() {
	s.daemon.startTime = time.Duration(s.rand.IntN(3)) * tick
	for i := range s.rand.IntN(4) {
		of := &service{
			name: "app" + strconv.Itoa(i), kind: []string{gate.KindReplicaSet, gate.KindStatefulSet}[s.rand.IntN(2)],
			replicas: 1 + s.rand.IntN(3), startTime: time.Duration(s.rand.IntN(8)) * tick,
		}
		switch {
		case s.chance(40):
			of.startTime = s.gateTimeout + time.Minute
		case of.replicas == 1 && s.chance(2):
			of.home = s.boards[s.rand.IntN(len(s.boards))]
		case of.replicas > 1 && s.chance(2):
			of.minAvailable = of.replicas - 1
		case i > 0 && s.services[0].home != nil:
			of.needs = s.services[0]
		}
		s.services = append(s.services, of)
	}
	s.startPods()
}

// run runs the simulation until the rollout can make no more progress, and every board runs from a confirmed slot.
func (s *trialRun) run() {
	for step := 0; step < 3000 && s.violation == ""; step++ {
		if s.step(tick) && s.isAtRest() {
			s.checkRest()
			return
		}
	}
	s.require(false, "it never came to rest")
}

// interruptController simulates a controller that is rescheduled, restarts or cannot reach the API server.
func (s *trialRun) interruptController() {
	switch {
	case s.Now.Before(s.controllerBackAt):
	case s.chance(60):
		s.stopController(time.Duration(1+s.rand.IntN(18)) * tick)
	case s.chance(1500):
		s.stopController(30 * time.Minute)
	}
}

func (s *trialRun) meddle() {
	u := s.Upgrades["u"]
	changed := *u
	switch {
	case !u.Status.Underway():
		return
	case s.chance(20) && (u.Spec.Paused || s.chance(3)):
		changed.Spec.Paused = !u.Spec.Paused
	case s.chance(300):
		changed.Spec.Abort = true
	case s.chance(300) && s.flaw == noFlaw:
		// Nodes are skipped only if the image is good. Skipping a node that a bad image has broken would let the image reach the next node,
		// which the oracle would report as a violation.
		changed.Spec.SkipNodes = append(slices.Clone(u.Spec.SkipNodes), s.boards[s.rand.IntN(len(s.boards))].name)
	case s.chance(200) && s.Upgrades["back"] == nil:
		s.create(&v1alpha1.OSUpgrade{
			ObjectMeta: metav1.ObjectMeta{Name: "back"},
			Spec:       v1alpha1.OSUpgradeSpec{Action: v1alpha1.ActionRollback, Undo: "u", RolloutOptions: v1alpha1.RolloutOptions{Soak: &metav1.Duration{}, Gate: u.Spec.Gate, Drain: u.Spec.Drain}},
		})
		return
	default:
		return
	}
	changed.Generation++
	s.store(&changed)
}
