package simulation

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/controller/notify"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// stateOracle checks that a policy obeys, and that it never goes quiet.
type stateOracle struct {
	// unexplainedSince is when the policy was last Ready, Stalled, working or waiting for a time that it shows.
	unexplainedSince time.Time
	// announced holds the IDs of the policy's notifications. isAnnouncedStalled is set if the last one was "stalled".
	announced          map[string]bool
	isAnnouncedStalled bool
	// mistakeSince is when the catalog became unusable, or zero.
	mistakeSince time.Time
}

// edits is what an operator and a publisher do. Each undoes itself within d if it would otherwise stop the site for good.
var edits = []struct {
	name string
	play func(s *life, d time.Duration)
}{
	{"suspend", func(s *life, d time.Duration) {
		s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Suspend = true })
		s.at(s.Now.Add(d), func() { s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Suspend = false }) })
	}},
	{"another window", func(s *life, _ time.Duration) {
		hour := s.rand.IntN(20)
		s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) {
			spec.Template.Windows = []v1alpha1.Window{{Start: fmt.Sprintf("%02d:00", hour), End: fmt.Sprintf("%02d:00", hour+3)}}
		})
	}},
	{"skip a node", func(s *life, d time.Duration) {
		s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Template.SkipNodes = []string{s.anyBoard().name} })
		s.at(s.Now.Add(d), func() { s.editSpec(func(spec *v1alpha1.OSUpgradePolicySpec) { spec.Template.SkipNodes = nil }) })
	}},
	{"withdraw", func(s *life, _ time.Duration) { s.withdraw(false) }},
	{"recall", func(s *life, _ time.Duration) {
		s.withdraw(true)
		s.moveChannelBack()
	}},
	{"rebuild", func(s *life, _ time.Duration) {
		last := s.listed[len(s.listed)-1]
		last.image = s.build(last.version, testenv.Checksum([]byte(s.id())))
		s.publish()
	}},
	{"move the channel back", func(s *life, _ time.Duration) { s.moveChannelBack() }},
	{"a mistyped catalog", func(s *life, d time.Duration) {
		s.served, s.servedProblem = catalog.Parse(s.catalogText() + "withdrawn: true\n")
		s.mistakeSince = s.Now
		s.at(s.Now.Add(d), s.publish)
	}},
}

func (s *site) editSpec(change func(*v1alpha1.OSUpgradePolicySpec)) {
	changed := s.policy().DeepCopy()
	change(&changed.Spec)
	changed.Generation++
	s.store(changed)
}

func (s *life) withdraw(recall bool) {
	if last := s.listed[len(s.listed)-1]; len(s.listed) > 1 {
		last.withdrawnAt = cmp.Or(last.withdrawnAt, s.Now)
		last.withdrawn, last.recalled = true, last.recalled || recall
		s.publish()
	}
}

func (s *life) moveChannelBack() {
	for _, l := range s.listed[:len(s.listed)-1] {
		if l.flaw == noFlaw && !l.withdrawn {
			s.stable = l.version
		}
	}
	s.publish()
}

func (s *life) scheduleEdits() {
	edit := func() {
		kind := edits[s.rand.IntN(len(edits))]
		s.note("edit: %s", kind.name)
		s.see(kind.name, true)
		kind.play(s, s.between(time.Minute, 3*day))
	}
	for range s.rand.IntN(3) {
		s.at(s.Now.Add(s.between(time.Hour, 5*day)), edit)
	}
	trouble, calmFrom := s.onCordon, s.Now.Add(10*day)
	s.onCordon = func() {
		if trouble(); s.chance(5) && s.Now.Before(calmFrom) {
			s.at(s.Now.Add(s.between(tick, 6*time.Minute)), edit)
		}
	}
}

// checkObedience checks each cordon and confirmation against the policy and the catalog as they really are, and each status against the
// notifications that it causes.
func (s *life) checkObedience(name string, w rollout.Write) {
	switch changed := w.New.(type) {
	case *corev1.Node:
		if p := s.Progress[rollout.ProgressName(cmp.Or(s.Upgrades[name], &v1alpha1.OSUpgrade{}), changed.Name)]; changed.Spec.Unschedulable && p.Spec.GoBack == nil {
			s.checkCordon(p)
		}
	case progress:
		if trial := changed.Spec.Trial; trial != nil && trial.Confirm && !w.Old.(progress).Spec.Trial.Confirm {
			s.require(!s.isKnownWithdrawn(changed), "%s is confirmed on a withdrawn image", changed.Spec.NodeName)
		}
		s.see("went back from a withdrawn image", changed.Spec.GoBack != nil && strings.Contains(changed.Spec.GoBack.Cause, "withdrawn"))
		s.see("recalled from the idle slot", changed.Spec.Action == v1alpha1.ActionRollback && changed.CurrentPhase() == v1alpha1.NodeSucceeded)
	case *v1alpha1.OSUpgradePolicy:
		if changed.Name == "default" {
			s.checkAnnouncements(changed)
		}
	}
}

// isKnownWithdrawn reports whether the site could have read, for a minute, that a node's image is withdrawn.
func (s *life) isKnownWithdrawn(p progress) bool {
	isWithdrawn := slices.ContainsFunc(s.listed, func(l *listing) bool {
		return l.version == p.Spec.Image.Version && l.withdrawn && s.Now.Sub(l.withdrawnAt) >= time.Minute
	})
	return isWithdrawn && s.servedProblem == nil && s.hasHadLink()
}

