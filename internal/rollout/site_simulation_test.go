package rollout

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// siteSim simulates a small cluster with realistic workloads, and an image that may be bad. It reuses the in-memory API server of sim.
type siteSim struct {
	*sim
	oracle

	flaw flaw
	// onset is how long the flaw takes to appear. It is counted from the container's start for podsCrash, and otherwise from the boot. The
	// flaws doesNotBoot and podsHang ignore it, and appear at once.
	onset time.Duration
	// victim is the workload that breaks if the flaw is podsCrash or podsHang.
	victim *service

	boards   []*board
	services []*service
	daemon   *service
	pods     []*simPod
	// testPodBoards maps the name of each test pod to the board that it runs on.
	testPodBoards map[string]*board

	soak, gateTimeout time.Duration
	// controllerBackAt is when the controller's current outage ends. controllerSeenAt is when the controller last ran.
	controllerBackAt, controllerSeenAt time.Time
	// meddles is set if this run has an operator who, at random, pauses, aborts or rolls back the rollout, or skips a node.
	meddles bool
}

func TestABadImageSpreadsNoFurtherAndAGoodOneStays(t *testing.T) {
	var seen sync.Map
	t.Cleanup(func() {
		if !fullSimulation {
			return
		}
		checkOutcomes(t, &seen, "succeeded", "caught in the first trial", "sent back after it had passed", "halted by the watch",
			"a good image missed a deadline", "the agent's deadline", "confirmed with failing workloads", "rolled back from a trial", "two on trial at once")
		for _, f := range flaws {
			checkOutcomes(t, &seen, "halted because "+string(f))
		}
	})
	forEachSeed(t, func(seed uint64) (violation string) {
		s := newSiteSim(seed)
		s.runSite()
		storeKeys(&seen, s.seen)
		if s.violation == "" {
			return ""
		}
		return s.violation + "\n  flaw: " + string(s.flaw) + ", after " + s.onset.String()
	})
}

func newSiteSim(seed uint64) *siteSim {
	s := &siteSim{sim: &sim{rand: rand.New(rand.NewPCG(seed, 1)), moves: map[move]bool{}, seen: map[string]bool{}}, flaw: noFlaw, testPodBoards: map[string]*board{}}
	s.World = World{
		Now:      time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC),
		Upgrades: map[string]upgrade{}, Progress: map[string]progress{}, Nodes: map[string]*corev1.Node{}, OSNodes: map[string]*v1alpha1.OSNode{},
		TestPods: map[string]TestPodState{},
	}
	longAgo := s.Now.Add(-time.Hour)
	for i := range 1 + s.rand.IntN(4) {
		b := &board{name: "n" + strconv.Itoa(i), running: oldVersion, permanent: oldVersion, bootID: s.id(), bootedAt: longAgo, lastHeartbeat: s.Now}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: b.name, Labels: map[string]string{component.ManagedNodeLabel: "true"}}}
		if i == 0 && s.chance(2) {
			node.Labels["node-role.kubernetes.io/control-plane"] = ""
		}
		node.Status.NodeInfo = corev1.NodeSystemInfo{BootID: b.bootID, KubeletVersion: oldVersion}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		s.boards = append(s.boards, b)
		s.store(node)
		s.describeBoard(b)
	}
	s.soak, s.gateTimeout, s.meddles = time.Duration(1+s.rand.IntN(2))*time.Minute, 5*time.Minute, s.chance(4)
	if s.chance(20) {
		// This soak is longer than boardDeadline, after which a board on trial reboots if its agent is dead.
		s.soak = 20 * time.Minute
	}
	s.addServices(longAgo)
	if !s.chance(4) {
		s.flaw, s.onset = flaws[s.rand.IntN(len(flaws))], time.Duration(s.rand.IntN(10))*tick
		if s.chance(2) {
			s.onset = time.Duration(10+s.rand.IntN(60)) * tick
		}
		s.victim = append(s.services, s.daemon)[s.rand.IntN(len(s.services)+1)]
	}

	u := &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "u", UID: "u", CreationTimestamp: metav1.NewTime(s.Now)}}
	u.Spec.MaxUnavailable, u.Spec.Soak = new(intstr.FromInt(1+s.rand.IntN(3))), &metav1.Duration{Duration: s.soak}
	u.Spec.Gate.Timeout, u.Spec.Drain.Timeout = &metav1.Duration{Duration: s.gateTimeout}, &metav1.Duration{Duration: 3 * s.gateTimeout}
	if s.chance(8) {
		u.Spec.Gate.OnFailure = v1alpha1.GateHalt
	}
	s.store(u)
	s.controllerSeenAt = s.Now
	return s
}

func (s *siteSim) addServices(since time.Time) {
	s.daemon = &service{name: "cni", kind: gate.KindDaemonSet, startTime: time.Duration(s.rand.IntN(3)) * tick}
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
	s.runPods()
	for _, pod := range s.pods {
		pod.created, pod.started, pod.backoff, pod.ready, pod.crashing = since, since, time.Time{}, true, false
	}
}

