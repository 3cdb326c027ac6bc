package control

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Timeouts and soaks count from times that are stored in the progress objects. When the wall clock steps, as it does on a board with no
// battery once the network is up, the loop moves those times by the same step before it decides anything else.

const (
	// minStep is the smallest jump that counts as a step. A smaller one is drift.
	minStep = 2 * time.Second
	// maxSkew is how far ahead an earlier controller's clock may have been without correction.
	maxSkew = 30 * time.Second
)

// clock is guarded by Loop.turn.
type clock struct {
	// epoch is the wall clock's time at uptime 0, as of the last reading. It is zero before the first.
	epoch   time.Time
	pending map[timers]shift
}

// timers names the times in the spec or in the status of one progress object, which are written separately.
type timers struct {
	object types.UID
	name   string
	status bool
}

// shift is a correction that is still to be written. It is done once the object's latest time is no longer `from`.
type shift struct {
	from time.Time
	by   time.Duration
}

// of returns pointers to the times that t names.
func (t timers) of(p *v1alpha1.OSUpgradeProgress) (times []*time.Time) {
	if !t.status {
		if p.Spec.Order != nil {
			times = append(times, &p.Spec.Order.At.Time)
		}
		if p.Spec.Trial != nil {
			times = append(times, &p.Spec.Trial.RenewedAt.Time)
		}
		return times
	}
	stamps := []*metav1.MicroTime{p.Status.Since}
	if gate := p.Status.Gate; gate != nil {
		if stamps = append(stamps, gate.DrainedAt, gate.Since); gate.FinalCheck != nil {
			stamps = append(stamps, &gate.FinalCheck.Since)
		}
	}
	for _, stamp := range stamps {
		if stamp != nil {
			times = append(times, &stamp.Time)
		}
	}
	return times
}

func (t timers) latest(p *v1alpha1.OSUpgradeProgress) (latest time.Time) {
	for _, at := range t.of(p) {
		if at.After(latest) {
			latest = *at
		}
	}
	return latest
}

// now returns the time by the last reading, so that a step in the middle of a decision waits for the next reading.
func (l *Loop) now() time.Time { return l.clock.epoch.Add(l.cluster.Uptime()) }

// readClock returns the writes that are still needed after steps of the clock.
func (l *Loop) readClock(ctx context.Context) ([]rollout.Write, error) {
	c, epoch := &l.clock, l.cluster.Now().Add(-l.cluster.Uptime())
	isFirst, step := c.epoch.IsZero(), epoch.Sub(c.epoch)
	hasStepped := !isFirst && step.Abs() >= minStep
	if hasStepped || len(c.pending) > 0 {
		if err := l.cluster.Sync(ctx); err != nil {
			return nil, err
		}
	}
	c.epoch = epoch
	if !isFirst && !hasStepped && len(c.pending) == 0 {
		return nil, nil
	}
	objects := l.cluster.World().Progress
	maps.DeleteFunc(c.pending, func(t timers, s shift) bool {
		p := objects[t.name]
		return p == nil || p.UID != t.object || !t.latest(p).Equal(s.from)
	})
	for _, p := range objects {
		if isFirst {
			c.postpone(p, stepSinceWritten(p, l.now()))
		} else if hasStepped {
			c.postpone(p, step)
		}
	}
	return c.corrections(objects), nil
}

// stepSinceWritten guesses how far the clock has stepped while no controller ran. A stored time cannot be in the future. Nor can a node
// still be on trial long after its agent's deadline. In both cases the guess is that no time has passed.
func stepSinceWritten(p *v1alpha1.OSUpgradeProgress, now time.Time) time.Duration {
	age := min(now.Sub(timers{}.latest(p)), now.Sub(timers{status: true}.latest(p)))
	trial := p.Spec.Trial
	if isOverdue := trial != nil && p.CurrentState() == v1alpha1.AgentTrial && age > trial.Timeout.Duration; isOverdue || age < -maxSkew {
		return age
	}
	return 0
}

func (c *clock) postpone(p *v1alpha1.OSUpgradeProgress, by time.Duration) {
	reason := p.Status.Reason
	isAtRest := p.CurrentPhase().Done() && reason != v1alpha1.ReasonDegraded && reason != v1alpha1.ReasonAwaitingAgent
	if by == 0 || isAtRest {
		return
	}
	for _, t := range []timers{{p.UID, p.Name, false}, {p.UID, p.Name, true}} {
		if total := c.pending[t].by + by; total.Abs() < minStep {
			delete(c.pending, t)
		} else if from := t.latest(p); !from.IsZero() {
			c.pending[t] = shift{from, total}
		}
	}
}

// corrections returns one write for each object that needs any, because a second one would fail on the object's new resourceVersion.
func (c *clock) corrections(objects map[string]*v1alpha1.OSUpgradeProgress) (writes []rollout.Write) {
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		p := objects[name]
		for _, t := range []timers{{p.UID, name, true}, {p.UID, name, false}} {
			if s, found := c.pending[t]; found {
				moved := p.DeepCopy()
				for _, at := range t.of(moved) {
					*at = at.Add(s.by)
				}
				writes = append(writes, rollout.Write{Old: p, New: moved, Status: t.status})
				break
			}
		}
	}
	return writes
}
