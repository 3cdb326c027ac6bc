package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// lifeOracle judges a life by what really happened to its boards, and by which images are really bad.
type lifeOracle struct {
	// onCordon is called when the controller cordons a node.
	onCordon func()
	boots    map[booting]int
	// cordonedAt is when each board was last cordoned on its way to a new image.
	cordonedAt map[*board]time.Time
	// shownOn holds, for each bad image, the board in whose first trial its fault has shown.
	shownOn map[*image]*board
	// excused holds the good images that have met one of the two exceptions.
	excused map[*image]bool
	counts  map[string]int
	// history holds the latest notable things, for a person who looks into a violation.
	history []string

	stateOracle
}

type booting struct {
	*board
	*image
}

func (s *life) watch() {
	s.boots, s.cordonedAt, s.shownOn = map[booting]int{}, map[*board]time.Time{}, map[*image]*board{}
	s.excused, s.counts, s.onCordon = map[*image]bool{}, map[string]int{}, func() {}
	s.onBoot, s.onWrite = append(s.onBoot, s.checkBoot), append(s.onWrite, s.checkWrite, s.checkObedience)
	s.everyTick = append(s.everyTick, s.observeFlaws)
}

func (s *life) note(format string, args ...any) {
	s.history = append(s.history[max(len(s.history)-40, 0):], s.Now.Format(time.Stamp)+" "+fmt.Sprintf(format, args...))
}

func (s *life) describeViolation() string {
	if s.violation == "" {
		return ""
	}
	for _, t := range s.troubles[max(len(s.troubles)-5, 0):] {
		s.violation += fmt.Sprintf("\n  from %s to %s: %s (%s)", t.began.Format(time.Stamp), t.ended.Format(time.Stamp), t.name, t.of.name)
	}
	return s.violation + "\n  " + strings.Join(s.history, "\n  ") + "\n  now " + s.Now.Format(time.Stamp)
}

func (s *life) checkBoot(b *board, _, tried *image) {
	if tried == nil || tried == b.idle && b.canGoBack {
		return
	}
	s.counts["boots"]++
	s.note("%s boots %s (%s after %s)", b.name, tried.version, tried.flaw, tried.onset)
	s.boots[booting{b, tried}]++
	s.require(s.boots[booting{b, tried}] <= v1alpha1.MaxBoots, "%s boots %s a fourth time", b.name, tried.version)
	// A person who leaves a node out has chosen which node tries the image next.
	maps.DeleteFunc(s.shownOn, func(shown *image, on *board) bool { return shown == tried && s.isSkippedByUpgrade(on) })
	first := s.shownOn[tried]
	s.require(first == nil || first == b, "%s reaches %s, though its fault has shown in the first trial", tried.version, b.name)
	if tried.flaw == doesNotBoot {
		s.shownOn[tried] = b
	}
}

// noteReplacement lets the next machine be the first to try each image, since the one that showed its fault is gone.
func (s *life) noteReplacement(old *board) {
	s.note("%s is replaced", old.name)
	maps.DeleteFunc(s.shownOn, func(_ *image, b *board) bool { return b == old })
}

// observeFlaws notes a bad image whose fault shows on a board that is on trial. A workload shows a fault only if it cannot move to another
// board, and had no trouble of its own that could hide the fault.
func (s *life) observeFlaws() {
	for _, b := range s.boards {
		if !b.unconfirmed() || b.running.flaw == noFlaw || !s.suffers(b, b.running.flaw) {
			continue
		}
		image := b.running
		if image.flaw == podsCrash || image.flaw == podsHang || image.flaw == daemonVanishes {
			victim := map[bool]*service{true: s.daemon, false: image.victim}[image.flaw == daemonVanishes]
			staysHere := victim == s.daemon || victim.home == b || len(s.boards) == 1
			if !staysHere || s.hadTroubleSince(s.Now.Add(-month/2), victim) {
				delete(s.shownOn, image)
				continue
			}
		}
		hasPassedElsewhere := slices.ContainsFunc(s.boards, func(other *board) bool { return other != b && s.boots[booting{other, image}] > 0 })
		if s.shownOn[image] == nil && !hasPassedElsewhere {
			s.shownOn[image] = b
		}
	}
}

