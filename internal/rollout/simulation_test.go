package rollout

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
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
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	oldVersion = "v1.34.3"
	newVersion = "v1.35.3"
	tick       = 10 * time.Second
)

type (
	upgrade  = *v1alpha1.OSUpgrade
	progress = *v1alpha1.OSUpgradeProgress
)

// sim simulates a cluster in memory. It has an API server that rejects writes with an outdated resourceVersion, machines with agents and
// pods, a controller that crashes and reads stale data, and a human operator.
type sim struct {
	World // the real state of the cluster

	rand *rand.Rand
	// faulty is set while faults are being injected. hadFaults is set if this run injects faults at any time.
	faulty, hadFaults bool
	// chunked is set if the image has a chunk index, which lets the nodes copy the image from each other.
	chunked  bool
	names    []string
	machines map[string]*machine
	past     []World
	serial   int
	// fetched is keyed by upgrade name and zone. An entry is set once a node in that zone has been told to download the image from the
	// server. The map is nil in a run with faults, where downloads are not checked.
	fetched map[[2]string]bool
	// closed records, by upgrade name, whether the operator has set a maintenance window that is currently closed.
	closed map[string]bool
	// succeeded holds the names of the progress objects whose nodes have succeeded.
	succeeded map[string]bool
	moves     map[move]bool
	// states holds the last state of each progress object, and stateMoves holds the changes of state so far. Both are nil unless this run is
	// used to check the state diagram in the docs.
	states     map[string]state
	stateMoves map[stateMove]bool
	// seen holds the outcomes that this run has reached. checkOutcomes requires that at least one run reaches each outcome.
	seen      map[string]bool
	violation string
}

func TestRandomRolloutsKeepTheRules(t *testing.T) {
	const tracedRollouts, tracedSites = 4_000, 50
	var moves, stateMoves, seen sync.Map
	t.Cleanup(func() {
		if !fullSimulation {
			return
		}
		checkPhaseDiagram(t, &moves)
		// Only siteSim reaches the states in which a node waits for its workloads, so also record the state changes in some runs of siteSim.
		for seed := range uint64(tracedSites) {
			s := newSiteSim(seed)
			s.states, s.stateMoves = map[string]state{}, map[stateMove]bool{}
			s.runSite()
			storeKeys(&stateMoves, s.stateMoves)
		}
		checkStateDiagram(t, &stateMoves)
		checkOutcomes(t, &seen, "Upgrade", "Rollback", "Reboot", "went back", "stayed", "passed on a retry", "canary", "before", "after", "copied")
	})
	forEachSeed(t, func(seed uint64) (violation string) {
		s := newSim(seed)
		if seed < tracedRollouts {
			s.states, s.stateMoves = map[string]state{}, map[stateMove]bool{}
		}
		s.run()
		storeKeys(&moves, s.moves)
		storeKeys(&stateMoves, s.stateMoves)
		storeKeys(&seen, s.seen)
		return s.violation
	})
}

// forEachSeed runs a simulation with each seed, or with the one in $SEED.
func forEachSeed(t *testing.T, simulate func(seed uint64) (violation string)) {
	const shards = 8
	first, end := uint64(0), uint64(500)
	if seed, err := strconv.ParseUint(os.Getenv("SEED"), 10, 64); err == nil {
		first, end = seed, seed+1
	} else if fullSimulation {
		end = 10_000
	}
	for shard := range uint64(shards) {
		t.Run(strconv.FormatUint(shard, 10), func(t *testing.T) {
			t.Parallel()
			for seed := first + shard; seed < end; seed += shards {
				if violation := simulate(seed); violation != "" {
					t.Fatalf("seed %d: %s", seed, violation)
				}
			}
		})
	}
}

func storeKeys[K comparable](into *sync.Map, set map[K]bool) {
	for key, member := range set {
		if member {
			into.Store(key, true)
		}
	}
}

// checkOutcomes fails if any of the outcomes was not reached by any run of the simulation.
func checkOutcomes(t *testing.T, seen *sync.Map, outcomes ...string) {
	for _, outcome := range outcomes {
		if _, ok := seen.Load(outcome); !ok && !t.Failed() {
			t.Errorf("no rollout had the outcome %q", outcome)
		}
	}
}

