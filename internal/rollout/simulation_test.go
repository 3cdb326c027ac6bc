package rollout

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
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

// sim is a cluster in memory: an API server with preconditions, machines with
// agents and pods, a controller that crashes and reads late, and an operator.
type sim struct {
	World // the truth

	rand     *rand.Rand
	faulty   bool
	names    []string
	machines map[string]*machine
	past     []World
	serial   int
	// closed is whether the operator has set a window that is not open.
	closed    map[string]bool
	violation string
}

type machine struct {
	version, bootID string
	// rebootingTo is the version that it will come back with.
	rebootingTo string
	pods        []Pod
	bare        bool // it has a pod that may not be evicted
	adminCordon bool
	evictions   map[string]int // by name, since the cordon
}

func TestRandomRolloutsKeepTheRules(t *testing.T) {
	const rollouts, shards = 10_000, 8
	for shard := range uint64(shards) {
		t.Run(strconv.FormatUint(shard, 10), func(t *testing.T) {
			t.Parallel()
			for seed := shard; seed < rollouts; seed += shards {
				if s := newSim(seed); !s.run() {
					t.Fatalf("seed %d: %s", seed, s.violation)
				}
			}
		})
	}
}

func newSim(seed uint64) *sim {
	s := &sim{rand: rand.New(rand.NewPCG(seed, 0)), faulty: seed%4 != 0, machines: map[string]*machine{}, closed: map[string]bool{}}
	s.World = World{
		Now:      time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC), // a Monday
		Upgrades: map[string]upgrade{}, Progress: map[string]progress{}, Nodes: map[string]*corev1.Node{},
	}
	for i := range 1 + s.rand.IntN(4) {
		name := "n" + strconv.Itoa(i)
		m := &machine{version: oldVersion, bootID: s.id(), adminCordon: s.chance(8), evictions: map[string]int{}}
		for range s.rand.IntN(2) {
			m.pods = append(m.pods, Pod{UID: types.UID(s.id()), NamespacedName: types.NamespacedName{Name: s.id()}, IgnoresCordon: s.chance(3)})
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{component.ManagedNodeLabel: "true"}}}
		if s.chance(3) {
			node.Labels["node-role.kubernetes.io/control-plane"] = ""
		}
		node.Spec.Unschedulable, node.Status.NodeInfo.KubeletVersion = m.adminCordon, oldVersion
		s.names, s.machines[name] = append(s.names, name), m
		s.store(node)
		s.kubelet(name, true)
	}
	s.create("first")
	if s.chance(8) {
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
	s.closed[name] = false
	s.store(u)
}

// run lets faults happen for a while, then has an operator see every upgrade to its end.
func (s *sim) run() bool {
	hadFaults := s.faulty
	for step := 0; step < 600 && s.violation == ""; step++ {
		if len(s.Due()) == 0 {
			s.checkEnd(hadFaults)
			return s.violation == ""
		}
		s.faulty = s.faulty && step < 40
		if s.Now = s.Now.Add(tick); s.fault(50) {
			s.Now = s.Now.Add(time.Hour) // every timeout runs out
		}
		s.operate(hadFaults)
		for _, name := range s.names {
			s.live(name)
		}
		s.past = append(s.past[max(len(s.past)-3, 0):], s.snapshot())
		for _, name := range s.Due() {
			s.control(name)
		}
	}
	s.require(false, "it never finished")
	return false
}

func (s *sim) snapshot() World {
	return World{Now: s.Now, Upgrades: maps.Clone(s.Upgrades), Progress: maps.Clone(s.Progress), Nodes: maps.Clone(s.Nodes)}
}

// control is one pass of the reconciler.
func (s *sim) control(name string) {
	view := s.World
	if s.fault(3) { // each watch lags by itself
		late := func() World { return s.past[s.rand.IntN(len(s.past))] }
		view.Upgrades, view.Progress, view.Nodes = late().Upgrades, late().Progress, late().Nodes
	}
	resolution, workloads := &Resolution{Image: v1alpha1.Image{Version: newVersion}}, map[string]Workload{}
	for node, m := range s.machines {
		workloads[node] = Workload{Pods: slices.Clone(m.pods), Obstacle: map[bool]string{true: "a bare pod"}[m.bare]}
	}
	view.Resolution, view.Workloads = resolution, workloads
	plan := Decide(view, name)
	if plan.NeedsFresh && s.faulty {
		view = s.World
		view.Resolution, view.Workloads = resolution, workloads
		plan = Decide(view, name)
	}
	s.rand.Shuffle(len(plan.Writes), func(i, j int) { plan.Writes[i], plan.Writes[j] = plan.Writes[j], plan.Writes[i] })
	for _, w := range plan.Writes {
		if s.fault(10) {
			return // a crash
		}
		if live := s.get(w.New); (w.Old == nil && live == nil) || (w.Old != nil && live != nil && live.GetResourceVersion() == w.Old.GetResourceVersion()) {
			s.checkWrite(name, w)
			s.store(w.New)
		}
	}
	for _, pod := range plan.Evictions {
		s.evict(pod)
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
		if o.CreationTimestamp.IsZero() {
			o.CreationTimestamp = metav1.NewTime(s.Now)
		}
		s.Progress[o.Name] = o
	case *corev1.Node:
		s.Nodes[o.Name] = o
	}
}

