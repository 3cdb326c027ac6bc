package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Phase returns a rollout's phase for display. A rollout that failed after it started is shown as halted, because it can be
// retried.
func Phase(phase v1alpha1.UpgradePhase, started bool) string {
	if phase == v1alpha1.UpgradeFailed && started {
		return "halted (Failed)"
	}
	return string(phase)
}

func toVersion(version string) string {
	if version == "" {
		return ""
	}
	return " to " + version
}

func describeCause(v upgrade.View) string {
	if v.Cause == "" {
		return ""
	}
	line := fmt.Sprintf("Cause: %s (%s)", v.Cause, map[v1alpha1.Cause]string{
		v1alpha1.CauseImage:   "the fault came with the new image",
		v1alpha1.CauseSite:    "nothing points to the new image",
		v1alpha1.CauseUnknown: "there is no evidence either way",
	}[v.Cause])
	if !v.NextTryAt.IsZero() {
		line += "; next try: " + text.Time(v.NextTryAt)
	}
	return line
}

// JoinedLate is the text shown for a node that a rollout would select now, but did not select when it started.
const JoinedLate = "not included, because the node joined the cluster, or got the labels that select it, after the rollout started"

// Rollout returns the lines that the "upgrade status" command prints.
func Rollout(s *screen.Screen, v upgrade.View) []string {
	kind, outcome := string(v.Action), rollout.PastTense(v.Action)
	if v.Drill {
		kind, outcome = "Drill", "drilled"
	}
	lines := s.Fit(fmt.Sprintf("%s %s%s: %s", kind, v.Name, toVersion(v.Version), Phase(v.Phase, v.Started)), 2)
	for _, note := range []string{v.Message, describeCause(v), v.Outage} {
		if note != "" {
			lines = append(lines, s.Fit(text.Line(note), 2)...)
		}
	}
	if v.Started {
		const width = 20
		upgraded, done := width*v.Succeeded/max(v.Total, 1), width*(v.Succeeded+v.Skipped)/max(v.Total, 1)
		bar := fmt.Sprintf("[%s%s%s] %d of %d %s",
			strings.Repeat("#", upgraded), strings.Repeat("-", done-upgraded), strings.Repeat(".", width-done), v.Succeeded, v.Total, outcome)
		if v.Skipped > 0 {
			bar += fmt.Sprintf(", %d skipped", v.Skipped)
		}
		if v.SecondsLeft > 0 {
			bar += ", about " + duration.HumanDuration(time.Duration(v.SecondsLeft)*time.Second) + " left"
		}
		rows := [][]string{{"NODE", "PHASE", "VERSION", "DETAIL"}}
		for _, node := range v.Nodes {
			rows = append(rows, []string{node.Name, cmp.Or(string(node.Phase), "-"), cmp.Or(node.Version, "-"), node.Detail()})
		}
		for _, node := range v.Joined {
			rows = append(rows, []string{node, "-", "-", JoinedLate})
		}
		lines = append(append(lines, bar, ""), s.FitTable(rows)...)
	}
	for i, advice := range v.Next {
		if i == 0 {
			lines = append(lines, "")
		}
		lines = slices.Concat(lines, s.Fit(advice.Purpose+":", 0), s.Fit("  "+advice.Command, 2))
	}
	return lines
}