func newSim(seed uint64) *sim {
	s := &sim{rand: rand.New(rand.NewPCG(seed, 0)), faulty: seed%4 != 0, chunked: seed%3 != 0, machines: map[string]*machine{}, closed: map[string]bool{}, succeeded: map[string]bool{}, moves: map[move]bool{}, seen: map[string]bool{}, fetched: map[[2]string]bool{}}
	s.World = World{
		Now:      time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC), // a Monday
		Upgrades: map[string]upgrade{}, Progress: map[string]progress{}, Nodes: map[string]*corev1.Node{}, OSNodes: map[string]*v1alpha1.OSNode{},
		Jobs: map[string]JobState{}, TestPods: map[string]TestPodState{},
	}
	for i := range 1 + s.rand.IntN(4) {
		name := "n" + strconv.Itoa(i)
		m := &machine{version: oldVersion, bootID: s.id(), adminCordon: s.chance(8), ownKubelet: s.chance(2), evictions: map[string]int{}, jobs: map[string]string{}}
		for range s.rand.IntN(2) {
			m.pods = append(m.pods, Pod{UID: types.UID(s.id()), NamespacedName: types.NamespacedName{Name: s.id()}, IgnoresCordon: s.chance(3)})
		}
		m.app = app{daemon: s.chance(2), brokenBefore: s.chance(4), homeless: s.chance(3), allergic: s.fault(3)}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{component.ManagedNodeLabel: "true"}}}
		if m.quorum = s.chance(3); m.quorum {
			node.Labels["node-role.kubernetes.io/"+[]string{"control-plane", "etcd"}[s.rand.IntN(2)]] = "true"
		}
		node.Labels[corev1.LabelTopologyZone] = strconv.Itoa(i / int(2+seed%5))
		node.Spec.Unschedulable, node.Status.NodeInfo.KubeletVersion = m.adminCordon, oldVersion
		s.names, s.machines[name] = append(s.names, name), m
		s.store(node)
		s.kubelet(name, true)
		s.describe(name)
	}
	s.create("first")
	if s.chance(4) {
		s.create("second")
	}
	return s
}

func (s *sim) chance(oneIn int) bool { return s.rand.IntN(oneIn) == 0 }
func (s *sim) fault(oneIn int) bool  { return s.faulty && s.chance(oneIn) }
func (s *sim) id() string            { s.serial++; return strconv.Itoa(s.serial) }

func (s *sim) create(name string) {
	u := &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(s.id()), CreationTimestamp: metav1.NewTime(s.Now)}}
	u.Spec.MaxUnavailable, u.Spec.Reinstall = new(intstr.FromInt(1+s.rand.IntN(3))), s.chance(2)
	u.Spec.Soak = &metav1.Duration{Duration: time.Duration(s.rand.IntN(2)) * tick}
	u.Spec.Gate = v1alpha1.Gate{Skip: s.chance(6), Timeout: &metav1.Duration{Duration: 3 * tick}}
	if s.chance(4) {
		u.Spec.Gate.OnFailure = v1alpha1.GateHalt
	}
	if s.chance(5) {
		u.Spec.BeforeNode = "before"
	}
	if s.chance(5) {
		u.Spec.AfterNode = "after"
	}
	if s.chance(5) {
		u.Spec.Canary = 1 + s.rand.Int32N(2)
	}
	u.Spec.NoPeers = s.chance(8)
	if name == "second" {
		u.Spec.Action = []v1alpha1.Action{"", v1alpha1.ActionRollback, v1alpha1.ActionRollback, v1alpha1.ActionReboot}[s.rand.IntN(4)]
	}
	s.closed[name] = false
	s.store(u)
}

// run simulates the cluster until the controller has no work left. In a run with faults, the faults stop after the first 40 steps, and the
// simulated operator then brings every upgrade to a final phase.
func (s *sim) run() {
	s.hadFaults = s.faulty
	hadFaults := s.hadFaults
	if hadFaults {
		s.fetched = nil
	}
	for step := 0; step < 600 && s.violation == ""; step++ {
		if len(s.Due()) == 0 {
			s.checkEnd(hadFaults)
			return
		}
		s.faulty = s.faulty && step < 40
		if s.Now = s.Now.Add(tick); s.fault(50) {
			// Jump ahead far enough for every timeout to expire.
			s.Now = s.Now.Add(time.Hour)
		}
		s.operate(hadFaults)
		for _, name := range s.names {
			s.live(name)
		}
		s.runJobs()
		s.past = append(s.past[max(len(s.past)-3, 0):], s.snapshot())
		for _, name := range s.Due() {
			s.control(name)
		}
	}
	s.require(false, "it never finished")
}

func (s *sim) snapshot() World {
	return World{Now: s.Now, Upgrades: maps.Clone(s.Upgrades), Progress: maps.Clone(s.Progress), Nodes: maps.Clone(s.Nodes), OSNodes: maps.Clone(s.OSNodes)}
}

