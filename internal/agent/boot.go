package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// rebootTimeoutFactor is how long the agent waits for the node to go down after the reboot command, as a multiple of the hook timeout.
const rebootTimeoutFactor = 10

// arm accepts the reboot request, verifies the idle slot again, and records in the journal that the slot is about to be armed (selected for
// the next boot).
func (r *reconciliation) arm(ctx context.Context) error {
	if err := r.learnVersion(ctx); err != nil {
		return r.fail(ctx, err)
	}
	if err := r.report(ctx, v1alpha1.AgentStatus{State: v1alpha1.AgentRebooting}); err != nil {
		return err
	}
	if err := r.verifyIdleSlot(ctx); err != nil {
		return r.fail(ctx, err)
	}
	r.host.clearEvidence(r.journal.Action)
	r.journal.OldPstore = crc32.ChecksumIEEE(r.host.pstore().Bytes())
	r.journal.BootID, r.journal.FromVersion, r.journal.Trial = r.bootID, r.version, trialOf(r.object)
	if err := r.record(ctx, armed); err != nil {
		return r.fail(ctx, err)
	}
	return nil
}

// verifyIdleSlot fails unless the idle slot still holds the image that the node is about to boot. It reads the whole image back, with three
// exceptions:
//   - A plain reboot needs no check.
//   - For a rollback, findPrevious checks that the slot still holds the previous image, without reading all of it.
//   - If the hook's "install" verb wrote the slot, the hook must verify the content. This method checks only the slot's ID and, if the hook
//     has the "idle-version" verb, the slot's version.
func (r *reconciliation) verifyIdleSlot(ctx context.Context) error {
	switch r.journal.Action {
	case v1alpha1.ActionReboot:
		return nil
	case v1alpha1.ActionRollback:
		return r.findPrevious(ctx)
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

// reboot activates the idle slot and reboots the node. It is called while the journal's step is "armed" and the node has not yet rebooted.
// If the agent restarts before the reboot, it may run the hook's "activate" and "reboot" verbs again, but the node still reboots only once.
// If the reboot fails, times out or is canceled, this method disarms the slot and fails the attempt.
func (r *reconciliation) reboot(ctx context.Context) (time.Duration, error) {
	if !r.rebootAsked.IsZero() {
		timeout := rebootTimeoutFactor * r.host.hookTimeout
		if time.Since(r.rebootAsked) < timeout {
			return poll, nil
		}
		r.journal.Failure = fmt.Sprintf("the node did not reboot within %s of the reboot command", timeout)
	}
	if r.journal.Failure == "" {
		// Refresh the cache, to check that the reboot is still wanted. The controller may have withdrawn the request after a timeout, and
		// pods may be running on the node again.
		if err := r.objects.Refresh(ctx); err != nil {
			return 0, err
		}
		if !wanted(r.choose()) {
			r.journal.Failure = "the reboot request was canceled"
		} else if err := r.run(ctx, "activate"); err != nil {
			r.journal.Failure = err.Error()
		} else if err := r.run(ctx, "reboot"); rebootIsUnderWay(ctx, err) {
			r.rebootAsked = time.Now()
			return poll, nil
		} else {
			r.journal.Failure = err.Error()
		}
	}

	// The reboot will not happen. Confirming the running slot disarms the idle slot, so that a later, unplanned reboot does not boot the
	// new image.
	r.rebootAsked = time.Time{}
	if err := errors.Join(r.record(ctx, armed), r.run(ctx, "confirm")); err != nil {
		return 10 * poll, r.refuse(ctx, fmt.Errorf("%s; the next reboot may still boot the image in the idle slot, because the agent could not deactivate that slot: %w", r.journal.Failure, err))
	}
	return next, r.record(ctx, failed)
}

// confirm waits until nodeWorks returns true, then makes the running slot permanent and ends the attempt. It is called after the reboot,
// whether the node runs the new slot or has fallen back to the old slot.
func (r *reconciliation) confirm(ctx context.Context) (time.Duration, error) {
	if works, requeueAfter, err := r.nodeWorks(ctx); !works {
		return requeueAfter, err
	}
	if err := r.run(ctx, "confirm"); err != nil {
		return 10 * poll, r.refuse(ctx, err)
	}
	if r.journal.FellBack {
		r.keepPstore(ctx)
	}
	// If the old and the new image have the same version, the controller cannot tell a fallback from a success, so the agent must report
	// the fallback as a failure.
	if r.journal.FellBack && rollout.SameVersion(r.journal.FromVersion, r.journal.Version) {
		r.journal.Failure = cmp.Or(r.journal.Failure, strings.TrimSuffix("the node fell back to its old slot: "+r.fallbackReason(), ": "))
	}
	if r.journal.Failure != "" {
		return next, r.record(ctx, failed)
	}
	return next, r.record(ctx, booted)
}

// nodeWorks reports whether the node passes two checks: the Node is Ready with the current boot ID, and checkBoot returns no error. If the
// node does not work yet, requeueAfter says when to check again.
func (r *reconciliation) nodeWorks(ctx context.Context) (works bool, requeueAfter time.Duration, err error) {
	var node corev1.Node
	if err := r.client.Get(ctx, client.ObjectKey{Name: r.NodeName}, &node); err != nil {
		return false, 0, err
	}
	if node.Status.NodeInfo.BootID != r.bootID || !rollout.Ready(&node) {
		return false, poll, nil
	}
	if err := r.checkBoot(ctx); err != nil {
		return false, 10 * poll, r.refuse(ctx, err)
	}
	return true, 0, nil
}

// checkBoot returns an error if the running slot must not be confirmed yet, for example because the board's health check fails. It also
// sets journal.FellBack. Nothing is checked after a plain reboot. The health check is skipped after a fallback, because there is no other
// slot to fall back to.
func (r *reconciliation) checkBoot(ctx context.Context) (err error) {
	if r.plainReboot() {
		return nil
	}
	if r.journal.FellBack, err = r.runsOldSlot(ctx); err != nil || r.journal.FellBack {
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
		r.recordPreviousHead(ctx, has)
	}
	if has.healthy {
		return r.testHealth(ctx)
	}
	return nil
}

// runsOldSlot reports whether the node has fallen back. It compares slots as well as versions, because a new image may have the same
// version as the old image.
func (r *reconciliation) runsOldSlot(ctx context.Context) (bool, error) {
	if err := r.learnVersion(ctx); err != nil || r.version != r.journal.FromVersion {
		return false, err
	}
	// A journal that recoverJournal has rebuilt does not name the slot, so only the versions can be compared.
	if r.journal.Slot == "" {
		return !rollout.SameVersion(r.journal.FromVersion, r.journal.Version), nil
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
func (r *reconciliation) testHealth(ctx context.Context) error {
	_, err := r.host.hook(ctx, "healthy")
	if err == nil {
		r.journal.Unhealthy = ""
	} else if r.journal.Unhealthy == "" {
		r.journal.Unhealthy = err.Error()
		return errors.Join(err, r.record(ctx, armed))
	}
	return err
}

// recoverJournal rebuilds a lost journal from the agent's last status. It is called if that status shows that the agent had accepted a
// reboot request. If the journal were not rebuilt, the agent would stage the image again, and so overwrite the idle slot. That would be
// unsafe, because the running slot may be on trial, and the idle slot may hold the only good image.
func (r *reconciliation) recoverJournal(ctx context.Context) error {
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
	return r.record(ctx, armed)
}

func (r *reconciliation) reportBoot(ctx context.Context) error {
	if err := r.learnVersion(ctx); err != nil {
		return r.refuse(ctx, err)
	}
	status := v1alpha1.AgentStatus{State: v1alpha1.AgentBooted, Message: r.fallbackReason()}
	if drill := r.journal.LastDrill; r.journal.Drilled {
		status.DrillPassed, status.Message = drill.Failure == "", drill.Failure
	}
	return r.report(ctx, status)
}

// run calls a hook verb that changes the node. For a plain reboot (ActionReboot), run skips every verb except "reboot", so that the slots
// are not touched.
func (r *reconciliation) run(ctx context.Context, verb string, args ...string) error {
	if r.plainReboot() && verb != "reboot" {
		return nil
	}
	r.Logger.InfoContext(ctx, "running the boot hook", "verb", verb)
	return r.act("hook "+verb, func() error {
		_, err := r.host.hook(ctx, verb, args...)
		if r.plainReboot() && errors.Is(err, errNoHook) {
			return r.host.reboot(ctx)
		}
		return err
	})
}
