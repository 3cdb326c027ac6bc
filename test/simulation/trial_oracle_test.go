package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// oracle holds the facts by which the test judges the controller's writes: what the image has really done to boards and pods, and when. The
// facts come from the real state of the simulation, never from the controller's own list of pods to watch.
type oracle struct {
	// first is the first board to boot the new image, and firstBootedAt is the time of that boot.
	first         *board
	firstBootedAt time.Time
	// doomed is set if the image's flaw appeared on the first upgraded board within one soak period of that board's boot. The controller must
	// then catch the flaw in that board's trial.
	doomed bool
	// shownSince is when the flaw became visible through the Kubernetes API. It is reset to zero whenever the flaw is not visible.
	shownSince time.Time
	// committedAt holds, by board, when the controller last cordoned the board or decided to evict its pinned pods, which are the pods that
	// can run nowhere else.
	committedAt map[*board]time.Time
	// deadlinePassed is set once a workload or the controller has been unavailable for so long that even a good image may be rejected.
	deadlinePassed bool
}

func (s *trialRun) noteBoot(b *board, _, _ *image) {
	if b.running == s.image && s.first == nil {
		s.first, s.firstBootedAt = b, s.Now
	} else if b.running == s.image {
		s.require(!s.doomed, "the image failed in the trial of %s, and has reached %s", s.first.name, b.name)
	}
	onTrial := slices.DeleteFunc(slices.Clone(s.boards), func(b *board) bool { return !b.unconfirmed() })
	s.seen["two on trial at once"] = s.seen["two on trial at once"] || len(onTrial) > 1
}

// breaksPod reports whether the new image keeps a pod from serving.
//
// With the flaw podsCrash, a pod runs for s.onset, crashes, and starts again. The pod always counts as broken while it is down. While it is
// running between two crashes, it counts as broken only if the crashes are frequent: s.onset must be at most the soak time, and at most 90
// seconds.
func (s *trialRun) breaksPod(pod *simPod) bool {
	if pod.board == nil || pod.board.running != s.image || pod.terminating {
		return false
	}
	hangs := s.flaw == podsHang && pod.of == s.victim && s.Now.Sub(pod.started) > s.gateTimeout+2*tick
	return hangs || pod.cannotStart || (pod.crashedByImage && (pod.crashing || s.onset <= min(s.soak, 90*time.Second)))
}

// shows reports whether the flaw on a board is visible through the Kubernetes API.
func (s *trialRun) shows(b *board) bool {
	kubeletIsMissed := s.suffers(b, kubeletDies) && s.Now.Sub(b.lastHeartbeat) >= gracePeriod
	return kubeletIsMissed || s.suffers(b, agentDies) || s.suffers(b, daemonVanishes) ||
		slices.ContainsFunc(s.pods, func(pod *simPod) bool { return pod.board == b && s.breaksPod(pod) })
}

