package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file simulates the machines of a site: their slots, kubelets and agents.

const (
	patchedVersion = "v1.34.4"
	// gracePeriod is how long Kubernetes takes to mark a node as NotReady after its kubelet stops reporting.
	gracePeriod   = 40 * time.Second
	boardDeadline = 15 * time.Minute
)

// flaw is what is wrong with an image.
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

// image is one build of an OS version.
type image struct {
	version string
	flaw    flaw
	// onset is how long the flaw takes to appear. It is counted from the container's start for podsCrash, and otherwise from the boot. The
	// flaws doesNotBoot and podsHang ignore it, and appear at once.
	onset time.Duration
	// victim is the workload that breaks if the flaw is podsCrash or podsHang.
	victim *service
	// panics is set if an image that does not boot leaves a record of that.
	panics   bool
	checksum string
}

// imageOf returns the usual build of a version, which has no flaw until a test gives it one.
func (s *site) imageOf(version string) *image {
	return s.build(version, testenv.Checksum([]byte(version)))
}

func (s *site) build(version, checksum string) *image {
	if s.images[checksum] == nil {
		s.images[checksum] = &image{version: version, flaw: noFlaw, checksum: checksum}
	}
	return s.images[checksum]
}

// board is the real state of one machine.
type board struct {
	name string
	// running is nil while the board is down. The board boots permanent by default, and armed, if that is set, on its next boot only.
	running, permanent, idle, armed *image
	bootID                          string
	// bootedAt is when the board came up or will come up. lastHeartbeat is when its kubelet last renewed its Lease.
	bootedAt, lastHeartbeat time.Time
	// renewedAt is the last renewal of the trial that the agent has seen. agentDeadline is when the agent will reboot the board, unless the
	// trial is renewed again or confirmed.
	renewedAt, agentDeadline time.Time
	// drillEnds is when the board's own deadline will end the drill that the agent has begun.
	drillEnds time.Time
	// canGoBack is set while the idle slot holds the image that the board ran before.
	canGoBack   bool
	needsReboot bool
	// passedDrill is set if the board's deadline caused the last reboot.
	passedDrill bool
	// fellBack is set if the last boot tried a new image in vain.
	fellBack bool
	// evidence is what the agent knows about the last boot of a new image.
	evidence v1alpha1.Evidence
	// lacksLabel keeps the DaemonSet off the board. cannotDownload makes the image's server answer this board with an error.
	lacksLabel, cannotDownload bool
	// pulled holds the container images that the board has.
	pulled map[string]bool
}

func (b *board) unconfirmed() bool { return b.running != nil && b.running != b.permanent }

// version returns "" while the board is down.
func (b *board) version() string { return cmp.Or(b.running, &image{}).version }

// addBoard adds a board that has been running for an hour.
func (s *site) addBoard(name, version string) *board {
	b := &board{name: name, running: s.imageOf(version), permanent: s.imageOf(version), bootID: s.id(), bootedAt: s.Now.Add(-time.Hour), lastHeartbeat: s.Now}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{component.ManagedNodeLabel: "true"}}}
	b.pulled, node.CreationTimestamp = map[string]bool{}, metav1.NewTime(s.Now)
	node.Status.NodeInfo = corev1.NodeSystemInfo{BootID: b.bootID, KubeletVersion: version}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	s.boards = append(s.boards, b)
	s.store(node)
	s.describeBoard(b)
	return b
}

// replace deletes a board's Node, and puts another machine in the board's place.
func (s *site) replace(old *board, name, version string) {
	place := slices.Index(s.boards, old)
	s.pods = slices.DeleteFunc(s.pods, func(pod *simPod) bool { return pod.board == old })
	delete(s.Nodes, old.name)
	delete(s.OSNodes, old.name)
	b := s.addBoard(name, version)
	s.boards[place], s.boards = b, s.boards[:len(s.boards)-1]
	for _, of := range s.services {
		if of.home == old {
			of.home = b
		}
	}
}

// cutPower turns a board off for a time. If it was booting a new image, the bootloader does not try that image again.
func (s *site) cutPower(b *board, d time.Duration) {
	if b.running != nil {
		b.lastHeartbeat = s.Now
	}
	if backAt := s.Now.Add(d + 3*s.tick); b.running != nil || backAt.After(b.bootedAt) {
		b.bootedAt = backAt
	}
	b.running, b.armed = nil, nil
}

