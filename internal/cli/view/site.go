// Package view formats the results of commands as lines of text, for a screen of a given width. It prints nothing.
package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/monok8s/kubectl-monok8s/internal/cli/fleet"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/text"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Site returns the lines that the status command prints for one cluster.
func Site(s *screen.Screen, site *fleet.Site, now time.Time) (lines []string) {
	if len(site.Components) == 0 {
		lines = s.Fit("Nothing is installed in "+site.Namespace+": see kubectl monok8s install --help", 2)
		if r := site.Rollout; r != nil && !r.Phase.Final() {
			state := fmt.Sprintf("Rollout %s is %s", r.Name, cmp.Or(Phase(r.Phase, r.Started), "waiting to start"))
			if r.Phase == v1alpha1.UpgradeFailed {
				state += ": see kubectl monok8s upgrade status"
			} else {
				state += ", but " + cmp.Or(r.Problem, "the settings ConfigMap of its controller is missing from this namespace")
			}
			lines = append(lines, s.Fit(state, 2)...)
		}
		return lines
	}
	components := [][]string{{"COMPONENT", "PODS", "DRIFT", "IMAGE"}}
	for _, c := range site.Components {
		components = append(components, []string{c.Name, cmp.Or(c.Count, c.Pods), describeDrift(len(c.Drift), c.DriftUnknown != ""), c.Image})
	}
	lines = slices.Concat(s.FitTable(components), []string{""}, s.FitTable(siteFacts(site, now)))
	if len(site.Keys) > 0 {
		lines = append(lines, "", "Who has root access through sshd:")
	}
	for _, key := range site.Keys {
		lines = append(lines, s.Fit("  "+key.String(), 4)...)
	}
	for _, problem := range problems(site) {
		lines = append(lines, "")
		for line := range strings.Lines(problem) {
			lines = append(lines, s.Fit(strings.TrimSuffix(line, "\n"), 2)...)
		}
	}
	return lines
}

func describeDrift(objects int, unknown bool) string {
	switch {
	case objects > 0:
		return text.Count(objects, "object")
	case unknown:
		return "unknown"
	}
	return "none"
}

func siteFacts(site *fleet.Site, now time.Time) [][]string {
	facts := [][]string{{"Namespace:", site.Namespace}, {"Plugin:", site.PluginVersion}}
	for _, c := range site.Components {
		if c.Version != "" && c.Version != site.PluginVersion {
			facts = append(facts, []string{"", c.Name + " was installed by plugin version " + c.Version})
		}
		if builds := site.Builds[c.Name]; slices.ContainsFunc(builds, func(build string) bool { return build != c.Version }) {
			facts = append(facts, []string{"", c.Name + " runs version " + text.List(builds)})
		}
	}
	facts = append(facts, []string{"Leader:", cmp.Or(site.Leader, "none")})
	for _, p := range site.Policies {
		summary := p.Name + " reboots the nodes that have /run/reboot-required"
		if p.Action != v1alpha1.ActionReboot {
			checked := "its catalog has not been checked successfully yet"
			if p.LastCheckedAt != nil {
				checked = "its catalog was last checked successfully " + ago(p.LastCheckedAt, now)
			}
			summary = fmt.Sprintf("%s follows %s; %s", p.Name, p.Follows, checked)
		}
		if p.Suspended {
			summary += "; it is suspended"
		}
		facts = append(facts, []string{"Policy:", summary})
		// A stalled policy's message is left out here, because problems() reports it.
		if !p.Stalled {
			facts = append(facts, []string{"", p.Message})
		}
	}
	if r := site.Rollout; r != nil {
		facts = append(facts, []string{"Rollout:", r.Name + " is " + cmp.Or(Phase(r.Phase, r.Started), "waiting for the controller")}, []string{"", r.Message})
	} else {
		facts = append(facts, []string{"Rollout:", "none"})
	}
	if len(site.Behind) > 0 {
		facts = append(facts, []string{"Behind:", text.List(site.Behind)})
	}
	if len(site.Unmanaged) > 0 {
		facts = append(facts, []string{"Unmanaged:", text.List(site.Unmanaged)})
	}
	return facts
}

// problems describes each component that has drifted, cannot be checked for drift, or is not ready. It also describes a stuck rollout, and
// each stalled policy.
func problems(site *fleet.Site) (found []string) {
	for _, c := range site.Components {
		if len(c.Drift) > 0 {
			found = append(found, c.Name+" has drifted ("+text.List(c.Drift)+"): see kubectl monok8s diff")
		}
		if c.DriftUnknown != "" && !slices.Contains(found, c.DriftUnknown) {
			found = append(found, c.DriftUnknown)
		}
		if !c.Ready {
			found = append(found, c.Name+": "+cmp.Or(c.Problem, c.Pods))
		}
	}
	if r := site.Rollout; r != nil && r.Problem != "" {
		found = append(found, "rollout "+r.Name+": "+r.Problem)
	}
	for _, p := range site.Policies {
		if p.Stalled {
			found = append(found, "policy "+p.Name+" is stalled: "+p.Message)
		}
	}
	for _, why := range site.Unread {
		found = append(found, "the status is incomplete: "+why)
	}
	if failure := site.Webhook; failure != nil {
		found = append(found, fmt.Sprintf("notifications are not arriving (%s): %s", text.Time(failure.At), failure.Error))
	}
	return found
}

