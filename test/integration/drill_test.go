package integration

import (
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestADrillTakesOneNodeThereAndBack(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.lead()
	r.start("broken", "drill: true")
	r.await("broken", "Failed a=RolledBack", "the drill has failed")
	r.run("upgrade", "status").Want(1, "Drill broken", "did not prove that the board's deadline reboots the node", "!joined")
	r.kubectl("patch", "osupgrade/broken", "--type=merge", "-p", `{"spec":{"drill":false}}`).Want(1, "is immutable")
	r.kubectl("delete", "osupgrade/broken").Want(0)

	r.faults.Store("b", fault(func(report *v1alpha1.AgentStatus) bool {
		report.DrillPassed = report.State == v1alpha1.AgentBooted
		return true
	}))
	r.start("u", "drill: true, skipNodes: [a]")
	r.await("u", "Succeeded b=Succeeded", "the drill has passed on node b: the board's deadline rebooted the node back to "+OldVersion)
	r.run("upgrade", "status").Want(0, "1 of 1 drilled", "!no longer runs")
	r.run("nodes").Want(0, "!"+NewVersion)
	Contains(t, r.run("status").Out.String(), "!Behind")

	r.startTo("same", OldVersion, "drill: true")
	r.await("same", "Failed", "pass --reinstall")
}
