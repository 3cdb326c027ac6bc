package simulation

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// sim is a cluster in which any fault may strike any machine, the controller or its cache at any time, and whose operator does anything.
type sim struct {
	*cluster

	// faulty is set while faults are being injected. hadFaults is set if this run injects faults at any time.
	faulty, hadFaults bool
	// chunked is set if the image has a chunk index, which lets the nodes copy the image from each other.
	chunked  bool
	names    []string
	machines map[string]*machine
	// fetched is keyed by upgrade name and zone. An entry is set once a node in that zone has been told to download the image from the
	// server. The map is nil in a run with faults, where downloads are not checked.
	fetched map[[2]string]bool
	// closed records, by upgrade name, whether the operator has set a maintenance window that is currently closed.
	closed map[string]bool
	// succeeded holds the names of the progress objects whose nodes have succeeded.
	succeeded map[string]bool
}

func TestRandomRolloutsKeepTheRules(t *testing.T) {
	const tracedRollouts, tracedSites = 4_000, 50
	var moves, stateMoves, seen sync.Map
	t.Cleanup(func() {
		if !fullSimulation {
			return
		}
		// Only a site reaches the states in which a node waits for its workloads, so also record the state changes in some of its runs.
		for seed := range uint64(tracedSites) {
			s := newTrialRun(seed)
			s.states, s.stateMoves = map[string]string{}, map[stateMove]bool{}
			s.run()
			storeKeys(&stateMoves, s.stateMoves)
		}
		for _, scenario := range rareArrows {
			s := scenario.run()
			storeKeys(&moves, s.moves)
			storeKeys(&stateMoves, s.stateMoves)
		}
		checkPhaseDiagram(t, &moves)
		checkStateDiagram(t, &stateMoves)
		checkOutcomes(t, &seen, "Upgrade", "Rollback", "Reboot", "went back", "stayed", "passed on a retry", "canary", "before", "after", "copied")
	})
	forEachSeed(t, func(seed uint64) (violation string) {
		s := newSim(seed)
		if seed < tracedRollouts {
			s.states, s.stateMoves = map[string]string{}, map[stateMove]bool{}
		}
		s.run()
		storeKeys(&moves, s.moves)
		storeKeys(&stateMoves, s.stateMoves)
		storeKeys(&seen, s.seen)
		return s.violation
	})
}

func newSim(seed uint64) *sim {
	s := &sim{faulty: seed%4 != 0, chunked: seed%3 != 0, machines: map[string]*machine{}, closed: map[string]bool{}, succeeded: map[string]bool{}, fetched: map[[2]string]bool{}}
	s.cluster = newCluster(seed, 0, s)
	s.lags, s.crashes = func() bool { return s.fault(3) }, func() bool { return s.fault(10) }
	s.onWrite = append(s.onWrite, s.checkWrite)
	for i := range 1 + s.rand.IntN(4) {
		name := "n" + strconv.Itoa(i)
		m := &machine{version: oldVersion, bootID: s.id(), adminCordon: s.chance(8), ownKubelet: s.chance(2), evictions: map[string]int{}, jobs: map[string]string{}}
		for range s.rand.IntN(2) {
			m.pods = append(m.pods, rollout.Pod{UID: types.UID(s.id()), NamespacedName: types.NamespacedName{Name: s.id()}, IgnoresCordon: s.chance(3)})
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
	s.start("first")
	if s.chance(4) {
		s.start("second")
	}
	return s
}

func (s *sim) fault(oneIn int) bool { return s.faulty && s.chance(oneIn) }

func (s *sim) start(name string) {
	u := &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: name}}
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
	if u.Spec.Action == "" {
		u.Spec.Version, u.Spec.Catalog.Inline = newVersion, catalogOf(newVersion, s.chunked)
	}
	s.closed[name] = false
	s.create(u)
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
		s.remember()
		for _, name := range s.Due() {
			s.reconcile(name)
		}
	}
	s.require(false, "it never finished")
}

// catalogOf returns the text of a catalog that lists one version.
func catalogOf(version string, chunked bool) string {
	entry := fmt.Sprintf("version: %s, url: 'https://os.example/image', checksum: '%s'", version, testenv.Checksum([]byte(version)))
	if chunked {
		entry += fmt.Sprintf(", index: '%s'", testenv.Checksum(nil))
	}
	return "images: [{" + entry + "}]"
}
