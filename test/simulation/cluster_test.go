// Package simulation runs the controller's real loop against clusters in memory, with seeded faults, and checks it with oracles that know
// the truth. There are two kinds of cluster. In a sim, anything may happen at any time, and the rules of a rollout must still hold. A site
// behaves as real boards and workloads do, so that a test can also say what the outcome must be.
package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/control"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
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

// cluster is an API server in memory, which rejects a write with an outdated resourceVersion, and the controller that runs against it.
type cluster struct {
	// World is the real state of the API objects, and its field Now is the real time.
	rollout.World

	rand   *rand.Rand
	serial int
	nodes  nodes
	// serve returns the catalog at any URL, or what is wrong with it, or neither while its server is unreachable.
	serve func() (*catalog.Parsed, error)

	loop *control.Loop
	// clockError is how far the controller's wall clock is ahead of the real time.
	clockError time.Duration
	// cache is what the controller believes during one reconcile, and past holds the states that it may lag at.
	cache rollout.World
	past  []rollout.World
	// lags says whether the cache is out of date in the next reconcile. crashes says whether the controller dies before its next write.
	lags, crashes func() bool
	// onWrite holds the oracles' checks, which see each of the controller's writes just before it is applied.
	onWrite []func(upgrade string, w rollout.Write)
	writes  int

	moves map[move]bool
	// states holds the last state of each progress object, and stateMoves holds the changes of state so far. Both are nil unless this run is
	// used to check the state diagram in the docs.
	states     map[string]string
	stateMoves map[stateMove]bool
	// seen holds the outcomes that this run has reached. checkOutcomes requires that at least one run reaches each outcome.
	seen      map[string]bool
	violation string
}

// nodes is the part of a cluster that the controller does not watch.
type nodes interface {
	podsToDrain(node string) rollout.Workload
	list(gate.Query) []gate.Pod
	wanted(v1alpha1.PodOwner) int32
	lease(node string) string
	evict(rollout.Pod)
	startTestPod(rollout.TestPod) rollout.TestPodState
	startJob(upgrade string, job rollout.Job)
}

// firstDay is a Monday.
var firstDay = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

func newCluster(seed, stream uint64, nodes nodes) *cluster {
	never := func() bool { return false }
	s := &cluster{rand: rand.New(rand.NewPCG(seed, stream)), nodes: nodes, lags: never, crashes: never, moves: map[move]bool{}, seen: map[string]bool{}}
	s.World = rollout.World{
		Now: firstDay, Upgrades: map[string]upgrade{}, Progress: map[string]progress{}, Nodes: map[string]*corev1.Node{},
		OSNodes: map[string]*v1alpha1.OSNode{}, Policies: map[string]*v1alpha1.OSUpgradePolicy{},
		Answers: rollout.Answers{Jobs: map[string]rollout.JobState{}, TestPods: map[string]rollout.TestPodState{}},
	}
	s.restartController()
	return s
}

func (s *cluster) restartController() { s.loop = control.New(connection{s}, s.rand.Float64) }

func (s *cluster) chance(oneIn int) bool { return s.rand.IntN(oneIn) == 0 }
func (s *cluster) id() string            { s.serial++; return strconv.Itoa(s.serial) }
func (s *cluster) wallClock() time.Time  { return s.Now.Add(s.clockError) }

func (s *cluster) see(outcome string, happened bool) { s.seen[outcome] = s.seen[outcome] || happened }

// remember adds the current state to those that the cache may lag at.
func (s *cluster) remember() {
	s.past = append(s.past[max(len(s.past)-3, 0):], rollout.World{
		Upgrades: maps.Clone(s.Upgrades), Progress: maps.Clone(s.Progress), Nodes: maps.Clone(s.Nodes), OSNodes: maps.Clone(s.OSNodes), Policies: maps.Clone(s.Policies),
	})
}

