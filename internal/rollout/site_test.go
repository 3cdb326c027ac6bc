package rollout

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file simulates the machines of siteSim: their slots, kubelets and agents.

const (
	patchedVersion = "v1.34.4"
	// gracePeriod is how long Kubernetes takes to mark a node as NotReady after its kubelet stops reporting.
	gracePeriod   = 40 * time.Second
	boardDeadline = 15 * time.Minute
)

// flaw is what is wrong with the new image.
type flaw string

const (
	noFlaw         flaw = "none"
	doesNotBoot    flaw = "it does not boot"
	kubeletDies    flaw = "the kubelet dies"
	agentDies      flaw = "the agent dies"
	newPodsFail    flaw = "new pods do not start"
	daemonVanishes flaw = "a DaemonSet's pod disappears"
	podsCrash      flaw = "one workload's pods crash"
	podsHang       flaw = "one workload's pods never become ready"
)

var flaws = []flaw{doesNotBoot, kubeletDies, agentDies, newPodsFail, daemonVanishes, podsCrash, podsHang}

// board is the real state of one machine.
type board struct {
	name string
	// running, permanent, idle and armed are OS versions. The field running is the current version, or "" while the board is down. The field
	// permanent is the version that the board boots by default. The field idle is the version in the idle slot. The field armed, if set, is
	// the version that the board tries on its next boot only.
	running, permanent, idle, armed string
	bootID                          string
	// bootedAt is when the board came up or will come up. lastHeartbeat is when its kubelet last renewed its Lease.
	bootedAt, lastHeartbeat time.Time
	// renewedAt is the last renewal of the trial that the agent has seen. agentDeadline is when the agent will reboot the board, unless the
	// trial is renewed again or confirmed.
	renewedAt, agentDeadline time.Time
	// canGoBack is set while the idle slot holds the image that the board ran before.
	canGoBack bool
}

func (b *board) unconfirmed() bool { return b.running != "" && b.running != b.permanent }

// suffers reports whether the flaw f is now affecting a board: the image has that flaw, and the board has run the image for at least
// s.onset.
func (s *siteSim) suffers(b *board, f flaw) bool {
	return s.flaw == f && b.running == patchedVersion && s.Now.Sub(b.bootedAt) >= s.onset
}

func (s *siteSim) kubeletRuns(b *board) bool { return b.running != "" && !s.suffers(b, kubeletDies) }

// agentRuns reports whether a board's agent runs. The agent outlives a dead kubelet, because its container keeps running.
func (s *siteSim) agentRuns(b *board) bool { return b.running != "" && !s.suffers(b, agentDies) }

func (s *siteSim) reboot(b *board) {
	b.running, b.bootedAt = "", s.Now.Add(time.Duration(2+s.rand.IntN(5))*tick)
}

func (s *siteSim) runBoard(b *board) {
	switch {
	case b.running == "" && !s.Now.Before(b.bootedAt):
		s.powerOn(b)
	case b.unconfirmed() && s.agentRuns(b) && !b.agentDeadline.IsZero() && s.Now.After(b.agentDeadline):
		s.checkFallback(b)
		s.reboot(b)
	case b.unconfirmed() && !s.agentRuns(b) && s.Now.Sub(b.bootedAt) > s.onset+boardDeadline:
		s.reboot(b)
	}
	node := s.Nodes[b.name]
	// Even if the image kills the kubelet, the kubelet reports once after the boot, so that the Node shows the new boot ID.
	alive := s.kubeletRuns(b) || (b.running != "" && node.Status.NodeInfo.BootID != b.bootID)
	if alive {
		b.lastHeartbeat = s.Now
	}
	if ready := s.Now.Sub(b.lastHeartbeat) < gracePeriod; ready != Ready(node) || (alive && node.Status.NodeInfo.BootID != b.bootID) {
		node = node.DeepCopy()
		node.Status.NodeInfo.BootID, node.Status.Conditions = b.bootID, nil
		if ready {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Time{Time: s.Now}}}
		}
		s.store(node)
	}
	if s.agentRuns(b) {
		s.runAgent(b)
	}
}

