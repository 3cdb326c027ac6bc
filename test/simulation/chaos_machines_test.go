package simulation

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// machine is the true state of one simulated node, which may differ from what the API objects show.
type machine struct {
	app

	version, bootID string
	// previous is the version that the machine can go back to. nextPrevious is the value that `previous` will have after the next reboot.
	previous, nextPrevious string
	// jobs holds the names of the Jobs that were created for this machine. The function jobKey builds the keys.
	jobs map[string]string
	// rebootingTo is the version that the machine will run after the reboot that is in progress. It is "" if the machine is not rebooting.
	rebootingTo string
	pods        []rollout.Pod
	// bare is set if the machine has a pod that stays through a reboot, and whose budget allows no disruption.
	bare        bool
	adminCordon bool
	// quorum is set if the machine runs an API server or etcd.
	quorum bool
	// ownKubelet is set if the kubelet is part of the OS image, so that the kubelet's version is the image's version.
	ownKubelet bool
	// reimaged is set once someone has put the old image back by hand.
	reimaged bool
	// trial is set when the agent begins the reboot into a trial. It is cleared when the slot is confirmed or the machine leaves that slot.
	trial *machineTrial
	// evictions counts, by pod name, the evictions since the node was cordoned.
	evictions map[string]int
}

// machineTrial is the machine's record of an unconfirmed slot that is waiting for the controller's verdict.
type machineTrial struct {
	progress string
	// version and previous are the values that machine.version and machine.previous get if the machine falls back to its old slot.
	version, previous   string
	renewedAt, deadline time.Time
}

func (m *machine) onTrial() bool { return m.trial != nil && m.rebootingTo == "" }

// powerCycle reboots the machine into its confirmed slot, so a machine that is on trial falls back.
func (s *sim) powerCycle(m *machine) {
	if m.bootID = s.id(); m.trial != nil {
		m.version, m.previous, m.trial = m.trial.version, m.trial.previous, nil
	}
}

func (s *sim) evict(pod rollout.Pod) {
	for _, name := range s.names {
		m := s.machines[name]
		i := slices.IndexFunc(m.pods, func(p rollout.Pod) bool { return p.UID == pod.UID })
		// The injected fault simulates a PodDisruptionBudget that refuses the eviction.
		if i < 0 || s.fault(4) {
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
		m := s.machines[name]
		if node.Status.NodeInfo.BootID, m.seenVersion = m.bootID, m.version; m.ownKubelet {
			node.Status.NodeInfo.KubeletVersion = m.version
		}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	s.store(node)
}

// describe updates a node's OSNode, as its agent would.
func (s *sim) describe(name string) {
	m := s.machines[name]
	s.OSNodes[name] = &v1alpha1.OSNode{Status: v1alpha1.OSNodeStatus{
		Network: "lan",
		BootID:  m.bootID, Version: m.version, PeerAddress: map[bool]string{true: name}[m.rebootingTo == ""], Conditions: []metav1.Condition{{Type: v1alpha1.ConditionUpgradable, Status: metav1.ConditionTrue}},
		AgentVersion: "build", IdleSlot: &v1alpha1.IdleSlot{Version: m.previous, Previous: m.previous != ""},
	}}
	if status := &s.OSNodes[name].Status; m.onTrial() {
		status.IdleSlot, status.PeerAddress = nil, ""
		status.Conditions[0].Status, status.Conditions[0].Reason = metav1.ConditionFalse, v1alpha1.ReasonUnconfirmed
	}
}

// live simulates one step of a machine, its kubelet and its agent.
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
		s.powerCycle(m)
	case s.fault(25) && m.rebootingTo == "" && m.version == newVersion && m.trial == nil:
		m.bootID, m.version, m.previous, m.reimaged = s.id(), oldVersion, "", true
	case s.fault(60):
		m.revision++
	case s.fault(30):
		m.extra++
	case (!component.NodeReady(node) || node.Status.NodeInfo.BootID != m.bootID) && m.rebootingTo == "" && (!s.faulty || s.chance(4)):
		s.kubelet(name, true)
	}
	m.bare = s.fault(10)
	// Simulate an agent that is not running during this step.
	if s.fault(3) {
		return
	}
	if m.onTrial() {
		if p := s.Progress[m.trial.progress]; p != nil && p.Spec.Trial != nil && !p.Spec.Trial.RenewedAt.Time.Equal(m.trial.renewedAt) {
			m.trial.renewedAt, m.trial.deadline = p.Spec.Trial.RenewedAt.Time, s.Now.Add(p.Spec.Trial.Timeout.Duration)
		} else if s.Now.After(m.trial.deadline) {
			s.powerCycle(m)
		}
	}
	s.describe(name)
	for _, key := range slices.Sorted(maps.Keys(s.Progress)) {
		if p := s.Progress[key]; p.Spec.NodeName == name && s.act(m, p) {
			return
		}
	}
	if m.rebootingTo != "" {
		// A reboot that has begun must finish, even if there is no longer a progress object in which the agent can report it.
		s.comeBack(m)
	}
}