func (s *sim) evict(pod Pod) {
	for _, name := range s.names {
		m := s.machines[name]
		i := slices.IndexFunc(m.pods, func(p Pod) bool { return p.UID == pod.UID })
		if i < 0 || s.fault(4) { // a budget refuses
			continue
		}
		m.evictions[pod.Name]++
		s.require(m.evictions[pod.Name] == 1 || !s.Nodes[name].Spec.Unschedulable, "rule 4: a pod on %s was evicted again", name)
		if m.pods[i].UID = types.UID(s.id()); !pod.IgnoresCordon {
			m.pods = slices.Delete(m.pods, i, i+1)
		}
	}
}

func (s *sim) kubelet(name string, ready bool) {
	node := s.Nodes[name].DeepCopy()
	if node.Status.Conditions = nil; ready {
		node.Status.NodeInfo.BootID = s.machines[name].bootID
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	s.store(node)
}

// live is a moment in the life of one machine, its kubelet and its agent.
func (s *sim) live(name string) {
	m, node := s.machines[name], s.Nodes[name]
	switch {
	case node == nil:
		return
	case s.fault(300):
		delete(s.Nodes, name)
		m.pods = nil
		return
	case s.fault(40):
		s.kubelet(name, false)
	case s.fault(80) && m.rebootingTo == "":
		m.bootID = s.id() // a power cut
	case (!Ready(node) || node.Status.NodeInfo.BootID != m.bootID) && m.rebootingTo == "" && (!s.faulty || s.chance(4)):
		s.kubelet(name, true)
	}
	m.bare = s.fault(10)
	if s.fault(3) { // the agent is away
		return
	}
	for _, key := range slices.Sorted(maps.Keys(s.Progress)) {
		if p := s.Progress[key]; p.Spec.NodeName == name && s.act(m, p) {
			return
		}
	}
	if m.rebootingTo != "" { // with nobody left to tell
		m.version, m.rebootingTo, m.bootID = m.rebootingTo, "", s.id()
	}
}

// act is the agent's next report on an object, if it has one.
func (s *sim) act(m *machine, p progress) bool {
	state := p.CurrentState()
	switch {
	case state == v1alpha1.AgentRebooting && m.rebootingTo != "":
		m.version, m.rebootingTo, m.bootID, state = m.rebootingTo, "", s.id(), v1alpha1.AgentBooted
	case state == v1alpha1.AgentBooted && p.CurrentPhase().Active() && p.Status.Agent.BootID != m.bootID:
	case p.Spec.Step == "" || p.Finished() || m.rebootingTo != "":
		return false
	case s.fault(30):
		state = v1alpha1.AgentFailed
	case state == "":
		state = v1alpha1.AgentStaged
	case p.Spec.Step != v1alpha1.StepReboot:
		return false
	default:
		s.checkReboot(p)
		if state, m.rebootingTo = v1alpha1.AgentRebooting, newVersion; s.fault(8) {
			m.rebootingTo = m.version // it falls back
		}
	}
	p = p.DeepCopy()
	p.Status.Agent = &v1alpha1.AgentStatus{State: state, Attempt: p.Spec.Attempt, BootID: m.bootID, RunningVersion: m.version}
	s.store(p)
	return true
}

func (s *sim) operate(hadFaults bool) {
	for _, name := range slices.Sorted(maps.Keys(s.Upgrades)) {
		u := s.Upgrades[name]
		edit := func(change func(upgrade)) {
			changed := u.DeepCopy()
			changed.Generation++
			change(changed)
			s.store(changed)
		}
		switch {
		case s.fault(20) || (!s.faulty && u.Spec.Paused):
			edit(func(u upgrade) { u.Spec.Paused = !u.Spec.Paused })
		case s.fault(400) || (!s.faulty && s.closed[name]):
			edit(func(u upgrade) {
				if u.Spec.Windows, s.closed[name] = nil, !s.closed[name]; s.closed[name] {
					u.Spec.Windows = []v1alpha1.Window{{Start: s.Now.Add(20 * time.Hour).Format(clockLayout), End: s.Now.Add(21 * time.Hour).Format(clockLayout)}}
				}
			})
		case s.fault(60):
			edit(func(u upgrade) { u.Spec.SkipNodes = append(u.Spec.SkipNodes, s.names[s.rand.IntN(len(s.names))]) })
		case s.fault(200):
			edit(func(u upgrade) { u.DeletionTimestamp = &metav1.Time{Time: s.Now} })
		case s.fault(250): // deleted with its finalizer stripped, and perhaps applied again
			if delete(s.Upgrades, name); s.chance(2) {
				s.create(name)
			}
		case s.fault(150), hadFaults && !s.faulty && !u.Spec.Abort && s.needsAbort(u):
			edit(func(u upgrade) { u.Spec.Abort = true })
		case u.Status.Phase == v1alpha1.UpgradeFailed && hadFaults && s.chance(3):
			for _, node := range u.Status.Nodes {
				if p := s.Progress[ProgressName(u, node)]; p != nil && p.CurrentPhase().Troubled() {
					s.store(Retried(p))
				}
			}
		}
	}
}

// needsAbort is true of an upgrade that rightly cannot go on: with no node, or with a control-plane node left behind.
func (s *sim) needsAbort(u upgrade) bool {
	return (u.Status.Phase == v1alpha1.UpgradeFailed && u.Status.StartedAt == nil) ||
		slices.ContainsFunc(u.Spec.SkipNodes, func(name string) bool { return ControlPlane(s.Nodes[name]) })
}

func (s *sim) require(holds bool, format string, args ...any) {
	if !holds && s.violation == "" {
		s.violation = fmt.Sprintf(format, args...)
		for name, u := range s.Upgrades {
			s.violation += fmt.Sprintf("\n  %s is %s: %s", name, u.Status.Phase, u.Status.Message)
		}
	}
}
