package upgrade

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestAViewHasTroubleFirstAndAnEstimate(t *testing.T) {
	began := metav1.Now()
	u := &v1alpha1.OSUpgrade{Status: v1alpha1.OSUpgradeStatus{Phase: v1alpha1.UpgradeRunning, StartedAt: &began, Nodes: []string{"a", "b", "c"}}}
	w := rollout.World{Now: began.Add(time.Minute), Upgrades: map[string]*v1alpha1.OSUpgrade{"u": u}, Progress: map[string]*v1alpha1.OSUpgradeProgress{}}
	for node, phase := range map[string]v1alpha1.NodePhase{"a": v1alpha1.NodeSucceeded, "c": v1alpha1.NodeFailed} {
		w.Progress[rollout.ProgressName(u, node)] = &v1alpha1.OSUpgradeProgress{
			Spec:   v1alpha1.OSUpgradeProgressSpec{NodeName: node, Attempt: 1, Order: &v1alpha1.RebootOrder{At: began}},
			Status: v1alpha1.OSUpgradeProgressStatus{Phase: phase},
		}
	}
	view := testenv.Must(describe(w, "u"))(t)
	testenv.Equal(t, "rows", fmt.Sprint(view.Nodes[0].Name, view.Nodes[1].Name, view.Nodes[2].Name), "cba")
	testenv.Equal(t, "seconds left", view.SecondsLeft, 120)
	testenv.Equal(t, "seconds left in an outage", view.during("away").SecondsLeft, 0)
}

func TestANodeThatHasJustBootedDoesNotShowItsKubeletsVersion(t *testing.T) {
	u := &v1alpha1.OSUpgrade{Status: v1alpha1.OSUpgradeStatus{Phase: v1alpha1.UpgradeRunning, StartedAt: new(metav1.Now()), Nodes: []string{"a"}}}
	osNode := &v1alpha1.OSNode{Status: v1alpha1.OSNodeStatus{BootID: "first", Version: "2026.1"}}
	w := rollout.World{
		Upgrades: map[string]*v1alpha1.OSUpgrade{"u": u}, OSNodes: map[string]*v1alpha1.OSNode{"a": osNode},
		Nodes: map[string]*corev1.Node{"a": {Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{BootID: "second", KubeletVersion: "v1.34.3"}}}},
	}
	testenv.Equal(t, "the version before the agent reports", testenv.Must(describe(w, "u"))(t).Nodes[0].Version, "")
	osNode.Status.BootID = "second"
	testenv.Equal(t, "the version after the agent reports", testenv.Must(describe(w, "u"))(t).Nodes[0].Version, "2026.1")
}
