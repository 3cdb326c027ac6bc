package agent

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// This file has the handlers for the states in which no slot is armed.

func handleIdle(context.Context, *reconciliation) (time.Duration, error) { return 0, nil }

// handlePreparing does the part of a request that is possible while the node is still in service. It stages the image for an upgrade, and checks
// the idle slot for a rollback.
func handlePreparing(ctx context.Context, r *reconciliation) (time.Duration, error) {
	if !r.journal.isAbout(r.object) {
		r.journal = r.journal.begin(r.object)
	}
	switch r.journal.Action {
	case v1alpha1.ActionReboot:
		return next, r.record(ctx, staged)
	case v1alpha1.ActionRollback:
		if err := findPrevious(ctx, r); err != nil {
			return next, r.fail(ctx, err)
		}
		return next, r.record(ctx, staged)
	}
	return next, stager{r}.stage(ctx)
}

func handleStaged(ctx context.Context, r *reconciliation) (time.Duration, error) {
	if err := r.learnVersion(ctx); err != nil {
		return next, r.fail(ctx, err)
	}
	return 0, r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentStaged})
}

// handleArming accepts the reboot request, verifies the idle slot again, and records in the journal that the slot is about to be armed (selected for
// the next boot).
func handleArming(ctx context.Context, r *reconciliation) (time.Duration, error) {
	if err := r.learnVersion(ctx); err != nil {
		return next, r.fail(ctx, err)
	}
	if err := r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentRebooting}); err != nil {
		return next, err
	}
	if err := cmp.Or(prepareHook(ctx, r), verifyIdleSlot(ctx, r)); err != nil {
		return next, r.fail(ctx, err)
	}
	r.host.clearEvidence(r.journal.Action)
	records := r.host.pstore()
	r.journal.OldPstore, r.journal.OldPanic = crc32.ChecksumIEEE(records.Bytes()), lastPanic(records)
	r.journal.BootID, r.journal.FromVersion, r.journal.Trial = r.bootID, r.version, trialOf(r.object)
	if err := r.record(ctx, armed); err != nil {
		return next, r.fail(ctx, err)
	}
	return next, nil
}

// verifyIdleSlot fails unless the idle slot still holds the image that the node is about to boot. It reads the whole image back, with three
// exceptions:
//   - A plain reboot needs no check.
//   - For a rollback, findPrevious checks that the slot still holds the previous image, without reading all of it.
//   - If the hook's "install" verb wrote the slot, the hook must verify the content. This function checks only the slot's ID and, if the hook
//     has the "idle-version" verb, the slot's version.
func verifyIdleSlot(ctx context.Context, r *reconciliation) error {
	switch r.journal.Action {
	case v1alpha1.ActionReboot:
		return nil
	case v1alpha1.ActionRollback:
		return findPrevious(ctx, r)
	}
	l, err := r.host.checkedLayout(ctx)
	if err != nil {
		return err
	}
	r.journal.HadFeatures = l.any()
	switch idle, err := r.identifyIdle(l); {
	case err != nil:
		return err
	case !idle.Is(r.journal.Slot):
		return fmt.Errorf("the idle slot is now %s, but the image was staged in %s", idle.ID, r.journal.Slot)
	case l.install:
		return r.checkIdleVersion(ctx, l)
	}
	idle, err := slot.Open(r.host.root, l.idle, l.running)
	if err != nil {
		return err
	}
	defer idle.Close()
	if err = idle.Verify(ctx, r.journal.Content, r.moved); err != nil {
		r.journal.Slots.Written = slotImage{}
	}
	return err
}

// handleJournalLost rebuilds a lost journal from the agent's last status. It is called if that status shows that the agent had accepted a
// reboot request. If the journal were not rebuilt, the agent would stage the image again, and so overwrite the idle slot. That would be
// unsafe, because the running slot may be on trial, and the idle slot may hold the only good image.
func handleJournalLost(ctx context.Context, r *reconciliation) (time.Duration, error) {
	report := r.object.Status.Agent
	r.journal = r.journal.begin(r.object)
	r.journal.BootID, r.journal.FromVersion, r.journal.Trial = report.BootID, report.RunningVersion, trialOf(r.object)
	// The journal needs the boot ID and version from before the reboot. A status in the Trial state was written after the reboot, so in
	// that case take both values from spec.order.
	if order := r.object.Spec.Order; order != nil && report.State == v1alpha1.AgentTrial {
		r.journal.BootID, r.journal.FromVersion = order.BootID, order.FromVersion
	}
	if r.journal.BootID == r.bootID {
		r.journal.Failure = "the agent's journal was lost before the reboot, so the reboot was canceled"
	}
	return next, r.record(ctx, armed)
}

func handleBooted(ctx context.Context, r *reconciliation) (time.Duration, error) {
	if err := r.learnVersion(ctx); err != nil {
		return 0, r.refuse(ctx, err)
	}
	status := v1alpha1.AgentStatus{State: v1alpha1.AgentBooted, Message: r.fallbackReason(ctx)}
	if drill := r.journal.LastDrill; r.journal.Drilled {
		status.DrillPassed, status.Message = drill.Failure == "", drill.Failure
	}
	return 0, r.report(ctx, status)
}

func handleFailed(ctx context.Context, r *reconciliation) (time.Duration, error) {
	return 0, r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentFailed, Message: r.journal.Failure})
}

func handleAlreadyBack(ctx context.Context, r *reconciliation) (time.Duration, error) {
	ended := r.journal
	r.journal = ended.begin(r.object)
	r.journal.Evidence, r.journal.Datastore = ended.Evidence, ended.Datastore
	if ended.Returned {
		r.journal.Failure = ended.Failure
		return next, r.record(ctx, failed)
	}
	if r.object.Spec.GoBack.IsDrill() {
		r.journal.Drilled, r.journal.LastDrill = true, ended.Trial.drillOutcome()
	}
	return next, r.record(ctx, booted)
}