// suffers reports whether the flaw f is now affecting a board.
func (s *site) suffers(b *board, f flaw) bool {
	return b.running != nil && b.running.flaw == f && s.Now.Sub(b.bootedAt) >= b.running.onset
}

func (s *site) kubeletRuns(b *board) bool { return b.running != nil && !s.suffers(b, kubeletDies) }

// agentRuns reports whether a board's agent runs. The agent outlives a dead kubelet, because its container keeps running.
func (s *site) agentRuns(b *board) bool { return b.running != nil && !s.suffers(b, agentDies) }

func (s *site) reboot(b *board) {
	b.running, b.bootedAt = nil, s.Now.Add(time.Duration(2+s.rand.IntN(5))*s.tick)
}

func (s *site) runBoard(b *board) {
	hasPassed := func(deadline time.Time) bool { return !deadline.IsZero() && s.Now.After(deadline) }
	switch {
	case b.running == nil && !s.Now.Before(b.bootedAt):
		s.powerOn(b)
	case !b.unconfirmed():
	case hasPassed(b.drillEnds):
		b.passedDrill = true
		s.reboot(b)
	case s.agentRuns(b) && hasPassed(b.agentDeadline):
		for _, check := range s.onFallback {
			check(b)
		}
		s.reboot(b)
	case !s.agentRuns(b) && hasPassed(b.bootedAt.Add(b.running.onset+boardDeadline)):
		s.reboot(b)
	}
	s.runKubelet(b)
	if s.agentRuns(b) {
		s.runAgent(b)
	}
}

func (s *site) runKubelet(b *board) {
	node := s.Nodes[b.name]
	// Even if the image kills the kubelet, the kubelet reports once after the boot, so that the Node shows the new boot ID.
	reportsBoot := b.running != nil && node.Status.NodeInfo.BootID != b.bootID
	if s.kubeletRuns(b) || reportsBoot {
		b.lastHeartbeat = s.Now
	}
	ready := s.Now.Sub(b.lastHeartbeat) < gracePeriod
	if ready == component.NodeReady(node) && !reportsBoot {
		return
	}
	node = node.DeepCopy()
	if node.Status.Conditions = nil; reportsBoot {
		node.Status.NodeInfo.BootID, node.Status.NodeInfo.KubeletVersion = b.bootID, b.version()
	}
	if ready {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Time{Time: s.Now}}}
	}
	s.store(node)
}

func (s *site) powerOn(b *board) {
	tried := b.armed
	b.running = b.permanent
	if tried != nil && tried.flaw != doesNotBoot {
		b.running = tried
	} else if tried != nil && tried.panics {
		b.evidence = v1alpha1.EvidenceFault
	}
	b.fellBack = tried != nil && b.running != tried
	b.armed, b.bootID, b.bootedAt, b.needsReboot = nil, s.id(), s.Now, false
	b.renewedAt, b.agentDeadline, b.drillEnds = time.Time{}, time.Time{}, time.Time{}
	for _, note := range s.onBoot {
		note(b, b.permanent, tried)
	}
	s.restartPods(b)
}

// runAgent simulates one step of a board's agent, which works on the unfinished progress object of its node.
func (s *site) runAgent(b *board) {
	defer s.describeBoard(b)
	var p progress
	for _, candidate := range s.Progress {
		if candidate.Spec.NodeName == b.name && candidate.Spec.Step != "" && !candidate.Finished() {
			p = candidate
		}
	}
	if b.unconfirmed() && p == nil && b.agentDeadline.IsZero() {
		b.agentDeadline = s.Now.Add(boardDeadline)
	}
	if p == nil || !b.drillEnds.IsZero() {
		return
	}
	if trial := p.Spec.Trial; b.unconfirmed() && trial != nil && !trial.RenewedAt.Time.Equal(b.renewedAt) {
		b.renewedAt, b.agentDeadline = trial.RenewedAt.Time, s.Now.Add(trial.Timeout.Duration)
	}
	report := v1alpha1.AgentStatus{Attempt: p.Spec.Attempt, BootID: b.bootID, RunningVersion: b.version()}
	report.State = s.act(b, p)
	report.DrillPassed = report.State == v1alpha1.AgentBooted && p.Spec.GoBack.IsDrill() && b.passedDrill
	if report.State == v1alpha1.AgentBooted {
		report.Evidence = b.evidence
	}
	if report.State != "" && (p.Status.Agent == nil || *p.Status.Agent != report) {
		changed := *p
		changed.Status.Agent = &report
		s.store(&changed)
	}
}

