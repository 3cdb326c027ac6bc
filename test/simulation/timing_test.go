package simulation

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// single is a simulation of one node, with no injected faults. A test advances the simulation step by step.
type single struct{ *sim }

func newSingle(soak time.Duration) single {
	s := single{newSim(0)}
	for _, name := range s.names[1:] {
		delete(s.Nodes, name)
	}
	delete(s.Upgrades, "second")
	spec := &s.Upgrades["first"].Spec
	spec.Reinstall, spec.RolloutOptions = false, v1alpha1.RolloutOptions{MaxUnavailable: new(intstr.FromInt(1)), Soak: &metav1.Duration{Duration: soak}}
	s.machines["n0"].app, s.machines["n0"].pods = app{}, nil
	return s
}

func (s single) node() progress { return s.Progress[rollout.ProgressName(s.Upgrades["first"], "n0")] }

// after advances the clock by d, runs the controller several times, and returns the node's phase. The simulated node does nothing meanwhile,
// except that it confirms its slot if the controller asks.
func (s single) after(d time.Duration) v1alpha1.NodePhase {
	s.Now = s.Now.Add(d)
	s.remember()
	for range 6 {
		s.reconcile("first")
		if p := s.node(); p != nil && p.Spec.Trial != nil && p.Spec.Trial.Confirm {
			s.live("n0")
		}
	}
	return s.node().CurrentPhase()
}

func TestStagingFailsOnlyWhenItStopsMoving(t *testing.T) {
	s := newSingle(0)
	s.after(0)
	for bytes := range int64(10) {
		p := s.node().DeepCopy()
		p.Status.Agent = &v1alpha1.AgentStatus{State: v1alpha1.AgentStaging, Attempt: 1, Bytes: 1 + bytes}
		s.store(p)
		if phase := s.after(20 * time.Minute); phase != v1alpha1.NodeStaging {
			t.Fatalf("a slow download is %s", phase)
		}
	}
	if s.after(v1alpha1.DefaultNodeTimeout) != v1alpha1.NodeFailed || !strings.Contains(s.node().Status.Message, "has made no progress") {
		t.Errorf("a stalled download is %+v", s.node().Status)
	}
}

func TestALapseRestartsTheSoak(t *testing.T) {
	s := newSingle(10 * time.Minute)
	for s.after(0) != v1alpha1.NodeVerifying {
		s.live("n0")
	}
	s.kubelet("n0", true)
	s.after(0)
	s.after(9 * time.Minute)
	s.kubelet("n0", false)
	s.after(time.Second)
	s.kubelet("n0", true)
	s.after(0)
	if early, late := s.after(9*time.Minute), s.after(time.Minute); early != v1alpha1.NodeVerifying || late != v1alpha1.NodeSucceeded {
		t.Errorf("9 minutes after the lapse it is %s, and after 10 it is %s", early, late)
	}
}

func TestADownloadThatBeginsAgainHasNotMoved(t *testing.T) {
	s := newSingle(0)
	s.after(0)
	for _, bytes := range []int64{500, 0} {
		p := s.node().DeepCopy()
		p.Status.Agent = &v1alpha1.AgentStatus{State: v1alpha1.AgentStaging, Attempt: 1, Bytes: bytes}
		s.store(p)
		s.after(20 * time.Minute)
	}
	if phase := s.after(10 * time.Minute); phase != v1alpha1.NodeFailed {
		t.Errorf("30 minutes after its last new byte it is %s", phase)
	}
}
