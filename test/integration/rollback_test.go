package integration

import (
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func (r *rollout) rollback(args ...string) *Process {
	r.t.Helper()
	return r.run(append([]string{"upgrade", "rollback", "--yes", "--soak=0s"}, args...)...)
}

func (r *rollout) versions() string {
	return r.kubectl("get", "osnodes", "-o", "jsonpath={.items[*].status.version}").Want(0)
}

func TestARollbackTakesOnlyTheNodesThatItsUpgradeMoved(t *testing.T) {
	const third = "v1.34.99"
	r := newReadyRollout(t, "a", "b")
	r.serve()
	r.start("second", "")
	r.await("second", "Succeeded a=Succeeded b=Succeeded")
	r.startTo("third", third, "skipNodes: [b]")
	r.await("third", "Succeeded a=Succeeded b=Skipped")

	r.rollback("second").Want(2, "node a has been upgraded to "+third)
	r.rollback("typo").Want(2, `there is no upgrade "typo"`)
	r.rollback("--name=back").Want(0, "Undoes:", "upgrade third", "1 of 1 node rolled back")
	Equal(t, "versions", r.versions(), NewVersion+" "+NewVersion)
	r.rollback().Want(2, "upgrade third", "nothing to roll back")
	r.rollback("back").Want(2, "only an upgrade can be undone")
}

func TestARollbackAfterABadImageSparesTheUpgradeBefore(t *testing.T) {
	r := newReadyRollout(t, "a", "b")
	r.serve()
	r.start("good", "")
	r.await("good", "Succeeded a=Succeeded b=Succeeded")
	r.noNewPods.Store("a", true)
	r.startTo("bad", "v1.34.99", "gate: {timeout: 1s}")
	r.await("bad", "Failed a=RolledBack b=Staged")
	r.rollback().Want(2, "upgrade bad", "nothing to roll back")
	Equal(t, "versions", r.versions(), NewVersion+" "+NewVersion)
}

func TestARollbackWithNoRecordDoesNotGuess(t *testing.T) {
	r := newReadyRollout(t, "a", "b")
	Check(t, r.agents.Boot(t.Context(), "a", Boot{ID: "2", Version: "v1.34.99", Previous: NewVersion}))
	Check(t, r.agents.Boot(t.Context(), "b", Boot{ID: "2", Version: NewVersion, Previous: OldVersion}))
	r.rollback().Want(2, "no upgrade on record", "selector")
	r.rollback("--dry-run", "--skip-node=b").Want(0, "v1.34.99 -> "+NewVersion)
}

func TestARollbackAfterACanaryAbortsItsUpgrade(t *testing.T) {
	r := newReadyRollout(t, "a", "b")
	r.serve()
	r.start("u", "canary: 1")
	r.await("u", "Paused a=Succeeded b=Staged")
	r.rollback().Want(0, "upgrade u, which is aborted first", "1 of 1 node rolled back")
	r.await("u", "Aborted a=Succeeded b=Skipped")
	Equal(t, "versions", r.versions(), OldVersion+" "+OldVersion)
}

func TestARollbackEndsATrialAtOnce(t *testing.T) {
	r := newReadyRollout(t, "a", "b")
	r.serve()
	r.awaitTrial("")
	r.rollback("--name=back").Want(0, NewVersion+" -> "+OldVersion, "Succeeded")
	r.await("u", "Aborted a=RolledBack b=Skipped")
	Contains(t, r.progress("a").Status.Message, "rollback back undoes this upgrade; the node went back to "+OldVersion)
	Equal(t, "versions", r.versions(), OldVersion+" "+OldVersion)
}