func (s *life) hasHadLink() bool {
	return !slices.ContainsFunc(s.troubles, func(t *trouble) bool { return t.name == "a link outage" && s.Now.Sub(t.ended) < time.Minute })
}

func (s *life) checkCordon(p progress) {
	spec, node := s.policy().Spec, p.Spec.NodeName
	s.require(!spec.Suspend, "%s is cordoned while the policy is suspended", node)
	s.require(!slices.Contains(spec.Template.SkipNodes, node), "%s is cordoned, though the policy skips it", node)
	for _, window := range spec.Template.Windows {
		clock := s.wallClock().Format("15:04")
		s.require(window.Start <= clock && clock < window.End, "%s is cordoned at %s, outside the window from %s", node, clock, window.Start)
	}
	s.require(!s.isKnownWithdrawn(p), "%s is cordoned for a withdrawn image", node)
	isKnownMistyped := s.servedProblem != nil && s.Now.Sub(s.mistakeSince) >= time.Minute && s.hasHadLink()
	s.require(!isKnownMistyped, "%s is cordoned while the catalog is mistyped", node)
}

func (s *life) checkAnnouncements(p *v1alpha1.OSUpgradePolicy) {
	if s.announced == nil {
		s.announced = map[string]bool{}
	}
	for _, e := range notify.EventsOf(p) {
		if !s.announced[e.ID] {
			s.announced[e.ID] = true
			s.note("%s", e.Text)
			s.require((e.Event == "stalled") != s.isAnnouncedStalled, "the event %s is sent twice in a row", e.Event)
			s.isAnnouncedStalled = e.Event == "stalled"
			s.see(e.Event, true)
			s.counts[e.Event]++
		}
	}
	isStalled := meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionStalled)
	s.require(isStalled == s.isAnnouncedStalled, "stalled is %t, and the last notification says otherwise: %s", isStalled, p.Status.Message)
}

var showsATime = regexp.MustCompile(`opens \w+ \d|again at \w+ \d|in about \d|will try again to read`)

// checkState checks that the policy is in one of its four states. It is called whenever the controller has nothing left to write.
func (s *life) checkState() {
	c, spec := s.condition(), s.policy().Spec
	selected := slices.DeleteFunc(slices.Clone(s.boards), func(b *board) bool {
		isLeftOut := spec.NodeSelector != nil && spec.NodeSelector.MatchLabels[corev1.LabelHostname] != b.name
		return isLeftOut || slices.Contains(spec.Template.SkipNodes, b.name)
	})
	isExplained := true
	switch c.Type {
	case v1alpha1.ConditionReady:
		for _, b := range selected {
			s.require(b.permanent.version == s.policy().Status.Version, "the policy is Ready, and %s has %s", b.name, b.permanent.version)
		}
	case v1alpha1.ConditionReconciling:
		isWorking := slices.ContainsFunc(slices.Collect(maps.Values(s.Progress)), func(p progress) bool {
			return p.CurrentPhase() == v1alpha1.NodeStaging || (p.CurrentPhase() == v1alpha1.NodeSucceeded && p.Status.Reason == v1alpha1.ReasonDegraded)
		})
		hasDeadNode := slices.ContainsFunc(selected, func(b *board) bool { return !component.NodeReady(s.Nodes[b.name]) && !s.isSkippedByUpgrade(b) })
		isExplained = (spec.Suspend && strings.Contains(c.Message, "suspended")) || (!hasDeadNode && (isWorking || showsATime.MatchString(c.Message)))
	}
	if isExplained || s.unexplainedSince.IsZero() || s.hasLostTime() {
		s.unexplainedSince = map[bool]time.Time{false: s.Now}[isExplained]
		return
	}
	const longSteps = 20 * time.Minute
	s.require(s.Now.Sub(s.unexplainedSince) <= v1alpha1.DefaultNodeTimeout+longSteps, "since %s the policy is in none of its states", s.unexplainedSince.Format(time.Stamp))
}

func (s *life) isSkippedByUpgrade(b *board) bool {
	u := s.Current()
	return u != nil && !u.Status.Phase.Final() && slices.Contains(u.Spec.SkipNodes, b.name)
}

// hasLostTime reports whether the controller's clock has stepped, or a rollout's step has run, since the policy's state was last explained.
func (s *life) hasLostTime() bool {
	for _, at := range s.cordonedAt {
		if at.After(s.unexplainedSince) {
			return true
		}
	}
	return slices.ContainsFunc(s.troubles, func(t *trouble) bool {
		hasStepped := t.began.After(s.unexplainedSince) || (t.ended.After(s.unexplainedSince) && !t.ended.After(s.Now))
		return t.name == "a step of the clock" && hasStepped
	})
}

func TestAPolicyObeysAtOnceAndNeverGoesQuiet(t *testing.T) {
	outcomes := []string{"stalled", "recovered", "went back from a withdrawn image", "recalled from the idle slot"}
	for _, kind := range edits {
		outcomes = append(outcomes, kind.name)
	}
	forEachYear(t, func(s *life) { s.liveAYear(s.scheduleEdits) }, outcomes...)
}
