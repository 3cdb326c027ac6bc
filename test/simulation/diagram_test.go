package simulation

import (
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// move is a change of a node's phase.
type move struct{ from, to v1alpha1.NodePhase }

// checkPhaseDiagram compares the diagram of a node's phases in docs/rollouts.md with the moves that the simulation has seen. Each arrow must
// match some move. Each move must match an arrow, unless the move skips at least one phase, as happens when an agent is quicker than the
// controller.
func checkPhaseDiagram(t *testing.T, seen *sync.Map) {
	page, err := os.ReadFile("../../docs/rollouts.md")
	if err != nil {
		t.Error(err)
	}
	if t.Failed() {
		// After a failure, the simulation may have stopped early, so the moves that it has seen are incomplete.
		return
	}
	const underway = "Underway"
	forward := []v1alpha1.NodePhase{
		v1alpha1.NodePending, v1alpha1.NodeStaging, v1alpha1.NodeStaged, v1alpha1.NodeDraining, v1alpha1.NodeRebooting, v1alpha1.NodeVerifying, v1alpha1.NodeSucceeded,
	}
	taken := map[move]bool{}
	for _, arrow := range regexp.MustCompile(`(\w+) --> (\w+):`).FindAllSubmatch(page, -1) {
		taken[move{v1alpha1.NodePhase(arrow[1]), v1alpha1.NodePhase(arrow[2])}] = false
	}
	for key := range seen.Range {
		m := key.(move)
		from, to := slices.Index(forward, m.from), slices.Index(forward, m.to)
		_, drawn := taken[m]
		_, drawnFromBox := taken[move{underway, m.to}]
		switch {
		case drawn:
			taken[m] = true
		case drawnFromBox && from >= 0 && m.from != v1alpha1.NodeSucceeded:
			taken[move{underway, m.to}] = true
		case from < 0 || to <= from+1:
			t.Errorf("the diagram has no arrow from %s to %s", m.from, m.to)
		}
	}
	for m, ok := range taken {
		if !ok {
			t.Errorf("no node went from %s to %s, as the diagram says", m.from, m.to)
		}
	}
}

// stateMove is a change of a node's state.
type stateMove struct{ from, to string }

// traceStates records one move in s.stateMoves for each node of the named upgrade. The move starts at the state that traceStates last saw
// for the node, and ends at the node's current state. traceStates does nothing unless s.states is set and the upgrade is underway.
func (s *cluster) traceStates(name string) {
	u := s.Upgrades[name]
	if s.states == nil || u == nil || !u.Status.Underway() {
		return
	}
	for node, now := range s.States(u) {
		key := rollout.ProgressName(u, node)
		s.stateMoves[stateMove{s.states[key], now}] = true
		s.states[key] = now
	}
}

// checkStateDiagram checks that the simulation has taken each arrow of the diagram of a node's states in docs/architecture.md.
func checkStateDiagram(t *testing.T, seen *sync.Map) {
	if t.Failed() {
		// After a failure, the simulation may have stopped early, so the moves that it has seen are incomplete.
		return
	}
	for _, arrow := range testenv.Arrows(t, "A node's states") {
		if _, taken := seen.Load(stateMove{arrow[0], arrow[1]}); !taken {
			t.Errorf("no node went from state %s to %s, as the diagram says", arrow[0], arrow[1])
		}
	}
}
