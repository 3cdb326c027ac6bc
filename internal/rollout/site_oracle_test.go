package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// oracle judges the controller's writes by the real state of the simulation: which image is bad, and what it has
// really done to boards and pods. It never reads which pods the controller has chosen to watch.
type oracle struct {
	// first is the first board to boot the new image, and firstBootedAt is the time of that boot.
	first         *board
	firstBootedAt time.Time
	// doomed is set if the flaw appeared on the first board before that board's soak could have ended.
	doomed bool
	// shownSince is the time since which Kubernetes has shown the flaw without a break, or zero.
	shownSince time.Time
	// committedAt holds, by board, when the controller decided to stop the pods that can run nowhere else.
	committedAt map[*board]time.Time
	// deadlinePassed is set once a workload or the controller has really been unavailable for too long.
	deadlinePassed bool
}

func (s *siteSim) noteBoot(b *board) {
	if b.running == patchedVersion && s.first == nil {
		s.first, s.firstBootedAt = b, s.Now
	} else if b.running == patchedVersion {
		s.require(!s.doomed, "the image failed in the trial of %s, and has reached %s", s.first.name, b.name)
	}
	onTrial := slices.DeleteFunc(slices.Clone(s.boards), func(b *board) bool { return !b.unconfirmed() })
	s.seen["two on trial at once"] = s.seen["two on trial at once"] || len(onTrial) > 1
}

// breaksPod reports whether the image keeps a pod from serving. A pod that crashes within each soak,
// and at least every 90 seconds, counts as broken between its crashes too.
func (s *siteSim) breaksPod(pod *simPod) bool {
	if pod.board == nil || pod.board.running != patchedVersion || pod.terminating {
		return false
	}
	hangs := s.flaw == podsHang && pod.of == s.victim && s.Now.Sub(pod.started) > s.gateTimeout+2*tick
	return hangs || pod.stillborn || (pod.crashedByImage && (pod.crashing || s.onset <= min(s.soak, 90*time.Second)))
}

// shows reports whether someone who looked at Kubernetes could see the flaw on a board.
func (s *siteSim) shows(b *board) bool {
	kubeletIsMissed := s.suffers(b, kubeletDies) && s.Now.Sub(b.lastHeartbeat) >= gracePeriod
	return kubeletIsMissed || s.suffers(b, agentDies) || s.suffers(b, daemonVanishes) ||
		slices.ContainsFunc(s.pods, func(pod *simPod) bool { return pod.board == b && s.breaksPod(pod) })
}

func (s *siteSim) observeFlaw() {
	if b := s.first; b != nil && b.bootedAt.Equal(s.firstBootedAt) && s.Now.Sub(s.firstBootedAt) <= s.soak {
		hangs := s.flaw == podsHang && slices.ContainsFunc(s.pods, func(pod *simPod) bool { return pod.board == b && pod.of == s.victim })
		s.doomed = s.doomed || hangs || s.shows(b) || s.suffers(b, kubeletDies) || s.suffers(b, newPodsFail)
	}
	// On a board that is still on trial, only an explicit failure can be distinguished from a slow start.
	shown := slices.ContainsFunc(s.boards, func(b *board) bool {
		return s.shows(b) && (!b.unconfirmed() || (s.flaw != daemonVanishes && s.flaw != podsCrash) ||
			slices.ContainsFunc(s.pods, func(pod *simPod) bool { return pod.board == b && pod.crashing && s.breaksPod(pod) }))
	})
	if !shown {
		s.shownSince = time.Time{}
	} else if s.shownSince.IsZero() {
		s.shownSince = s.Now
	}
	s.deadlinePassed = s.deadlinePassed || s.Now.Sub(s.controllerSeenAt) >= (s.gateTimeout+s.soak)*3/4-tick ||
		slices.ContainsFunc(s.services, func(of *service) bool { return s.Now.Sub(of.shortSince) >= s.gateTimeout })
}

// checkFallback checks the case in which an agent reboots its board without a request from the controller.
func (s *siteSim) checkFallback(b *board) {
	s.seen["the agent's deadline"] = true
	s.require(s.flaw != noFlaw || s.deadlinePassed, "%s falls back from a good image, and no deadline has passed", b.name)
}

func (s *siteSim) checkSiteWrite(name string, w Write) {
	if name != "u" {
		return
	}
	switch changed := w.New.(type) {
	case *corev1.Node:
		if changed.Spec.Unschedulable {
			s.commit(s.board(changed.Name))
		}
	case upgrade:
		if changed.Status.Phase == v1alpha1.UpgradeSucceeded && w.Status {
			s.seen["succeeded"] = true
			for _, b := range s.boards {
				skipped := slices.Contains(changed.Spec.SkipNodes, b.name)
				s.require(!s.shows(b), "the rollout succeeds while the image has broken %s", b.name)
				s.require(skipped || (b.running == patchedVersion && b.permanent == patchedVersion), "the rollout succeeds while %s runs %s and would boot %s", b.name, b.running, b.permanent)
			}
		}
	case progress:
		if w.Old != nil {
			s.checkSiteProgress(w.Old.(progress), changed)
		}
	}
}

