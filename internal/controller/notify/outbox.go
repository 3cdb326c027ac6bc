package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	// maxPending is the maximum number of undelivered events. It keeps the outbox well within the size limit of a ConfigMap. If more events
	// are pending, the oldest are dropped.
	maxPending = 200
)

// outbox is the notifier's state that must survive a restart of the controller.
type outbox struct {
	// Seen holds the IDs of the events that have already been queued, so that they are not queued again. Events are derived from the
	// statuses of upgrades, progress objects and policies. An ID is kept for as long as one of those statuses still produces that event.
	Seen []string `json:"seen,omitempty"`
	// Pending holds the events that the webhook has yet to accept, oldest first.
	Pending []Event `json:"pending,omitempty"`
	// Failure is set while the webhook does not accept events.
	Failure *component.WebhookFailure `json:"failure,omitempty"`
}

// delivery is the outcome of an attempt to send one event. The zero value stands for no attempt.
type delivery struct {
	id  string
	err error
	// isLast is set if the event is not tried again.
	isLast bool
}

// note removes an event that is done with, and records whether the webhook works.
func (o *outbox) note(d delivery, now time.Time) {
	if d.isLast {
		o.Pending = slices.DeleteFunc(o.Pending, func(e Event) bool { return e.ID == d.id })
	}
	// With nothing to send, nothing can show that the webhook has been mended.
	const rememberFor = 24 * time.Hour
	switch {
	case d.err != nil && (o.Failure == nil || d.isLast):
		o.Failure = &component.WebhookFailure{At: now.UTC().Truncate(time.Second), Error: text.Clip(d.err.Error(), 300)}
	case d.err == nil && d.id != "", o.Failure != nil && len(o.Pending) == 0 && now.Sub(o.Failure.At) > rememberFor:
		o.Failure = nil
	}
}

// readOutbox decodes the stored outbox. If the ConfigMap holds no outbox yet, the events that are older than the ConfigMap are marked as
// seen, so that events from before notifications were enabled are not sent.
func readOutbox(stored *corev1.ConfigMap, current []Event) (o outbox, err error) {
	data, used := stored.Data[component.OutboxKey]
	if !used {
		for _, e := range current {
			if e.Time.Before(stored.CreationTimestamp.Time) {
				o.Seen = append(o.Seen, e.ID)
			}
		}
	} else if err := json.Unmarshal([]byte(data), &o); err != nil {
		return o, fmt.Errorf("the ConfigMap %s is damaged (delete it, and run kubectl monok8s install to recreate it): %w", stored.Name, err)
	}
	return o, nil
}

// queue appends to o.Pending the current events that are not in o.Seen, and then replaces o.Seen with the IDs of the current events. It
// returns how many of the oldest pending events it dropped to stay within maxPending.
func (o *outbox) queue(current []Event) (dropped int) {
	// Event times are in whole seconds. Events within the same second are sorted by their kind, in this order.
	order := []string{refused, started, wentBack, halted, paused, succeeded, stalled, recovered}
	slices.SortFunc(current, func(a, b Event) int {
		return cmp.Or(a.Time.Compare(b.Time), slices.Index(order, a.Event)-slices.Index(order, b.Event), cmp.Compare(a.ID, b.ID))
	})
	var seen []string
	for _, e := range slices.CompactFunc(current, func(a, b Event) bool { return a.ID == b.ID }) {
		if !slices.Contains(o.Seen, e.ID) {
			o.Pending = append(o.Pending, e)
		}
		seen = append(seen, e.ID)
	}
	dropped = max(len(o.Pending)-maxPending, 0)
	o.Seen, o.Pending = seen, o.Pending[dropped:]
	return dropped
}