// hadTroubleSince reports whether a workload may have been failing, or been changed, for a reason of its own.
func (s *life) hadTroubleSince(since time.Time, of *service) bool {
	return slices.ContainsFunc(s.troubles, func(t *trouble) bool {
		isOwn := t.of == of && slices.Contains([]string{"a broken app", "a flaky app", "a redeployment", "scaling"}, t.name)
		isShared := slices.Contains([]string{"a link outage", "a registry outage", "a full quota", "a replaced node"}, t.name)
		return t.ended.After(since) && (isOwn || isShared)
	})
}

func (s *life) checkWrite(_ string, w rollout.Write) {
	switch changed := w.New.(type) {
	case *corev1.Node:
		if changed.Spec.Unschedulable {
			s.onCordon()
		}
	case progress:
		if w.Old != nil {
			s.checkProgress(w.Old.(progress), changed)
		}
	}
}

func (s *life) checkProgress(old, p progress) {
	b, image := s.board(p.Spec.NodeName), s.images[p.Spec.Image.Checksum]
	phase := p.CurrentPhase()
	if phase != old.CurrentPhase() && (phase.IsFailure() || phase.Done()) || p.Spec.Attempt != old.Spec.Attempt {
		s.note("%s is %s %s: %s %+v", p.Name, phase, p.Status.Cause, p.Status.Message, p.Spec.GoBack)
	}
	switch {
	case image == nil || b == nil:
	case phase == v1alpha1.NodeDraining && old.CurrentPhase() != phase && p.Spec.GoBack == nil:
		s.cordonedAt[b] = s.Now
	case p.Spec.Trial != nil && p.Spec.Trial.Confirm && p.Spec.Trial.Failure == "" && !old.Spec.Trial.Confirm:
		s.require(s.shownOn[image] == nil, "%s is confirmed on %s, though its fault has shown", image.version, b.name)
	case phase == v1alpha1.NodeSucceeded:
		s.see("a retry succeeded", p.Spec.Retries > 0)
	case phase.IsFailure() && !old.CurrentPhase().IsFailure():
		s.see("cause "+string(p.Status.Cause), true)
		s.see("a bad image used up its boots", image.flaw != noFlaw && p.Spec.Boots == v1alpha1.MaxBoots)
		s.require(p.Status.Cause != "", "%s has failed with no cause", b.name)
		s.counts[fmt.Sprintf("failures of %s image with cause %s", map[bool]string{true: "a good", false: "a bad"}[image.flaw == noFlaw], p.Status.Cause)]++
		if image.flaw == noFlaw {
			s.checkFailureOfGoodImage(b, image, p)
		}
	}
}

func (s *life) checkFailureOfGoodImage(b *board, image *image, p progress) {
	switch {
	case p.Status.Cause == v1alpha1.CauseImage:
		isCoincidence := slices.ContainsFunc(s.troubles, func(t *trouble) bool { return t.began.After(s.cordonedAt[b]) && t.ended.Before(s.Now) })
		s.require(isCoincidence, "the good image %s is blamed on %s: %s", image.version, b.name, p.Status.Message)
		s.excuse(image, "good releases blamed for a fault that began and ended with their trial")
	case p.Spec.Boots >= v1alpha1.MaxBoots || s.boots[booting{b, image}] >= v1alpha1.MaxBoots:
		s.excuse(image, "good releases that used up their boots")
	}
}

func (s *life) excuse(image *image, why string) {
	if !s.excused[image] {
		s.excused[image] = true
		s.counts[why]++
	}
}

// checkCalm is called when the site has had no trouble for over a week.
func (s *life) checkCalm() {
	for _, b := range s.boards {
		s.require(!s.Nodes[b.name].Spec.Unschedulable, "%s stays cordoned", b.name)
	}
	last := s.listed[len(s.listed)-1]
	if last.flaw != noFlaw || last.withdrawn || last.version != s.stable {
		return
	}
	s.counts["good releases"]++
	if s.excused[last.image] {
		return
	}
	for _, b := range s.boards {
		s.require(b.version() == last.version, "%s runs %s, long after the good release %s", b.name, b.version(), last.version)
	}
	s.require(s.condition().Type == v1alpha1.ConditionReady, "the policy is not Ready")
}
