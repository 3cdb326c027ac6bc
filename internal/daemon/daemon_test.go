package daemon

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q", err, part)
		}
	}
}

func TestTasksFailTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		wantError(t, Tasks{
			"quitter": func(context.Context) error { return nil },
			"messy":   func(ctx context.Context) error { <-ctx.Done(); panic("on the way out") },
			"deaf":    func(ctx context.Context) error { <-release; return ctx.Err() },
		}.Run(t.Context()), "quitter: stopped unexpectedly", "messy: panic: on the way out", "deaf: did not stop")
	})
}

func newPool(reconcile func(context.Context) error) *Pool {
	pool, _ := Limits{}.NewPool(slog.New(slog.DiscardHandler))
	pool.Workers, pool.Kind = 1, "thing"
	pool.Reconcile = func(ctx context.Context, _ string, _ func()) (time.Duration, error) { return 0, reconcile(ctx) }
	return pool
}

func once(_ context.Context, add func(string)) { add("one") }

func TestAPanicOrATimeoutIsAFailedPassThatIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		reconciles := 0
		pool := newPool(func(ctx context.Context) error {
			switch reconciles++; reconciles {
			case 1:
				panic("oops")
			case 2:
				<-ctx.Done()
				return ctx.Err()
			}
			stop()
			return nil
		})
		if err := pool.Run(ctx, t.Context(), once); err != nil {
			t.Fatal(err)
		}
		if _, recent := pool.Tracker.Snapshot(); len(recent) != 2 || recent[0].Message != "panic: oops" || recent[1].Message != "the reconcile timed out after 3m0s" {
			t.Errorf("recent errors: got %v, want the panic and then the timeout after 3m0s", recent)
		}
	})
}

func TestAStopDrainsButALostLeaseDoesNot(t *testing.T) {
	for name, test := range map[string]struct {
		work, want time.Duration
		lost       bool
		err        string
	}{
		"drained": {work: 9 * time.Second, want: 9 * time.Second},
		"overran": {work: time.Minute, want: DrainTimeout, err: "the reconcile of thing/one did not finish within 10s"},
		"lost":    {work: time.Minute, lost: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			term, lose := context.WithCancel(t.Context())
			defer lose()
			began := time.Now()
			err := newPool(func(ctx context.Context) error {
				if test.lost {
					lose()
				} else {
					stop()
				}
				select {
				case <-ctx.Done():
				case <-time.After(test.work):
				}
				return ctx.Err()
			}).Run(ctx, term, once)
			if took := time.Since(began); took != test.want || (err == nil) != (test.err == "") || errors.Is(err, context.Canceled) {
				t.Errorf("%s: took %s of simulated time, with error %v; want %s, with error %q", name, took, err, test.want, test.err)
			} else if err != nil {
				wantError(t, err, test.err)
			}
		})
	}
}
