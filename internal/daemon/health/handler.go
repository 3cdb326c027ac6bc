// Package health decides whether a daemon needs a restart, and serves the liveness and readiness endpoints.
package health

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Check is one named health check. Run must return immediately and do no I/O, because unauthenticated clients can trigger it.
type Check struct {
	Name string
	Run  func() error
}

// Handler serves the liveness and readiness checks in the format of the Kubernetes health endpoints.
func Handler(liveness, readiness []Check) http.Handler {
	routes := map[string][]Check{}
	for path, checks := range map[string][]Check{component.LivenessPath: liveness, component.ReadinessPath: readiness} {
		routes[path] = checks
		for _, check := range checks {
			routes[path+"/"+check.Name] = []Check{check}
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		checks, found := routes[r.URL.Path]
		switch {
		case !found:
			http.NotFound(w, r)
		case !slices.Contains([]string{http.MethodGet, http.MethodHead}, r.Method):
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
		default:
			answer(w, checks, r.URL.Query().Has("verbose"))
		}
	})
}

func answer(w http.ResponseWriter, checks []Check, verbose bool) {
	var lines strings.Builder
	failed := false
	for _, check := range checks {
		if err := check.Run(); err != nil {
			failed = true
			fmt.Fprintf(&lines, "[-]%s failed: %s\n", check.Name, text.Line(text.Clip(strings.ReplaceAll(err.Error(), "\n", "; "), 2048)))
		} else {
			fmt.Fprintf(&lines, "[+]%s ok\n", check.Name)
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case failed:
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, lines.String())
	case verbose:
		fmt.Fprint(w, lines.String(), "ok\n")
	default:
		fmt.Fprint(w, "ok\n")
	}
}