// act takes the agent's next step, and returns the state that it reports, or "" if it reports nothing.
func (s *site) act(b *board, p progress) v1alpha1.AgentState {
	trial, state := p.Spec.Trial, p.CurrentState()
	action, target := p.Request()
	wasInReboot := p.Status.Agent != nil && slices.Contains([]v1alpha1.AgentState{v1alpha1.AgentRebooting, v1alpha1.AgentTrial}, p.Status.Agent.State)
	sentBackFromTrial := b.unconfirmed() && p.Spec.GoBack != nil && b.running.version == p.Spec.Image.Version
	switch {
	case sentBackFromTrial && p.Spec.Step != v1alpha1.StepReboot:
		return ""
	case sentBackFromTrial && p.Spec.GoBack.IsDrill():
		b.drillEnds, b.agentDeadline = s.Now.Add(boardDeadline), time.Time{}
		return v1alpha1.AgentRebooting
	case sentBackFromTrial:
		b.evidence = v1alpha1.EvidenceConnected
		s.reboot(b)
		return v1alpha1.AgentRebooting
	case b.unconfirmed() && (trial == nil || trial.Confirm):
		b.permanent, b.idle, b.canGoBack = b.running, b.permanent, action == v1alpha1.ActionUpgrade
		return v1alpha1.AgentBooted
	case b.unconfirmed():
		return v1alpha1.AgentTrial
	case state == v1alpha1.AgentFailed, wasInReboot && state != "" && b.fellBack && b.version() == target:
		return v1alpha1.AgentFailed
	case wasInReboot && (state != "" || p.Spec.GoBack != nil):
		return v1alpha1.AgentBooted
	case (state == "" || state == v1alpha1.AgentStaging) && action == v1alpha1.ActionUpgrade:
		if image := s.build(target, p.Spec.Image.Checksum); b.cannotDownload {
			return v1alpha1.AgentFailed
		} else if b.idle != image && s.outages[link] > 0 {
			return v1alpha1.AgentStaging
		} else if b.idle != image {
			b.idle = image
			s.downloads++
		}
		b.canGoBack = false
	case state == "" || p.Spec.Step != v1alpha1.StepReboot:
	case b.idle == nil && action != v1alpha1.ActionReboot:
		return v1alpha1.AgentFailed // another machine has taken the place of the one that was staged
	case action == v1alpha1.ActionReboot:
		s.reboot(b)
		return v1alpha1.AgentRebooting
	default:
		s.require(b.idle.version == target, "%s is told to boot %s, and its idle slot has %s", b.name, target, b.idle.version)
		b.armed, b.evidence = b.idle, ""
		s.reboot(b)
		return v1alpha1.AgentRebooting
	}
	return v1alpha1.AgentStaged
}

func (s *site) describeBoard(b *board) {
	if b.running == nil {
		return
	}
	status := v1alpha1.OSNodeStatus{
		BootID: b.bootID, Version: b.version(), AgentVersion: "build", RebootRequired: b.needsReboot, Checksum: b.running.checksum,
		IdleSlot:   &v1alpha1.IdleSlot{Version: cmp.Or(b.idle, &image{}).version, Previous: b.canGoBack},
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionUpgradable, Status: metav1.ConditionTrue}},
	}
	if b.unconfirmed() {
		status.IdleSlot, status.Conditions[0].Status, status.Conditions[0].Reason = nil, metav1.ConditionFalse, v1alpha1.ReasonUnconfirmed
	}
	s.OSNodes[b.name] = &v1alpha1.OSNode{Status: status}
}

// lease returns "" if a test has deleted the Lease, and for a node that has been replaced, which a stale cache may still show.
func (s *site) lease(node string) string {
	if b := s.board(node); b != nil && !b.lastHeartbeat.IsZero() {
		return fmt.Sprint(b.lastHeartbeat.Unix())
	}
	return ""
}
