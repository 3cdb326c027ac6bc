package agent

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// handleConfirming waits until nodeWorks returns true, then makes the running slot permanent and ends the attempt. It is called after the reboot,
// whether the node runs the new slot or has fallen back to the old slot.
func handleConfirming(ctx context.Context, r *reconciliation) (time.Duration, error) {
	if works, requeueAfter, err := nodeWorks(ctx, r); !works {
		return requeueAfter, err
	}
	if err := r.run(ctx, "confirm"); err != nil {
		return 10 * poll, r.refuse(ctx, err)
	}
	if r.journal.FellBack {
		weighEvidence(ctx, r)
	}
	// If the old and the new image have the same version, the controller cannot tell a fallback from a success, so the agent must report
	// the fallback as a failure.
	if r.journal.FellBack && releases.SameVersion(r.journal.FromVersion, r.journal.Version) {
		r.journal.Failure = cmp.Or(r.journal.Failure, strings.TrimSuffix("the node fell back to its old slot: "+r.fallbackReason(ctx), ": "))
	}
	if r.journal.Failure != "" {
		return next, r.record(ctx, failed)
	}
	return next, r.record(ctx, booted)
}

// nodeWorks reports whether the node passes two checks: the Node is Ready with the current boot ID, and checkBoot returns no error. If the
// node does not work yet, requeueAfter says when to check again.
func nodeWorks(ctx context.Context, r *reconciliation) (works bool, requeueAfter time.Duration, err error) {
	var node corev1.Node
	if err := r.client.Get(ctx, client.ObjectKey{Name: r.NodeName}, &node); err != nil {
		return false, 0, err
	}
	if node.Status.NodeInfo.BootID != r.bootID || !component.NodeReady(&node) {
		return false, poll, nil
	}
	if err := checkBoot(ctx, r); err != nil {
		return false, 10 * poll, r.refuse(ctx, err)
	}
	return true, 0, nil
}

// checkBoot returns an error if the running slot must not be confirmed yet, for example because the board's health check fails. It also
// sets journal.FellBack. Nothing is checked after a plain reboot. The health check is skipped after a fallback, because there is no other
// slot to fall back to.
func checkBoot(ctx context.Context, r *reconciliation) (err error) {
	if r.plainReboot() {
		return nil
	}
	if r.journal.FellBack, err = runsOldSlot(ctx, r); err != nil || r.journal.FellBack || noteReturn(ctx, r) {
		return err
	}
	has, err := r.host.features(ctx)
	switch {
	case err != nil:
		return err
	case has.refusal != nil && r.journal.HadFeatures:
		// The old image's hook listed optional verbs, but the new image's hook fails when asked for that list, so the new hook is broken.
		// Do not treat it as a hook without optional verbs: if it has a health check, the slot would be confirmed without that check.
		return has.refusal
	case r.journal.Action != v1alpha1.ActionRollback:
		// Record a checksum of the first bytes of the slot that the node ran before, so that a later rollback can detect changes to those
		// bytes.
		//
		// Skip this during a rollback. If the rollback has failed, the idle slot is still the slot that it tried to boot, and that slot may
		// have been modified. A new checksum would be taken from the modified bytes, and would hide the change from the next rollback.
		recordPreviousHead(ctx, r, has)
	}
	if has.healthy {
		return testHealth(ctx, r)
	}
	return nil
}

// runsOldSlot reports whether the node has fallen back. It compares slots as well as versions, because a new image may have the same
// version as the old image.
func runsOldSlot(ctx context.Context, r *reconciliation) (bool, error) {
	if err := r.learnVersion(ctx); err != nil || r.version != r.journal.FromVersion {
		return false, err
	}
	// A journal that recoverJournal has rebuilt does not name the slot, so only the versions can be compared.
	if r.journal.Slot == "" {
		return !releases.SameVersion(r.journal.FromVersion, r.journal.Version), nil
	}
	has, err := r.host.features(ctx)
	if err != nil {
		return false, err
	}
	l, err := r.host.layout(ctx, has)
	if err != nil {
		return false, err
	}
	idle, err := r.identifyIdle(l)
	return idle.Is(r.journal.Slot), err
}

// testHealth runs the board's health check. It saves the first failure in the journal, so that the agent can report that failure if the
// node later falls back. A successful check clears the saved failure.
func testHealth(ctx context.Context, r *reconciliation) error {
	_, err := r.host.hook(ctx, "healthy")
	if err == nil {
		r.journal.Unhealthy = ""
	} else if r.journal.Unhealthy == "" {
		r.journal.Unhealthy = err.Error()
		return errors.Join(err, r.record(ctx, armed))
	}
	return err
}
