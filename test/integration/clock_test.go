package integration

import (
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// keepsClock calls the function `meddle`, and fails the test if that call changes Status.Since in node a's progress object. Timeouts and
// the soak count from that time.
func (r *rollout) keepsClock(meddle func()) {
	r.t.Helper()
	since := r.progress("a").Status.Since.Time
	meddle()
	Equal(r.t, "the start of the limit", r.progress("a").Status.Since.Time, since)
}

func TestEditingTheSoakDoesNotRestartIt(t *testing.T) {
	r := newRollout(t, "a")
	r.serve()
	r.start("u", "soak: 1h")
	r.await("u", "Running a=Verifying", "Ready for 1h")
	r.keepsClock(func() {
		r.editSpec(`"soak":"2h"`)
		r.await("u", "Running a=Verifying", "Ready for 2h")
	})
}

func TestAnUncordonDoesNotRestartTheDrainsLimit(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.pod("web", "a", nil)
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Draining,cordoned b=Staged", "to stop")
	r.keepsClock(func() {
		r.kubectl("uncordon", "a").Want(0)
		r.stays("u", "Running a=Draining,cordoned b=Staged")
	})
	// While the upgrade is paused, the controller does not cordon a node again after an admin has uncordoned it.
	r.run("upgrade", "pause").Want(0)
	r.kubectl("uncordon", "a").Want(0)
	r.stays("u", "Paused a=Staged b=Staged")
}

func TestAPauseDoesNotRestartTheWaitForAJob(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.cronJob("quiet")
	r.serve()
	r.start("u", "beforeNode: quiet")
	r.await("u", "Running a=Staged b=Staged", "quiet")
	r.keepsClock(func() {
		r.run("upgrade", "pause").Want(0)
		r.await("u", "Paused a=Staged b=Staged", "paused")
		r.run("upgrade", "resume").Want(0)
		r.await("u", "Running a=Staged b=Staged", "quiet")
	})
}