func (s *sim) comeBack(m *machine) {
	m.version, m.previous, m.rebootingTo, m.bootID = m.rebootingTo, m.nextPrevious, "", s.id()
}

// act simulates the agent's next action for a progress object, and writes the agent's report into the object's status. It returns false if
// the agent has nothing to do for that object.
func (s *sim) act(m *machine, p progress) bool {
	state := p.CurrentState()
	action, target := p.Request()
	switch {
	case state == v1alpha1.AgentRebooting && m.rebootingTo != "":
		s.comeBack(m)
		if state = v1alpha1.AgentBooted; m.onTrial() {
			state = v1alpha1.AgentTrial
		}
	case m.onTrial() && (m.trial.progress != p.Name || p.Finished()):
		return false
	case m.onTrial() && p.Spec.GoBack != nil && p.Spec.Step == v1alpha1.StepReboot:
		s.checkReboot(p)
		state, m.rebootingTo, m.nextPrevious, m.trial = v1alpha1.AgentRebooting, m.trial.version, m.trial.previous, nil
	case m.onTrial() && p.Spec.Trial != nil && p.Spec.Trial.Confirm:
		state, m.trial = v1alpha1.AgentBooted, nil
	case m.onTrial():
		return false
	case !p.Finished() && (state == v1alpha1.AgentTrial || (p.Spec.GoBack != nil && p.Status.Agent.State == v1alpha1.AgentTrial)):
		// The agent last reported a trial, but the machine is no longer on trial, so it has fallen back.
		if state = v1alpha1.AgentBooted; p.Spec.GoBack == nil && m.version == target {
			// After a reinstall, both slots hold the target version, so the version does not show the fallback. The agent sees that the old
			// slot is running, and reports a failure.
			state = v1alpha1.AgentFailed
		}
	case state == v1alpha1.AgentBooted && p.CurrentPhase().Active() && p.Status.Agent.BootID != m.bootID:
	case p.Spec.Step == "" || p.Finished() || m.rebootingTo != "" || p.DeletionTimestamp != nil:
		return false
	case s.fault(30) || (action == v1alpha1.ActionRollback && m.previous != target):
		state = v1alpha1.AgentFailed
	case state == "" || (state == v1alpha1.AgentStaged && p.Status.Agent.BootID != m.bootID):
		if state = v1alpha1.AgentStaged; action == v1alpha1.ActionUpgrade {
			m.previous = ""
		}
	case p.Spec.Step != v1alpha1.StepReboot || s.fault(2):
		return false
	default:
		s.checkReboot(p)
		switch state, m.rebootingTo, m.nextPrevious = v1alpha1.AgentRebooting, target, ""; {
		case action == v1alpha1.ActionReboot || s.fault(8):
			// The machine comes back with the same image, either because only a reboot was requested, or because the other image fails to
			// boot.
			m.rebootingTo, m.nextPrevious = m.version, m.previous
		default:
			if action == v1alpha1.ActionUpgrade {
				m.nextPrevious = m.version
			}
			if p.Spec.Trial != nil && p.Spec.GoBack == nil {
				m.trial = &machineTrial{progress: p.Name, version: m.version, previous: m.previous, deadline: s.Now.Add(p.Spec.Trial.Timeout.Duration)}
			}
		}
	}
	p = p.DeepCopy()
	p.Status.Agent = &v1alpha1.AgentStatus{State: state, Attempt: p.Spec.Attempt, BootID: m.bootID, RunningVersion: m.version}
	s.store(p)
	return true
}