// runSite runs the simulation until the rollout can make no more progress, and every board runs from a confirmed slot.
func (s *siteSim) runSite() {
	for step := 0; step < 3000 && s.violation == ""; step++ {
		s.Now = s.Now.Add(tick)
		for _, b := range s.boards {
			s.runBoard(b)
		}
		s.runPods()
		s.runTestPods()
		s.observeFlaw()
		if s.meddles {
			s.meddle()
		}
		if s.controllerIsAway() {
			continue
		}
		if s.controlSite() && s.isAtRest() {
			s.checkRest()
			return
		}
	}
	s.require(false, "it never came to rest")
}

// controllerIsAway reports whether the controller is down in this tick. It also starts outages at random, to simulate a controller that is
// rescheduled, restarts or cannot reach the API server. In a cluster of one node, the controller runs on that node. So the controller is
// also down while that node is down, or if that node has been unable to start pods ever since it booted.
func (s *siteSim) controllerIsAway() bool {
	switch only := s.boards[0]; {
	case len(s.boards) == 1 && (only.running == "" || (s.suffers(only, newPodsFail) && s.onset == 0)):
		s.controllerBackAt = s.Now.Add(3 * tick)
	case s.Now.Before(s.controllerBackAt):
	case s.chance(60):
		s.controllerBackAt = s.Now.Add(time.Duration(1+s.rand.IntN(18)) * tick)
	case s.chance(1500):
		s.controllerBackAt = s.Now.Add(30 * time.Minute)
	}
	return s.Now.Before(s.controllerBackAt)
}

func (s *siteSim) meddle() {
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
		s.store(&v1alpha1.OSUpgrade{
			ObjectMeta: metav1.ObjectMeta{Name: "back", UID: "back", CreationTimestamp: metav1.NewTime(s.Now)},
			Spec:       v1alpha1.OSUpgradeSpec{Action: v1alpha1.ActionRollback, Undo: "u", RolloutOptions: v1alpha1.RolloutOptions{Soak: &metav1.Duration{}, Gate: u.Spec.Gate, Drain: u.Spec.Drain}},
		})
		return
	default:
		return
	}
	changed.Generation++
	s.store(&changed)
}

func (s *siteSim) runTestPods() {
	for name, state := range s.TestPods {
		if b := s.testPodBoards[name]; s.kubeletRuns(b) && !s.suffers(b, newPodsFail) {
			state.Succeeded = true
			s.TestPods[name] = state
		}
	}
}

// controlSite does the controller's work of one tick, and reports whether the controller has nothing more to write.
func (s *siteSim) controlSite() (settled bool) {
	for pass := 0; pass < 8 && !settled; pass++ {
		settled = true
		for _, name := range s.Due() {
			plan := s.decideWithLookups(name)
			for _, w := range plan.Writes {
				s.checkSiteWrite(name, w)
				s.store(w.New)
				settled = false
			}
			for _, pod := range plan.Evictions {
				s.evictPod(pod.UID)
			}
			for _, pod := range plan.NewTestPods {
				s.TestPods[pod.Name], s.testPodBoards[pod.Name] = TestPodState{Exists: true, Created: s.Now}, s.board(pod.Progress.Spec.NodeName)
			}
			for _, name := range plan.OldTestPods {
				delete(s.TestPods, name)
			}
		}
	}
	s.controllerSeenAt = s.Now
	return settled
}

// decideWithLookups calls Decide repeatedly, until the plan needs no more data. Like the real reconciler, it supplies only the data that
// each plan asks for.
func (s *siteSim) decideWithLookups(name string) Plan {
	view := s.World
	view.Workloads, view.Lists, view.Wanted, view.Leases = map[string]Workload{}, gate.Lists{}, map[v1alpha1.PodOwner]int32{}, map[string]string{}
	view.Resolution = &Resolution{}
	s.traceStates(name)
	if name == "u" {
		view.Resolution.Release = Release{Version: patchedVersion, Images: map[string]v1alpha1.Image{AnyArchitecture: {Version: patchedVersion, Checksum: "sum"}}}
	}
	for range MaxLookupRounds {
		plan := Decide(view, name)
		if !plan.NeedsLookups() {
			return plan
		}
		for _, node := range plan.NeedsPods {
			view.Workloads[node] = s.podsToDrain(node)
		}
		for _, query := range plan.NeedsLists {
			view.Lists[query] = s.list(query)
		}
		for _, node := range plan.NeedsLeases {
			view.Leases[node] = s.board(node).lease()
		}
		for _, owner := range plan.NeedsOwners {
			view.Wanted[owner] = 1
			for _, of := range s.services {
				if types.UID(of.name) == owner.UID {
					view.Wanted[owner] = int32(of.replicas)
				}
			}
		}
	}
	plan := Decide(view, name)
	s.require(!plan.NeedsLookups(), "the controller still has questions after its last round of lookups: %+v", plan.Lookups)
	return plan
}

func (s *siteSim) board(name string) *board {
	i, _ := strconv.Atoi(name[1:])
	return s.boards[i]
}