// control simulates one reconcile of the named upgrade.
func (s *sim) control(name string) {
	s.traceStates(name)
	view := s.World
	if s.fault(3) {
		// Simulate stale caches. The watch on each kind of object lags independently of the others.
		late := func() World { return s.past[s.rand.IntN(len(s.past))] }
		view.Upgrades, view.Progress, view.Nodes, view.OSNodes = late().Upgrades, late().Progress, late().Nodes, late().OSNodes
	}
	resolution, workloads := &Resolution{}, map[string]Workload{}
	if u := view.Upgrades[name]; u != nil && u.Spec.Action == "" {
		resolution.Release = Release{Version: newVersion, Images: map[string]v1alpha1.Image{AnyArchitecture: {Version: newVersion, Checksum: "sum", Index: map[bool]string{true: "index"}[s.chunked]}}}
		resolution.PeerToken = "token"
	}
	for node, m := range s.machines {
		workloads[node] = Workload{Pods: slices.Clone(m.pods), Obstacle: map[bool]string{true: "a bare pod"}[m.bare]}
	}
	view.Resolution, view.Workloads, view.Lists, view.Jobs = resolution, workloads, s.lists(), maps.Clone(s.Jobs)
	view.Leases = map[string]string{}
	decide := func() Plan {
		plan := Decide(view, name)
		for plan.NeedsLookups() && len(plan.NeedsPods)+len(plan.NeedsLists) == 0 {
			for _, job := range plan.NeedsJobs {
				view.Jobs[job.Name] = JobState{}
			}
			for _, node := range plan.NeedsLeases {
				// Every lookup returns a new value, as if the kubelet had just renewed its Lease.
				view.Leases[node] = s.id()
			}
			plan = Decide(view, name)
		}
		return plan
	}
	plan := decide()
	if plan.NeedsFresh && s.faulty {
		// Simulate a fresh read from the API server. That read does not include the OSNodes, so they may still be stale.
		view.Upgrades, view.Progress, view.Nodes = s.Upgrades, s.Progress, s.Nodes
		plan = decide()
	}
	s.rand.Shuffle(len(plan.Writes), func(i, j int) { plan.Writes[i], plan.Writes[j] = plan.Writes[j], plan.Writes[i] })
	for _, w := range plan.Writes {
		if s.fault(10) {
			return // the controller crashes
		}
		if live := s.get(w.New); (w.Old == nil && live == nil) || (w.Old != nil && live != nil && live.GetResourceVersion() == w.Old.GetResourceVersion()) {
			s.checkWrite(name, w)
			s.store(w.New)
		}
	}
	for _, pod := range plan.Evictions {
		s.evict(pod)
	}
	for _, pod := range plan.NewTestPods {
		s.TestPods[pod.Name] = TestPodState{Exists: true, Succeeded: true}
	}
	for _, job := range plan.NewJobs {
		s.checkJob(s.Upgrades[name], job)
		s.Jobs[job.Name] = JobState{Exists: true}
		s.machines[job.Progress.Spec.NodeName].jobs[jobKey(job.Progress, job.CronJob)] = job.Name
	}
}

func (s *sim) get(o Object) Object {
	switch name := o.GetName(); o.(type) {
	case upgrade:
		if s.Upgrades[name] != nil {
			return s.Upgrades[name]
		}
	case progress:
		if s.Progress[name] != nil {
			return s.Progress[name]
		}
	default:
		if s.Nodes[name] != nil {
			return s.Nodes[name]
		}
	}
	return nil
}

func (s *sim) store(o Object) {
	o.SetResourceVersion(s.id())
	switch o := o.(type) {
	case upgrade:
		if s.Upgrades[o.Name] = o; o.DeletionTimestamp != nil && len(o.Finalizers) == 0 {
			delete(s.Upgrades, o.Name)
		}
	case progress:
		if old := s.Progress[o.Name]; old != nil && old.CurrentPhase() != o.CurrentPhase() {
			s.moves[move{old.CurrentPhase(), o.CurrentPhase()}] = true
		}
		if o.CreationTimestamp.IsZero() {
			o.CreationTimestamp = metav1.NewTime(s.Now)
		}
		if s.Progress[o.Name] = o; o.DeletionTimestamp != nil && len(o.Finalizers) == 0 {
			delete(s.Progress, o.Name)
		}
	case *corev1.Node:
		s.Nodes[o.Name] = o
	}
}

func (s *sim) require(holds bool, format string, args ...any) {
	if !holds && s.violation == "" {
		s.violation = fmt.Sprintf(format, args...)
		for name, u := range s.Upgrades {
			s.violation += fmt.Sprintf("\n  %s is %s: %s", name, u.Status.Phase, u.Status.Message)
		}
		for _, p := range s.Progress {
			s.violation += fmt.Sprintf("\n  %s, attempt %d, step %q, is %s (agent %s): %s", p.Name, p.Spec.Attempt, p.Spec.Step, p.CurrentPhase(), p.CurrentState(), p.Status.Message)
		}
	}
}
