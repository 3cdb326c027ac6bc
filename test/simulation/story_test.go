package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// story is a life in which a test decides what happens. The life's oracles still judge every step. Node n0 is the control plane, so it goes
// last, and the other nodes go in order of name.
type story struct {
	*life

	t *testing.T
	// next is the release after the one that the site starts with.
	next *image
	// causes holds the cause of each failure so far. sentBack holds the node of each return to an old image.
	causes   []v1alpha1.Cause
	sentBack []string
}

func newStory(t *testing.T, boards int) *story {
	t.Parallel()
	s := &story{life: newCalmLife(1, boards), t: t}
	s.next = s.imageOf("v1.34.1")
	s.onWrite = append(s.onWrite, func(_ string, w rollout.Write) {
		p, isProgress := w.New.(progress)
		if !isProgress || w.Old == nil {
			return
		}
		if old := w.Old.(progress); p.Spec.GoBack != nil && old.Spec.GoBack == nil {
			s.sentBack = append(s.sentBack, p.Spec.NodeName)
		} else if p.CurrentPhase().IsFailure() && !old.CurrentPhase().IsFailure() {
			s.causes = append(s.causes, p.Status.Cause)
		}
	})
	return s
}

// addApp adds a Deployment whose replicas run on the given boards.
func (s *story) addApp(on ...string) *service {
	app := &service{name: "app", kind: gate.KindReplicaSet, replicas: len(on)}
	s.services = append(s.services, app)
	for _, name := range on {
		s.addPod(app, s.board(name))
	}
	s.startPods()
	return app
}

func (s *story) wait(d time.Duration) {
	s.t.Helper()
	s.quietSince = s.Now
	s.pass(d)
	Equal(s.t, "the violation", s.describeViolation(), "")
}

func (s *story) until(what string, happened func() bool) {
	s.t.Helper()
	for end := s.Now.Add(day); !happened(); s.wait(tick) {
		s.require(s.Now.Before(end), "timed out waiting until %s", what)
	}
}

func (s *story) untilPhase(node string, phase v1alpha1.NodePhase, reason v1alpha1.NodeReason) {
	s.t.Helper()
	s.until(fmt.Sprint(node, " is ", phase, " ", reason), func() bool {
		p := s.progressOf(node)
		return p != nil && p.CurrentPhase() == phase && p.Status.Reason == reason
	})
}

func (s *story) untilFirstSoak() {
	s.t.Helper()
	s.untilPhase("n1", v1alpha1.NodeVerifying, v1alpha1.ReasonSoaking)
}

func (s *story) untilFinalCheck() {
	s.t.Helper()
	s.until("the final check", func() bool {
		p := s.progressOf("n1")
		return p != nil && p.Status.Gate != nil && p.Status.Gate.FinalCheck != nil
	})
}

func (s *story) progressOf(node string) progress {
	if u := s.Current(); u != nil {
		return s.Progress[rollout.ProgressName(u, node)]
	}
	return nil
}

// is asserts the nodes' versions, and the type and reason of the policy's true condition, whose message must contain the given parts.
func (s *story) is(want string, message ...string) {
	s.t.Helper()
	c := s.condition()
	Equal(s.t, "the site, whose policy says "+c.Message, fmt.Sprint(s.versions(), " ", c.Type, "/", c.Reason), want)
	Contains(s.t, c.Message, message...)
}

// endsOnNext asserts that the site reaches the next release by itself, after the given number of boots into a new image.
func (s *story) endsOnNext(boots int) {
	s.t.Helper()
	s.wait(4 * day)
	s.is(fmt.Sprint(slices.Repeat([]string{s.next.version}, len(s.boards)), " Ready/UpToDate"))
	s.checkCalm()
	Equal(s.t, "the violation", s.violation, "")
	Equal(s.t, "boots", s.counts["boots"], boots)
	Equal(s.t, "rejections", len(s.policy().Status.Rejected), 0)
}

func (s *story) hasHad(causes, sentBack string) {
	s.t.Helper()
	Equal(s.t, "the causes", fmt.Sprint(slices.Compact(slices.Clone(s.causes))), causes)
	Equal(s.t, "the nodes that were sent back", fmt.Sprint(s.sentBack), sentBack)
}