func (s *siteSim) commit(b *board) {
	if s.committedAt == nil {
		s.committedAt = map[*board]time.Time{}
	}
	s.committedAt[b] = s.Now
}

func (s *siteSim) checkSiteProgress(old, p progress) {
	b := s.board(p.Spec.NodeName)
	switch {
	case p.Spec.GoBack != nil && old.Spec.GoBack == nil:
		undone := s.Upgrades["back"] != nil
		s.require(s.flaw != noFlaw || s.deadlinePassed || undone, "%s is sent back from a good image, and no deadline has passed: %s", b.name, p.Spec.GoBack.Cause)
		s.see("a good image missed a deadline", s.flaw == noFlaw && !undone)
		s.see("rolled back from a trial", undone && b.unconfirmed())
		s.see("sent back after it had passed", old.CurrentPhase() == v1alpha1.NodeSucceeded)
		s.see("caught in the first trial", s.doomed)
	case p.Spec.Trial != nil && p.Spec.Trial.Confirm && !old.Spec.Trial.Confirm:
		keptOnRequest := s.Upgrades["u"].Spec.Gate.OnFailure == v1alpha1.GateHalt && slices.Contains([]flaw{podsCrash, podsHang, daemonVanishes}, s.flaw)
		s.require(!s.doomed || (keptOnRequest && p.Spec.Trial.Failure != ""), "%s is confirmed, though the image failed in its trial", b.name)
		s.see("confirmed with failing workloads", s.doomed)
	case p.Spec.Step == v1alpha1.StepReboot && old.Spec.Step != v1alpha1.StepReboot && p.Spec.GoBack == nil:
		s.checkForwardReboot(b)
	case p.Status.Gate != nil && p.Status.Gate.EvictPinned && old.Status.Gate != nil && !old.Status.Gate.EvictPinned:
		s.commit(b)
	}
	s.see("halted by the watch", p.Status.Phase == v1alpha1.NodeFailed && p.Status.Reason == v1alpha1.ReasonDegraded)
}

func (s *siteSim) see(outcome string, happened bool) { s.seen[outcome] = s.seen[outcome] || happened }

func (s *siteSim) checkForwardReboot(b *board) {
	s.require(!s.doomed, "%s is told to reboot, though the image failed in the first trial", b.name)
	// Once a board's pinned pods are down, a workload may fail only because it depends on them. The board then has to come back first.
	hasPinnedPods := slices.ContainsFunc(s.services, func(of *service) bool { return of.home == b })
	undecidable := hasPinnedPods && s.flaw != kubeletDies && s.flaw != agentDies && s.shownSince.After(s.committedAt[b])
	s.require(s.shownSince.IsZero() || undecidable, "%s is told to reboot, though the flaw has shown for %s", b.name, s.Now.Sub(s.shownSince))
}

func (s *siteSim) isAtRest() bool {
	for _, u := range s.Upgrades {
		waitsForPerson := u.Status.Phase == v1alpha1.UpgradeFailed && u.Status.Active == 0
		// A rollback cannot work on a node that the image has left NotReady.
		stuck := u.Name == "back" && s.flaw != noFlaw && s.Now.Sub(u.CreationTimestamp.Time) > 2*time.Hour
		if !u.Status.Phase.Final() && !waitsForPerson && !stuck {
			return false
		}
	}
	return !slices.ContainsFunc(s.boards, func(b *board) bool { return b.running == "" || b.unconfirmed() })
}

// checkRest checks that every board ends on the image that its status names, and that a good image is not held up.
func (s *siteSim) checkRest() {
	u, back := s.Upgrades["u"], s.Upgrades["back"]
	s.see("halted because "+string(s.flaw), u.Status.Phase == v1alpha1.UpgradeFailed)
	s.require(s.flaw != noFlaw || s.deadlinePassed || u.Status.Phase.Final(), "a good image halts the rollout, and no deadline has passed")
	for _, b := range s.boards {
		p := s.Progress[ProgressName(u, b.name)]
		switch {
		case back != nil && back.Status.Phase == v1alpha1.UpgradeSucceeded:
			s.require(b.running == oldVersion, "the rollback has succeeded, and %s runs %s", b.name, b.running)
		case back != nil || p == nil:
		case p.CurrentPhase() == v1alpha1.NodeSucceeded:
			s.require(b.running == patchedVersion, "%s has succeeded, and runs %s", b.name, b.running)
		case p.CurrentPhase() != v1alpha1.NodeFailed:
			s.require(b.running == oldVersion, "%s is %s, and runs %s", b.name, p.CurrentPhase(), b.running)
			s.require(!s.Nodes[b.name].Spec.Unschedulable, "%s is %s, and is still cordoned", b.name, p.CurrentPhase())
		}
	}
}
