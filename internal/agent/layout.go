package agent

import (
	"context"

	"github.com/monok8s/kubectl-monok8s/internal/agent/slot"
)

// layout is what the hook reports about the slots in this boot.
type layout struct {
	features

	// `idle` and `running` are the paths of the two slots. `idle` is "" if the hook writes the slots itself. `running` is "" if the hook
	// has no "running" verb.
	idle, running string
}

func (h host) layout(ctx context.Context, has features) (l layout, err error) {
	l.features = has
	if !has.install {
		l.idle, err = h.ask(ctx, "slot")
	}
	if err == nil && has.running {
		l.running, err = h.ask(ctx, "running")
	}
	return l, err
}

// checkError is a failure of the hook's "check" verb.
type checkError struct{ error }

// checkedLayout returns the layout. If the hook has a "check" verb, checkedLayout runs that verb first. The verb fails if the board would
// be unable to fall back to its old slot.
func (h host) checkedLayout(ctx context.Context) (layout, error) {
	has, err := h.features(ctx)
	if err != nil {
		return layout{}, err
	}
	if has.check {
		if _, err := h.hook(ctx, "check"); err != nil {
			return layout{}, checkError{err}
		}
	}
	return h.layout(ctx, has)
}

// identifyIdle returns the idle slot's ID without opening the slot. If the hook writes the slots itself, the idle slot has no known path.
// The ID is then derived from the running slot's ID or, if the running slot's path is unknown too, from the running OS version.
func (r *reconciliation) identifyIdle(l layout) (slot.Info, error) {
	switch {
	case !l.install:
		return slot.Identify(r.host.root, l.idle)
	case l.running == "":
		return slot.Info{ID: "beside " + r.version}, nil
	}
	running, err := slot.Identify(r.host.root, l.running)
	return slot.Info{ID: "beside " + running.ID}, err
}

// inspectIdle opens the idle slot to describe it, and fails if the slot is in use. If the hook writes the slots itself, the slot cannot be
// opened or checked, so inspectIdle only returns the result of identifyIdle.
func (r *reconciliation) inspectIdle(l layout) (slot.Info, error) {
	if l.install {
		return r.identifyIdle(l)
	}
	return slot.Inspect(r.host.root, l.idle, l.running)
}

// idleVersion returns "" if the hook has no such verb, or the idle slot is empty.
func (h host) idleVersion(ctx context.Context, l layout) (version string) {
	if l.idleVersion {
		version, _ = h.ask(ctx, "idle-version")
	}
	return version
}
