//go:build linux && !unit

package agent

import (
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestADrillPassesOnlyIfTheBoardComesBackWithoutTheAgent(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, test := range []struct {
		name          string
		seconds       int64
		boardReboots  bool
		agentsReboots int
		message       string
	}{
		{"the deadline comes", 3600, true, 1, ""},
		{"the deadline is disabled", 2, false, 2, "the board's deadline did not reboot the node within 2s"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBoard(t, c)
			p := b.beginTrial()
			b.edit(p, func() {
				p.Spec.Attempt, p.Spec.Step, p.Spec.Order = 2, stage, nil
				p.Spec.GoBack = &v1alpha1.GoBack{Version: OldVersion, Cause: "a drill", AwaitDeadlineSeconds: test.seconds}
			})
			b.edit(p, func() { p.Spec.Step = reboot })
			if test.boardReboots {
				b.await(p, "Rebooting", "waiting up to 1h0m0s for the board's deadline")
				Throughout(t, 2*poll, func() error { return Holds(fmt.Sprintf("%d reboot", b.calls("reboot")), "1 reboot") })
				b.restart(true)
			}
			b.await(p, "Booted "+OldVersion, test.message)
			b.wantSlots("a", "a")
			Equal(t, "calls of reboot", b.calls("reboot"), test.agentsReboots)
			Equal(t, "drillPassed", p.Status.Agent.DrillPassed, test.boardReboots)
			Eventually(t, func() error {
				var osNode v1alpha1.OSNode
				Check(t, b.Get(t.Context(), client.ObjectKey{Name: b.node}, &osNode))
				drill := osNode.Status.LastDrill
				return Holds(fmt.Sprintf("passed: %t, dated: %t", drill.Passed, !drill.At.IsZero()), fmt.Sprintf("passed: %t, dated: true", test.boardReboots))
			})
		})
	}
}