func (s *siteSim) powerOn(b *board) {
	b.running = b.permanent
	if b.armed != "" && (b.armed != patchedVersion || s.flaw != doesNotBoot) {
		b.running = b.armed
	}
	b.armed, b.bootID, b.bootedAt, b.renewedAt, b.agentDeadline = "", s.id(), s.Now, time.Time{}, time.Time{}
	s.noteBoot(b)
	s.restartPods(b)
}

// runAgent simulates one step of a board's agent, which works on the unfinished progress object of its node.
func (s *siteSim) runAgent(b *board) {
	defer s.describeBoard(b)
	var p progress
	for _, candidate := range s.Progress {
		if candidate.Spec.NodeName == b.name && candidate.Spec.Step != "" && !candidate.Finished() {
			p = candidate
		}
	}
	if p == nil {
		return
	}
	trial, state := p.Spec.Trial, p.CurrentState()
	action, target := p.Request()
	if b.unconfirmed() && trial != nil && !trial.RenewedAt.Time.Equal(b.renewedAt) {
		b.renewedAt, b.agentDeadline = trial.RenewedAt.Time, s.Now.Add(trial.Timeout.Duration)
	}
	wasInReboot := p.Status.Agent != nil && slices.Contains([]v1alpha1.AgentState{v1alpha1.AgentRebooting, v1alpha1.AgentTrial}, p.Status.Agent.State)
	sentBackFromTrial := b.unconfirmed() && p.Spec.GoBack != nil && b.running != target
	switch {
	case sentBackFromTrial && p.Spec.Step != v1alpha1.StepReboot:
		return
	case sentBackFromTrial:
		state = v1alpha1.AgentRebooting
		defer s.reboot(b)
	case b.unconfirmed() && (trial == nil || trial.Confirm):
		b.permanent, b.idle, b.canGoBack = b.running, b.permanent, action == v1alpha1.ActionUpgrade
		state = v1alpha1.AgentBooted
	case b.unconfirmed():
		state = v1alpha1.AgentTrial
	case wasInReboot:
		state = v1alpha1.AgentBooted
	case state == "" && action == v1alpha1.ActionUpgrade:
		state, b.idle, b.canGoBack = v1alpha1.AgentStaged, target, false
	case state == "":
		state = v1alpha1.AgentStaged
	case p.Spec.Step == v1alpha1.StepReboot:
		s.require(b.idle == target, "%s is told to boot %s, and its idle slot has %s", b.name, target, b.idle)
		state, b.armed = v1alpha1.AgentRebooting, b.idle
		defer s.reboot(b)
	}
	if report := (v1alpha1.AgentStatus{State: state, Attempt: p.Spec.Attempt, BootID: b.bootID, RunningVersion: b.running}); p.Status.Agent == nil || *p.Status.Agent != report {
		changed := *p
		changed.Status.Agent = &report
		s.store(&changed)
	}
}

func (s *siteSim) describeBoard(b *board) {
	if b.running == "" {
		return
	}
	status := v1alpha1.OSNodeStatus{
		BootID: b.bootID, Version: b.running, AgentVersion: "build", IdleSlot: &v1alpha1.IdleSlot{Version: b.idle, Previous: b.canGoBack},
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionUpgradable, Status: metav1.ConditionTrue}},
	}
	if b.unconfirmed() {
		status.IdleSlot, status.Conditions[0].Status, status.Conditions[0].Reason = nil, metav1.ConditionFalse, v1alpha1.ReasonUnconfirmed
	}
	s.OSNodes[b.name] = &v1alpha1.OSNode{Status: status}
}

func (b *board) lease() string { return fmt.Sprint(b.lastHeartbeat.Unix()) }
