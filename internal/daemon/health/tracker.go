package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Window is the number of recent reconciles from which the error rate is computed. Reconciles with the outcome Ignored are not counted.
const Window = 100

const recentErrors = 10

// Outcome is how a reconcile ended.
type Outcome string

// These are the possible outcomes of a reconcile.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Ignored is a failure that restarting this process would not fix, such as an unreachable API server. It does not count toward the error
	// rate.
	Ignored Outcome = "excused"
)

// Tracker detects when a controller's reconciles are stuck, or fail too often. Set its exported fields before the first use.
type Tracker struct {
	StuckAfter time.Duration
	// ErrorThreshold is how many of the last Window reconciles must fail for the error-rate check to fail.
	ErrorThreshold int
	Log            *slog.Logger

	mu      sync.Mutex
	running []*Reconcile
	// counted holds the outcomes of the latest reconciles, oldest first. Its length is at most Window. The outcome Ignored is left out.
	counted []Outcome
	latest  Error
	recent  []Error
}

// Reconcile is one reconcile in flight.
type Reconcile struct {
	tracker *Tracker
	object  string
	since   time.Time
}

// Running describes a reconcile in flight.
type Running struct {
	Object  string  `json:"object"`
	Seconds float64 `json:"seconds"`
}

// Error describes a reconcile that failed.
type Error struct {
	Object  string    `json:"object"`
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
	Outcome Outcome   `json:"outcome"`
}

// Begin notes the start of a reconcile.
func (t *Tracker) Begin(object string) *Reconcile {
	t.mu.Lock()
	defer t.mu.Unlock()
	reconcile := &Reconcile{t, object, time.Now()}
	t.running = append(t.running, reconcile)
	return reconcile
}

// Moved records that a long reconcile has made progress. A reconcile counts as stuck only if it has made no progress for longer than
// Tracker.StuckAfter.
func (p *Reconcile) Moved() {
	p.tracker.mu.Lock()
	defer p.tracker.mu.Unlock()
	p.since = time.Now()
}

// End records the end of a reconcile, logs any error, and returns the outcome.
func (p *Reconcile) End(err error) Outcome {
	t, outcome := p.tracker, classify(err)
	switch {
	case apierrors.IsUnauthorized(err):
		t.Log.Error("reconcile failed: the API server rejects this pod's credentials", "object", p.object, "error", err)
	case outcome == Failed:
		t.Log.Error("reconcile failed", "object", p.object, "error", err)
	case outcome == Ignored:
		t.Log.Warn("reconcile will be retried", "object", p.object, "error", err)
	}
	if tripped := t.record(p, outcome, err); tripped != nil {
		t.Log.Error("liveness check started failing", "check", "error-rate", "reason", tripped)
	}
	return outcome
}

// record stores the outcome of a reconcile. If the error-rate check passed before this outcome and fails now, record returns that check's
// error. Otherwise it returns nil.
func (t *Tracker) record(p *Reconcile, outcome Outcome, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = slices.DeleteFunc(t.running, func(other *Reconcile) bool { return other == p })
	if err != nil {
		// Only the first line is kept. End has already logged the whole error, which may include a stack trace.
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		failure := Error{p.object, text.Clip(firstLine, 1024), time.Now(), outcome}
		t.recent = append(t.recent[max(len(t.recent)+1-recentErrors, 0):], failure)
		if outcome == Failed {
			t.latest = failure
		}
	}
	if outcome == Ignored {
		return nil
	}
	before := t.errorRate()
	t.counted = append(t.counted[max(len(t.counted)+1-Window, 0):], outcome)
	if before != nil {
		return nil
	}
	return t.errorRate()
}

// classify returns the outcome of a reconcile that returned err. If err comes directly from errors.Join, the outcome is Ignored only if
// each of the joined errors would be Ignored.
func classify(err error) Outcome {
	// A type assertion is used instead of errors.As, so that only a top-level joined error is split into its parts. A joined error that is
	// wrapped in another error goes to the switch below, like any single error.
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		if slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return classify(err) == Failed }) {
			return Failed
		}
		return Ignored
	}
	switch {
	case err == nil:
		return Succeeded
	case kube.Unreachable(err), kube.Stale(err), apierrors.IsForbidden(err), errors.Is(err, context.Canceled):
		return Ignored
	}
	return Failed
}

// Checks returns the liveness checks.
func (t *Tracker) Checks() []Check {
	return []Check{
		{"stuck-reconcile", t.stuck},
		{"error-rate", func() error {
			t.mu.Lock()
			defer t.mu.Unlock()
			return t.errorRate()
		}},
	}
}

func (t *Tracker) stuck() error {
	running, _ := t.Snapshot()
	if len(running) == 0 || running[0].Seconds <= t.StuckAfter.Seconds() {
		return nil
	}
	age := time.Duration(running[0].Seconds * float64(time.Second)).Round(time.Second)
	return fmt.Errorf("the reconcile of %s has made no progress for %s, which is past the limit of %s", running[0].Object, age, t.StuckAfter)
}

func (t *Tracker) errorRate() error {
	failures := len(slices.DeleteFunc(slices.Clone(t.counted), func(o Outcome) bool { return o != Failed }))
	if failures < t.ErrorThreshold {
		return nil
	}
	return fmt.Errorf("%d of the last %d reconciles failed; the latest error was for %s: %s",
		failures, len(t.counted), t.latest.Object, t.latest.Message)
}

// Snapshot returns the reconciles in flight and the recent errors. The reconciles are sorted by their time without progress, longest first.
// The errors are sorted oldest first.
func (t *Tracker) Snapshot() ([]Running, []Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	running := make([]Running, len(t.running))
	for i, p := range t.running {
		running[i] = Running{p.object, time.Since(p.since).Seconds()}
	}
	slices.SortFunc(running, func(a, b Running) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return running, append([]Error{}, t.recent...)
}
