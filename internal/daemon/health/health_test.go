package health

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func newTracker() *Tracker {
	return &Tracker{StuckAfter: 10 * time.Minute, ErrorThreshold: 95, Log: slog.New(slog.DiscardHandler)}
}

func ask(t *testing.T, tracker *Tracker, method, path, want string) {
	t.Helper()
	w := httptest.NewRecorder()
	Handler(tracker.Checks(), nil).ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	if got := fmt.Sprint(w.Code, " ", w.Body); !strings.HasPrefix(got, want) {
		t.Errorf("%s %s: got %q, want %q", method, path, got, want)
	}
}

func TestRoutes(t *testing.T) {
	tracker := newTracker()
	ask(t, tracker, http.MethodGet, "/healthz", "200 ok\n")
	ask(t, tracker, http.MethodHead, "/readyz", "200")
	ask(t, tracker, http.MethodGet, "/healthz/error-rate?verbose", "200 [+]error-rate ok\nok\n")
	ask(t, tracker, http.MethodPost, "/healthz", "405")
	for _, path := range []string{"/", "/healthz/", "/healthz/other", "/readyz/error-rate", "/metrics"} {
		ask(t, tracker, http.MethodGet, path, "404")
	}
}

func TestOnlyAReconcileThatStandsStillIsStuck(t *testing.T) { synctest.Test(t, testStuck) }

func testStuck(t *testing.T) {
	tracker := newTracker()
	// Each reconcile takes 18 minutes, which is longer than StuckAfter (10 minutes). None counts as stuck, because each one reports progress
	// after 9 minutes.
	for range 1000 {
		reconcile := tracker.Begin("osupgrade/busy")
		time.Sleep(9 * time.Minute)
		reconcile.Moved()
		time.Sleep(9 * time.Minute)
		ask(t, tracker, http.MethodGet, "/healthz", "200")
		reconcile.End(nil)
	}
	oldest := tracker.Begin("osupgrade/wedged")
	time.Sleep(time.Minute)
	tracker.Begin("osupgrade/later")
	time.Sleep(10 * time.Minute)
	ask(t, tracker, http.MethodGet, "/healthz", "500 [-]stuck-reconcile failed: the reconcile of osupgrade/wedged has made no progress for 11m0s, which is past the limit of 10m0s\n")
	oldest.End(nil)
	ask(t, tracker, http.MethodGet, "/healthz", "200")
}

func TestTheErrorRateCountsWhatARestartMightCure(t *testing.T) {
	tracker := newTracker()
	run := func(n int, err error) {
		var reconciles sync.WaitGroup
		for range n {
			reconciles.Go(func() { tracker.Begin("osupgrade/u").End(err); tracker.Snapshot() })
		}
		reconciles.Wait()
	}
	conflict := apierrors.NewConflict(schema.GroupResource{}, "", nil)
	run(94, errors.Join(conflict, errors.New("broken")))
	for _, excused := range []error{
		conflict, apierrors.NewForbidden(schema.GroupResource{}, "", nil), apierrors.NewServiceUnavailable(""),
		fmt.Errorf("writing: %w", &url.Error{Err: errors.New("refused")}),
	} {
		run(200, excused)
	}
	ask(t, tracker, http.MethodGet, "/healthz", "200")
	run(1, errors.New("the last straw"))
	ask(t, tracker, http.MethodGet, "/healthz/error-rate", "500 [-]error-rate failed: 95 of the last 95 reconciles failed; the latest error was for osupgrade/u: the last straw\n")
	run(5, nil)
	ask(t, tracker, http.MethodGet, "/healthz/error-rate", "500 [-]error-rate failed: 95 of the last 100 reconciles failed; the latest error was for osupgrade/u: the last straw\n")
	run(1, nil)
	ask(t, tracker, http.MethodGet, "/healthz", "200")
}
