package agent

import (
	"context"
	"fmt"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
)

// findPrevious fails unless the idle slot still holds the previous image, and that image has the version that the rollback asks for. It
// sets journal.Slot to the idle slot's ID.
func findPrevious(ctx context.Context, r *reconciliation) error {
	if err := r.learnVersion(ctx); err != nil {
		return err
	}
	l, err := r.host.checkedLayout(ctx)
	if err != nil {
		return err
	}
	idle, err := r.inspectIdle(l)
	if err != nil {
		return err
	}
	if slots := r.journal.Slots; !slots.previous(idle, r.version) || !releases.SameVersion(slots.Other.Version, r.journal.Version) {
		return fmt.Errorf("cannot roll back: the idle slot does not hold %s, or has changed since the last upgrade", r.journal.Version)
	}
	r.journal.Slot = idle.ID
	return r.checkIdleVersion(ctx, l)
}

// recordPreviousHead records a checksum of the first bytes of the slot that the node ran before the upgrade, so that a later write to that
// slot can be detected. Errors are ignored, because they must not keep the running slot from being confirmed.
func recordPreviousHead(ctx context.Context, r *reconciliation, has features) {
	if l, err := r.host.layout(ctx, has); err == nil {
		if idle, err := r.inspectIdle(l); err == nil && idle.ID != r.journal.Slots.ID {
			r.journal.Slots.OtherHead = idle.Head
		}
	}
}