// fillCache sets what the controller believes in its next reconcile. The watch on each kind of object lags independently of the others.
func (s *cluster) fillCache() (fresh bool) {
	s.cache = s.World
	if len(s.past) == 0 || !s.lags() {
		return true
	}
	late := func() rollout.World { return s.past[s.rand.IntN(len(s.past))] }
	s.cache.Upgrades, s.cache.Progress, s.cache.Nodes, s.cache.OSNodes = late().Upgrades, late().Progress, late().Nodes, late().OSNodes
	s.cache.Policies = late().Policies
	return false
}

// reconcile runs the controller once for an upgrade, and reports whether it saw the real state and had nothing to write.
func (s *cluster) reconcile(name string) (settled bool) {
	s.traceStates(name)
	return s.runLoop(s.loop.Reconcile, name)
}

func (s *cluster) reconcilePolicy(name string) (settled bool) {
	return s.runLoop(s.loop.ReconcilePolicy, name)
}

func (s *cluster) runLoop(reconcile func(context.Context, string) (time.Duration, error), name string) (settled bool) {
	fresh, before := s.fillCache(), s.writes
	_, err := reconcile(context.Background(), name)
	s.require(err == nil, "the reconcile of %s failed: %v", name, err)
	return fresh && s.writes == before
}

// write applies one of the controller's writes, unless its object has changed.
func (s *cluster) write(name string, w rollout.Write) {
	s.writes++
	live := s.get(w.New)
	if (w.Old == nil) != (live == nil) || (live != nil && live.GetResourceVersion() != w.Old.GetResourceVersion()) {
		return
	}
	for _, check := range s.onWrite {
		check(name, w)
	}
	if u, isUpgrade := w.New.(upgrade); isUpgrade && live == nil {
		s.create(u)
		return
	} else if isUpgrade && !w.Status && !equality.Semantic.DeepEqual(u.Spec, live.(upgrade).Spec) {
		u.Generation++
	}
	s.store(w.New)
}

func (s *cluster) create(u upgrade) {
	u.UID, u.Generation, u.CreationTimestamp = types.UID(s.id()), 1, metav1.NewTime(s.wallClock())
	s.store(u)
}

// edit changes an upgrade, as a person would.
func (s *cluster) edit(name string, change func(upgrade)) {
	changed := s.Upgrades[name].DeepCopy()
	changed.Generation++
	change(changed)
	s.store(changed)
}

func (s *cluster) get(o rollout.Object) rollout.Object {
	switch name := o.GetName(); o.(type) {
	case upgrade:
		if s.Upgrades[name] != nil {
			return s.Upgrades[name]
		}
	case progress:
		if s.Progress[name] != nil {
			return s.Progress[name]
		}
	case *v1alpha1.OSUpgradePolicy:
		if s.Policies[name] != nil {
			return s.Policies[name]
		}
	default:
		if s.Nodes[name] != nil {
			return s.Nodes[name]
		}
	}
	return nil
}

func (s *cluster) store(o rollout.Object) {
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
	case *v1alpha1.OSUpgradePolicy:
		s.Policies[o.Name] = o
	case *corev1.Node:
		s.Nodes[o.Name] = o
	}
}

func (s *cluster) require(holds bool, format string, args ...any) {
	if !holds && s.violation == "" {
		s.violation = fmt.Sprintf(format, args...)
		for name, p := range s.Policies {
			s.violation += fmt.Sprintf("\n  policy %s says: %s", name, p.Status.Message)
		}
		for name, u := range s.Upgrades {
			s.violation += fmt.Sprintf("\n  %s is %s: %s", name, u.Status.Phase, u.Status.Message)
		}
		for _, p := range s.Progress {
			s.violation += fmt.Sprintf("\n  %s, attempt %d, step %q, is %s (agent %s): %s", p.Name, p.Spec.Attempt, p.Spec.Step, p.CurrentPhase(), p.CurrentState(), p.Status.Message)
		}
	}
}