func (s *trialRun) observeFlaw() {
	if b := s.first; b != nil && b.bootedAt.Equal(s.firstBootedAt) && s.Now.Sub(s.firstBootedAt) <= s.soak {
		hangs := s.flaw == podsHang && slices.ContainsFunc(s.pods, func(pod *simPod) bool { return pod.board == b && pod.of == s.victim })
		s.doomed = s.doomed || hangs || s.shows(b) || s.suffers(b, kubeletDies) || s.suffers(b, newPodsFail)
	}
	// On a board that is still on trial, a pod that is missing or not ready may just be slow to start. So on such a board, the flaw
	// daemonVanishes never counts as visible, and the flaw podsCrash counts as visible only while a pod is actually crashing.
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

// checkFallback is called when an agent reboots its board because the trial has expired. With a good image, that is allowed only if
// deadlinePassed is set.
func (s *trialRun) checkFallback(b *board) {
	s.seen["the agent's deadline"] = true
	s.require(s.flaw != noFlaw || s.deadlinePassed, "%s falls back from a good image, and no deadline has passed", b.name)
}

func (s *trialRun) checkSiteWrite(name string, w rollout.Write) {
	if name != "u" {
		return
	}
	switch changed := w.New.(type) {
	case *corev1.Node:
		if changed.Spec.Unschedulable {
			s.commit(s.board(changed.Name))
		}
	case upgrade:
		if changed.Status.Phase == v1alpha1.UpgradeSucceeded && w.Status && !changed.Spec.Drill {
			s.seen["succeeded"] = true
			for _, b := range s.boards {
				skipped := slices.Contains(changed.Spec.SkipNodes, b.name)
				s.require(!s.shows(b), "the rollout succeeds while the image has broken %s", b.name)
				s.require(skipped || (b.running == s.image && b.permanent == s.image), "the rollout succeeds while %s runs %s and would boot %s", b.name, b.version(), b.permanent.version)
			}
		}
	case progress:
		if w.Old != nil {
			s.checkSiteProgress(w.Old.(progress), changed)
		}
	}
}

func (s *trialRun) commit(b *board) {
	if s.committedAt == nil {
		s.committedAt = map[*board]time.Time{}
	}
	s.committedAt[b] = s.Now
}

func (s *trialRun) checkSiteProgress(old, p progress) {
	b := s.board(p.Spec.NodeName)
	switch {
	case p.Spec.GoBack.IsDrill() && old.Spec.GoBack == nil:
		s.require(!s.doomed, "%s passes the trial of its drill, though the image failed in it", b.name)
	case p.Spec.GoBack != nil && old.Spec.GoBack == nil:
		undone := s.Upgrades["back"] != nil
		s.require(s.flaw != noFlaw || s.deadlinePassed || undone, "%s is sent back from a good image, and no deadline has passed: %s", b.name, p.Spec.GoBack.Cause)
		s.see("a good image missed a deadline", s.flaw == noFlaw && !undone)
		s.see("rolled back from a trial", undone && b.unconfirmed())
		s.see("sent back after it had passed", old.CurrentPhase() == v1alpha1.NodeSucceeded)
		s.see("caught in the first trial", s.doomed)
	case p.Spec.Trial != nil && p.Spec.Trial.Confirm && !old.Spec.Trial.Confirm:
		s.checkConfirmation(b, p)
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

// checkConfirmation checks a verdict against the objects as they really are, and not as the controller's cache had them.
func (s *trialRun) checkConfirmation(b *board, p progress) {
	u, back := s.Upgrades["u"], s.Upgrades["back"]
	s.require(!u.Spec.Drill, "the drill confirms the slot of %s", b.name)
	s.require(back == nil || back.Status.Phase != v1alpha1.UpgradeQueued && back.Status.Phase != "", "%s is confirmed while a rollback undoes its upgrade", b.name)
	s.require(component.NodeReady(s.Nodes[b.name]), "%s is confirmed while it is NotReady", b.name)
	for _, other := range s.Progress {
		s.require(other.Spec.GoBack == nil || u.Spec.Gate.OnFailure == v1alpha1.GateHalt || slices.Contains(u.Spec.SkipNodes, other.Spec.NodeName),
			"%s is confirmed after %s was sent back", p.Spec.NodeName, other.Spec.NodeName)
	}
}

func (s *trialRun) checkForwardReboot(b *board) {
	s.require(!s.doomed, "%s is told to reboot, though the image failed in the first trial", b.name)
	// Once this board's pinned pods (those that can run nowhere else) are evicted, workloads that depend on those pods may fail, even with a
	// good image. Until this board is back in service, the controller cannot tell such a failure from one that the image has caused. So the
	// controller may still reboot this board if a flaw in the workloads became visible only after the decision to evict (committedAt).
	hasPinnedPods := slices.ContainsFunc(s.services, func(of *service) bool { return of.home == b })
	undecidable := hasPinnedPods && s.flaw != kubeletDies && s.flaw != agentDies && s.shownSince.After(s.committedAt[b])
	s.require(s.shownSince.IsZero() || undecidable, "%s is told to reboot, though the flaw has shown for %s", b.name, s.Now.Sub(s.shownSince))
}

func (s *trialRun) isAtRest() bool {
	for _, u := range s.Upgrades {
		waitsForPerson := u.Status.Phase == v1alpha1.UpgradeFailed && u.Status.Active == 0
		// A rollback never finishes if the bad image has left a node NotReady, so stop waiting for the rollback after two hours.
		stuck := u.Name == "back" && s.flaw != noFlaw && s.Now.Sub(u.CreationTimestamp.Time) > 2*time.Hour
		if !u.Status.Phase.Final() && !waitsForPerson && !stuck {
			return false
		}
	}
	return !slices.ContainsFunc(s.boards, func(b *board) bool { return b.running == nil || b.unconfirmed() })
}

// checkRest checks the end state of a run. Each board must run the version that the phase of its progress object implies. A good image must
// not have halted the rollout, unless deadlinePassed is set.
func (s *trialRun) checkRest() {
	u, back := s.Upgrades["u"], s.Upgrades["back"]
	s.see("halted because "+string(s.flaw), u.Status.Phase == v1alpha1.UpgradeFailed)
	s.require(s.flaw != noFlaw || s.deadlinePassed || u.Status.Phase.Final(), "a good image halts the rollout, and no deadline has passed")
	for _, b := range s.boards {
		p := s.Progress[rollout.ProgressName(u, b.name)]
		switch {
		case back != nil && back.Status.Phase == v1alpha1.UpgradeSucceeded:
			s.require(b.version() == oldVersion, "the rollback has succeeded, and %s runs %s", b.name, b.version())
		case back != nil || p == nil:
		case p.CurrentPhase() == v1alpha1.NodeSucceeded && u.Spec.Drill:
			s.see("drilled", true)
			s.require(b.version() == oldVersion && b.passedDrill, "%s has passed its drill, and runs %s", b.name, b.version())
		case p.CurrentPhase() == v1alpha1.NodeSucceeded:
			s.require(b.running == s.image, "%s has succeeded, and runs %s", b.name, b.version())
		case p.CurrentPhase() != v1alpha1.NodeFailed:
			s.require(b.version() == oldVersion, "%s is %s, and runs %s", b.name, p.CurrentPhase(), b.version())
			s.require(!s.Nodes[b.name].Spec.Unschedulable, "%s is %s, and is still cordoned", b.name, p.CurrentPhase())
		}
	}
}