func ago(at *time.Time, now time.Time) string {
	if at == nil {
		return "never"
	}
	return duration.ShortHumanDuration(max(now.Sub(*at), 0)) + " ago"
}

// Fleet returns the lines that the status command prints for many clusters. The flagsFor callback returns the flags that a suggested
// command needs in order to use the given kubeconfig context.
func Fleet(s *screen.Screen, clusters []fleet.Cluster, flagsFor func(context string) string, now time.Time) []string {
	rows := [][]string{{"CONTEXT", "HEALTH", "DRIFT", "OS", "ROLLOUT", "FOLLOWS", "CHECKED"}}
	var notes []string
	for _, c := range clusters {
		found := []string{c.Error}
		if c.Site == nil {
			rows = append(rows, []string{c.Context, "unknown", "-", "-", "-", "-", "-"})
		} else {
			rows, found = append(rows, fleetRows(c, now)...), slices.Concat(problems(c.Site), nodeNotes(c.Site))
		}
		inContext := &screen.Screen{Width: s.Width, ClusterFlags: flagsFor(c.Context)}
		for _, note := range found {
			notes = append(notes, inContext.Fit(c.Context+": "+strings.ReplaceAll(note, "\n  ", "; "), 2)...)
		}
	}
	if len(notes) == 0 {
		return s.SplitTable(rows)
	}
	return slices.Concat(s.SplitTable(rows), []string{""}, notes)
}

func nodeNotes(site *fleet.Site) (notes []string) {
	if len(site.Behind) > 0 {
		notes = append(notes, "behind: "+text.List(site.Behind))
	}
	if len(site.Unmanaged) > 0 && len(site.Components) > 0 {
		notes = append(notes, "unmanaged: "+text.List(site.Unmanaged))
	}
	return notes
}

// fleetRows returns the table rows of one cluster. A cluster with several OS versions or policies gets extra rows for them.
func fleetRows(c fleet.Cluster, now time.Time) (rows [][]string) {
	const osColumn, followsColumn, checkedColumn = 3, 5, 6
	health, drifted, unknown := "ready", 0, false
	for _, component := range c.Components {
		drifted, unknown = drifted+len(component.Drift), unknown || component.DriftUnknown != ""
		if !component.Ready {
			health = "not ready"
		}
	}
	rows = [][]string{{c.Context, health, describeDrift(drifted, unknown), "-", "none", "-", "-"}}
	if len(c.Components) == 0 {
		rows[0][1], rows[0][2] = "not installed", "-"
	}
	if r := c.Rollout; r != nil {
		rows[0][4] = cmp.Or(Phase(r.Phase, r.Started), "waiting for the controller")
	}
	for len(rows) < max(len(c.OSVersions), len(c.Policies)) {
		rows = append(rows, make([]string, len(rows[0])))
	}
	for i, version := range slices.Sorted(maps.Keys(c.OSVersions)) {
		rows[i][osColumn] = fmt.Sprintf("%s (%d)", version, c.OSVersions[version])
	}
	for i, p := range c.Policies {
		rows[i][followsColumn] = cmp.Or(p.Follows, "reboots")
		if p.Suspended {
			rows[i][followsColumn] += " (suspended)"
		}
		if p.Action != v1alpha1.ActionReboot {
			rows[i][checkedColumn] = ago(p.LastCheckedAt, now)
		}
	}
	return rows
}

// Nodes returns the lines that the nodes command prints. The columns REBOOT and DRILL appear only if some node has a value in
// them, or if wide is set.
func Nodes(s *screen.Screen, nodes []upgrade.Node, wide bool) []string {
	const rebootColumn, drillColumn = 4, 5
	rows := [][]string{{"NODE", "ARCH", "VERSION", "IDLE SLOT", "REBOOT", "DRILL", "UPGRADABLE"}}
	for _, n := range nodes {
		reboot, upgradable := "-", "no: "+n.Reason
		if n.RebootRequired {
			reboot = "pending"
		}
		if n.Upgradable {
			upgradable = "yes"
		}
		rows = append(rows, []string{n.Name, cmp.Or(n.Architecture, "-"), cmp.Or(n.Version, "-"), cmp.Or(n.IdleVersion, "-"), reboot, describeDrill(n.LastDrill), upgradable})
	}
	if wide {
		rows[0] = slices.Insert(rows[0], rebootColumn, "KUBELET", "AGENT")
		for i, n := range nodes {
			rows[i+1] = slices.Insert(rows[i+1], rebootColumn, cmp.Or(n.Kubelet, "-"), cmp.Or(n.Agent, "-"))
		}
		return screen.Table(rows)
	}
	for _, column := range []int{drillColumn, rebootColumn} {
		if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "-" }) {
			continue
		}
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return s.FitTable(rows)
}

func describeDrill(drill v1alpha1.DrillResult) string {
	switch day := drill.At.UTC().Format(time.DateOnly); {
	case drill.At.IsZero():
		return "-"
	case drill.Passed:
		return "passed " + day
	default:
		return "failed " + day
	}
}
