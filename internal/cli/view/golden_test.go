package view

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/fleet"
	"github.com/monok8s/kubectl-monok8s/internal/cli/install"
	"github.com/monok8s/kubectl-monok8s/internal/cli/screen"
	"github.com/monok8s/kubectl-monok8s/internal/cli/upgrade"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	oldVersion, newVersion = "v1.34.3+k3s2", "v1.35.3+k3s1"
	fallback               = "the node came back with " + oldVersion + ", not " + newVersion + ": the new image booted, but its kubelet was not running at the board's deadline"
	halt                   = "halted by node quarry-worker-2 (RolledBack): " + fallback
)

var now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func haltedSite() *fleet.Site {
	const image = "localhost/monok8s/node-control:v1.2.0"
	return &fleet.Site{
		Status: &install.Status{
			Namespace: "mono-system", PluginVersion: "v1.2.0",
			Components: []install.ComponentStatus{
				{Name: "controller", Image: image, Ready: true, Count: "1/1", Drift: []string{"deployment/monok8s-controller"}},
				{Name: "agent", Image: image, Ready: true, Count: "3/3"},
			},
		},
		Leader:     "monok8s-controller-7d9c6b5f4-x2x7k",
		Rollout:    &fleet.RolloutStatus{Name: "default-7", Phase: v1alpha1.UpgradeFailed, Started: true, Message: halt, Problem: "it is halted: see kubectl monok8s upgrade status"},
		OSVersions: map[string]int{oldVersion: 2, newVersion: 1},
		Policies:   []fleet.Policy{{Name: "default", Follows: "stable", Message: "upgrade default-7 is halted", LastCheckedAt: new(now.Add(-12 * time.Minute))}},
		Behind:     []string{"quarry-worker-2", "quarry-server"},
	}
}

func planLines(s *screen.Screen) []string {
	minutes := func(n time.Duration) *metav1.Duration { return &metav1.Duration{Duration: n * time.Minute} }
	spec := v1alpha1.OSUpgradeSpec{Version: newVersion}
	spec.Soak, spec.Gate.Timeout, spec.Drain.Timeout, spec.NodeTimeout = minutes(2), minutes(10), minutes(10), minutes(30)
	node := func(name string, controlPlane bool) upgrade.PreviewNode {
		return upgrade.PreviewNode{
			Node: upgrade.Node{Name: name, Architecture: "arm64", Version: oldVersion}, Target: v1alpha1.Image{Version: newVersion},
			ControlPlane: controlPlane, PointOfNoReturn: controlPlane,
		}
	}
	preview := &upgrade.Preview{
		Nodes: []upgrade.PreviewNode{node("quarry-server", true), node("quarry-worker-1", false)}, Budget: 1,
		Coverage: &gate.Coverage{Watched: []string{"daemonset kube-system/svclb-traefik", "deployment kube-system/coredns", "deployment weighbridge/api"}, Ignored: []string{"deployment weighbridge/importer"}},
	}
	lines, warnings := Plan(s, spec, preview, "quarry", [][]string{{"Image:", "https://os.example/monok8s-v1.35.3-arm64.img.zst, 206 MiB"}, {"Download:", Download(upgrade.Download{Bytes: 21 << 20})}})
	for _, warning := range warnings {
		lines = append(lines, s.Fit("warning: "+warning, 2)...)
	}
	return lines
}

func TestGoldenViewsFitIn80Columns(t *testing.T) {
	s := &screen.Screen{Width: 80, ClusterFlags: "--context quarry"}
	healthy := haltedSite()
	healthy.Components, healthy.Rollout.Phase, healthy.Rollout.Problem = healthy.Components[1:], v1alpha1.UpgradeSucceeded, ""
	healthy.OSVersions, healthy.Behind = map[string]int{newVersion: 3}, nil
	clusters := []fleet.Cluster{
		{Context: "harbour", Site: healthy}, {Context: "quarry-north-pit", Site: haltedSite()},
		{Context: "ridge", Error: "cannot reach the API server at https://ridge.example:6443: nothing has arrived for 25s"},
	}
	for name, lines := range map[string][]string{
		"status": Site(s, haltedSite(), now),
		"fleet":  Fleet(s, clusters, func(context string) string { return "--context " + context }, now),
		"plan":   planLines(s),
		"nodes": Nodes(s, []upgrade.Node{
			{Name: "quarry-server", Architecture: "arm64", Version: oldVersion, Upgradable: true, RebootRequired: true},
			{Name: "quarry-worker-1", Architecture: "arm64", Version: newVersion, IdleVersion: oldVersion, Reason: "the agent is from a different build than the controller: run kubectl monok8s install"},
		}, false),
		"rollout": Rollout(s, upgrade.View{
			Name: "default-7", Action: v1alpha1.ActionUpgrade, Version: newVersion, Phase: v1alpha1.UpgradeFailed, Started: true, Message: halt, Total: 2, Succeeded: 1,
			Nodes: []upgrade.NodeView{
				{Name: "quarry-worker-2", Phase: v1alpha1.NodeRolledBack, Version: oldVersion, Message: fallback},
				{Name: "quarry-worker-1", Phase: v1alpha1.NodeSucceeded, Version: newVersion},
			},
			Next: []upgrade.Advice{{Purpose: "To collect the logs that the node has kept of the failed boot", Command: "kubectl monok8s report --node quarry-worker-2"}},
		}),
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Golden(t, "testdata/"+name+".txt", strings.Join(lines, "\n")+"\n")
			for _, line := range lines {
				if utf8.RuneCountInString(line) > s.Width {
					t.Errorf("this line is wider than %d columns: %s", s.Width, line)
				}
			}
		})
	}
}
