package controller

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/daemon/auth"
	"github.com/monok8s/kubectl-monok8s/internal/daemon/health"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

const (
	// controlTimeout limits the duration of a request to the control listener. It is longer than the default timeout of a reconcile, because
	// serveReconcile responds only after its reconciles have finished.
	controlTimeout = 4 * time.Minute
	// maxBodyBytes limits the request body that serveReconcile reads and discards. No route uses a body.
	maxBodyBytes = 64 << 10
)

func (c *controller) controlHandler(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+component.StatusPath, c.serveStatus)
	mux.HandleFunc("POST "+component.ReconcilePath, c.serveReconcile)
	mux.Handle("GET "+component.MetricsPath, metrics)
	if c.Profiling {
		mux.HandleFunc("GET "+component.ProfilingPath, pprof.Index)
		mux.HandleFunc("GET "+component.ProfilingPath+"profile", pprof.Profile)
		mux.HandleFunc("GET "+component.ProfilingPath+"trace", pprof.Trace)
	}
	return auth.New(c.client.Typed, c.Logger).Protect(mux)
}

type status struct {
	Version  string `json:"version"`
	Node     string `json:"node"`
	Identity string `json:"identity"`
	// Leader is true if this replica is the leader. LeaderIdentity identifies the leader, whichever replica that is.
	Leader         bool             `json:"leader"`
	LeaderIdentity string           `json:"leaderIdentity"`
	InFlight       []health.Running `json:"inFlight"`
	RecentErrors   []health.Error   `json:"recentErrors"`
}

func (c *controller) serveStatus(w http.ResponseWriter, _ *http.Request) {
	s := status{Version: version.String(), Node: c.NodeName, Identity: c.identity, Leader: c.pool.Running(), LeaderIdentity: c.leader()}
	s.InFlight, s.RecentErrors = c.pool.Tracker.Snapshot()
	reply(w, http.StatusOK, s)
}

func (c *controller) leader() string {
	if c.election == nil {
		return c.identity
	}
	return c.election.Leader()
}

// serveReconcile reconciles, in turn, every upgrade that still needs work. It responds after the last reconcile, or at the first error. It
// responds with 503 if this replica is not the leader, or if its caches are not ready.
func (c *controller) serveReconcile(w http.ResponseWriter, r *http.Request) {
	type result struct {
		Reconciled []string `json:"reconciled"`
		Error      string   `json:"error,omitempty"`
	}
	if _, err := io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, maxBodyBytes)); err != nil {
		reply(w, http.StatusRequestEntityTooLarge, result{[]string{}, "the request body is too large or unreadable; this endpoint needs no body"})
		return
	}
	done, err := []string{}, c.cachesErr()
	if err == nil && !c.pool.Running() {
		err = errors.New("this replica is a standby; the leader is " + cmp.Or(c.leader(), "not known yet"))
	}
	if err != nil {
		reply(w, http.StatusServiceUnavailable, result{done, err.Error()})
		return
	}
	for _, name := range c.cache.World().Due() {
		if err := c.pool.Now(r.Context(), name); errors.Is(err, daemon.ErrIdle) {
			reply(w, http.StatusServiceUnavailable, result{done, err.Error()})
			return
		} else if err != nil {
			reply(w, http.StatusInternalServerError, result{done, name + ": " + err.Error()})
			return
		}
		done = append(done, name)
	}
	reply(w, http.StatusOK, result{Reconciled: done})
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // encoding fails only if the client has disconnected
}
