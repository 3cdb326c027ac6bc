package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// rebootTimeoutFactor is how long the agent waits for the node to go down after the reboot command, as a multiple of the hook timeout.
const rebootTimeoutFactor = 10

// handleRebooting activates the idle slot and reboots the node. If the agent restarts before the reboot, it may run the hook's "activate"
// and "reboot" verbs again, but the node still reboots only once.
func handleRebooting(ctx context.Context, r *reconciliation) (time.Duration, error) {
	callOff := func(why string) (time.Duration, error) {
		r.journal.Failure = why
		return handleDisarming(ctx, r)
	}
	if !r.rebootAsked.IsZero() {
		timeout := rebootTimeoutFactor * r.host.hookTimeout
		if time.Since(r.rebootAsked) < timeout {
			return poll, nil
		}
		return callOff(fmt.Sprintf("the node did not reboot within %s of the reboot command", timeout))
	}
	// Refresh the cache, to check that the reboot is still wanted. The controller may have withdrawn the request after a timeout, and
	// pods may be running on the node again.
	if err := r.objects.Refresh(ctx); err != nil {
		return 0, err
	}
	if !wanted(r.choose()) {
		return callOff("the reboot request was canceled")
	}
	if err := r.run(ctx, "activate", strings.Fields(r.journal.Datastore.Mode)...); err != nil {
		return callOff(err.Error())
	}
	if err := r.run(ctx, "reboot"); !rebootIsUnderWay(ctx, err) {
		return callOff(err.Error())
	}
	r.rebootAsked = time.Now()
	return poll, nil
}

// handleDisarming fails the attempt. Confirming the running slot disarms the idle slot, so that a later, unplanned reboot does not boot the
// new image.
func handleDisarming(ctx context.Context, r *reconciliation) (time.Duration, error) {
	r.rebootAsked = time.Time{}
	if err := errors.Join(r.record(ctx, armed), r.run(ctx, "confirm")); err != nil {
		return 10 * poll, r.refuse(ctx, fmt.Errorf("%s; the next reboot may still boot the image in the idle slot, because the agent could not deactivate that slot: %w", r.journal.Failure, err))
	}
	return next, r.record(ctx, failed)
}
