package integration

import (
	"fmt"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestDeletingAnUpgradeLeavesNothingBehind(t *testing.T) {
	for name, test := range map[string]struct {
		fault  fault
		pod    bool
		during string
		after  string
	}{
		"mid-write":  {stopsBefore(v1alpha1.AgentStaged), false, "Running a=Staging b=Staging", "gone a=Skipped b=Skipped"},
		"mid-drain":  {stopsBefore(""), true, "Running a=Draining,cordoned b=Staged", "gone a=Skipped b=Skipped"},
		"unclaimed":  {stopsBefore(v1alpha1.AgentRebooting), false, "Running a=Rebooting,cordoned b=Staged", "gone a=Skipped b=Skipped"},
		"mid-reboot": {stopsBefore(v1alpha1.AgentBooted), false, "Running a=Rebooting,cordoned b=Staged", "gone a=Succeeded b=Skipped"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRollout(t, "a", "b")
			r.faults.Store("a", test.fault)
			r.faults.Store("b", test.fault)
			if test.pod {
				r.pod("web", "a", nil)
			}
			r.serve()
			r.start("u", "")
			r.stays("u", test.during)
			r.kubectl("delete", "osupgrade", "u", "--wait=false").Want(0)
			if name == "mid-reboot" {
				r.stays("u", "Running a=Rebooting,cordoned b=Skipped", "aborting")
				r.faults.Clear()
			}
			r.await("u", test.after)
			r.faults.Clear()
			r.stays("u", test.after)
			Equal(t, "finalizers", len(r.progress("a").Finalizers), 0)
			if step := r.progress("a").Spec.Step; (step == v1alpha1.StepReboot) != (name == "mid-reboot") {
				t.Fatalf("got the step %q, want %q if and only if the upgrade was deleted in mid-reboot", step, v1alpha1.StepReboot)
			}
		})
	}
}

func TestACordonOutlivesNoUpgrade(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.pod("web", "a", nil)
	first := r.serve()
	r.start("u", "")
	r.await("u", "Running a=Draining,cordoned b=Staged")
	Check(t, first.stop())
	r.kubectl("patch", "osupgrade", "u", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).Want(0)
	r.kubectl("delete", "osupgrade", "u").Want(0)
	r.serve()
	Eventually(t, func() error { return Holds(r.state("u"), "!cordoned") })
}

func TestAnUpgradeWaitsForTheNodesOfOneThatWasForcedOut(t *testing.T) {
	for _, next := range []string{"u", "another"} {
		t.Run(next, func(t *testing.T) {
			r := newRollout(t, "a", "b")
			r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
			first := r.serve()
			r.start("u", "")
			r.stays("u", "Running a=Rebooting,cordoned b=Staged")
			Check(t, first.stop())
			r.kubectl("patch", "osupgrade", "u", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).Want(0)
			r.kubectl("delete", "osupgrade", "u").Want(0)
			r.start(next, "maxUnavailable: 2")
			r.serve()
			Eventually(t, func() error {
				return Holds(r.state(next), "Queued", "the cleanup of node a, which the deleted upgrade u left behind")
			})

			r.faults.Clear()
			Eventually(t, func() error { return Holds(r.state(next), "1 of 2 nodes upgraded to "+NewVersion+", 1 skipped") })
			Eventually(t, func() error {
				return r.kubectl("get", "osupgrades,osupgradeprogresses,nodes", "-o", "yaml").Is(0, "!finalizers", "!unschedulable")
			})
		})
	}
}

func TestANodesResultOutlivesTheDeletionOfItsProgress(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.serve()
	r.start("u", "soak: 1h, reinstall: true")
	r.await("u", "Running a=Verifying b=Staged", "must stay Ready")
	first := r.progress("a")
	r.kubectl("delete", "osupgradeprogress", first.Name, "--wait=false").Want(0)
	r.stays("u", "Running a=Verifying b=Staged", "must stay Ready")

	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.editSpec(`"soak":"0s"`)
	r.stays("u", "Running a=Succeeded b=Rebooting,cordoned")
	Equal(t, "its progress object", r.progress("a").UID, first.UID)
	r.faults.Clear()
	r.await("u", "Succeeded b=Succeeded", "2 of 2 nodes upgraded")
	r.run("upgrade", "status").Want(0, "] 2 of 2 upgraded", "!Pending")
}

func TestANodeThatIsDeletedWhileItRebootsIsNoSuccess(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned b=Staged", "has not come back")
	r.kubectl("delete", "node", "a").Want(0)
	r.stays("u", "Running a=Rebooting b=Staged", "the Node object was deleted before the reboot could be verified")
	unlabeled := Node("a")
	unlabeled.Labels = nil
	Check(t, r.Create(t.Context(), unlabeled))
	r.await("u", "Running a=Rebooting b=Staged", "the reboot cannot be verified", "kubectl label node a monok8s.io/node-control=true")
	r.kubectl("label", "node", "a", "monok8s.io/node-control=true").Want(0)
	r.faults.Delete("a")

	r.await("u", "Running a=Succeeded b=Rebooting,cordoned", "has not come back")
	r.kubectl("delete", "node", "b").Want(0)
	r.editSpec(`"nodeTimeout":"1s"`)
	r.stays("u", "Failed a=Succeeded b=Failed", "the Node object was deleted")
	r.run("upgrade", "retry").Want(0)
	Eventually(t, func() error {
		return Holds(fmt.Sprint(r.progress("b").Status.Attempt, r.progress("b").Status.Phase), "2Failed")
	})
	r.stays("u", "Failed a=Succeeded b=Failed", "the Node object was deleted")
	r.run("upgrade", "skip", "--node=b").Want(0)
	r.await("u", "Succeeded a=Succeeded b=Skipped", "the new slot was not confirmed on b")
}

func TestAControlPlaneNodeThatRegistersAgainWithNoRoleStillGoesAlone(t *testing.T) {
	r := newRollout(t, "master1", "master2")
	r.faults.Store("master1", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "maxUnavailable: 2")
	r.await("u", "Running master1=Rebooting,cordoned master2=Staged", "has not come back")
	r.kubectl("delete", "node", "master1").Want(0)
	unlabeled := Node("master1")
	unlabeled.Labels = nil
	Check(t, r.Create(t.Context(), unlabeled))
	r.stays("u", "Running master1=Rebooting master2=Staged", "kubectl label node master1")
}
