package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	// outboxKey is the key of the outbox in the ConfigMap's data. If the outbox's JSON format changes, the new format must use a different
	// key.
	outboxKey = "outbox-1.json"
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
	Pending []event `json:"pending,omitempty"`
}

// readOutbox decodes the stored outbox. If the ConfigMap holds no outbox yet, the events that are older than the ConfigMap are marked as
// seen, so that events from before notifications were enabled are not sent.
func readOutbox(stored *corev1.ConfigMap, current []event) (o outbox, err error) {
	data, used := stored.Data[outboxKey]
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
func (o *outbox) queue(current []event) (dropped int) {
	// Event times are in whole seconds. Events within the same second are sorted by their kind, in this order.
	order := []string{refused, started, wentBack, halted, succeeded, stalled}
	slices.SortFunc(current, func(a, b event) int {
		return cmp.Or(a.Time.Compare(b.Time), slices.Index(order, a.Event)-slices.Index(order, b.Event), cmp.Compare(a.ID, b.ID))
	})
	var seen []string
	for _, e := range slices.CompactFunc(current, func(a, b event) bool { return a.ID == b.ID }) {
		if !slices.Contains(o.Seen, e.ID) {
			o.Pending = append(o.Pending, e)
		}
		seen = append(seen, e.ID)
	}
	dropped = max(len(o.Pending)-maxPending, 0)
	o.Seen, o.Pending = seen, o.Pending[dropped:]
	return dropped
}
