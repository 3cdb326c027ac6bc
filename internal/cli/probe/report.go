// Package probe asks controllers and agents for their health and metrics, from outside the cluster.
package probe

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/monok8s/kubectl-monok8s/internal/text"
)

// Verdict is the outcome of a probe.
type Verdict string

// These are the possible verdicts.
const (
	Healthy     Verdict = "healthy"
	Unhealthy   Verdict = "unhealthy"
	NoPod       Verdict = "no pod"
	Unreachable Verdict = "unreachable"
	Forbidden   Verdict = "forbidden"
)

// Report is what a probe found. Scripts rely on its JSON form.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Message explains the verdict if there was no target to query.
	Message string   `json:"message,omitempty"`
	Targets []Target `json:"targets"`
}

// Final reports whether a caller that waits for a healthy verdict should stop probing: either the targets are healthy, or the user lacks
// a permission.
func (r Report) Final() bool { return r.Verdict == Healthy || r.Verdict == Forbidden }

// Target is the result of probing one pod or address.
type Target struct {
	Name string `json:"name"`
	Node string `json:"node,omitempty"`
	// Via is the route over which the target answered: "proxy", "port-forward" or "url". It is empty if the target did not answer.
	Via     string  `json:"via,omitempty"`
	Verdict Verdict `json:"verdict"`
	// Message says why the target could not be queried.
	Message string  `json:"message,omitempty"`
	Checks  []Check `json:"checks"`
}

// Check is the result of one health check, parsed from one line of a health endpoint's response.
type Check struct {
	// Endpoint is "healthz" or "readyz".
	Endpoint string `json:"endpoint"`
	// Name is the name of the check. It is empty if the Check describes the response as a whole.
	Name   string `json:"name,omitempty"`
	OK     bool   `json:"ok"`
	Reason string `json:"reason,omitempty"`
}

// summarize combines the targets' verdicts into an overall verdict. A pod that is known to be unhealthy takes precedence over a pod that
// could not be queried.
func summarize(targets []Target) Report {
	for _, verdict := range []Verdict{Unhealthy, Forbidden, Unreachable} {
		if slices.ContainsFunc(targets, func(t Target) bool { return t.Verdict == verdict }) {
			return Report{Verdict: verdict, Targets: targets}
		}
	}
	return Report{Verdict: Healthy, Targets: targets}
}

// parse converts a response in the verbose format of the Kubernetes health endpoints into checks. A status code other than 200 always
// results in a failed check, whatever the body says. A 200 response that lists no checks results in one passing check.
func parse(endpoint string, a answer) []Check {
	var checks []Check
	for line := range strings.Lines(a.body) {
		mark, rest, _ := strings.Cut(strings.TrimSpace(line), "]")
		name, reason, _ := strings.Cut(rest, " ")
		switch mark {
		case "[+":
			checks = append(checks, Check{Endpoint: endpoint, Name: name, OK: true})
		case "[-":
			checks = append(checks, Check{Endpoint: endpoint, Name: name, Reason: strings.TrimPrefix(reason, "failed: ")})
		}
	}
	failed := slices.ContainsFunc(checks, func(c Check) bool { return !c.OK })
	switch {
	case a.code != http.StatusOK && !failed:
		reason := fmt.Sprintf("HTTP %d: %s", a.code, text.Clip(strings.TrimSpace(a.body), 200))
		return append(checks, Check{Endpoint: endpoint, Reason: reason})
	case len(checks) == 0:
		return []Check{{Endpoint: endpoint, OK: true}}
	}
	return checks
}
