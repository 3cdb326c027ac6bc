package component

import "time"

// OutboxKey is the key of the waiting notifications in the ConfigMap Outbox. If their JSON format changes, the new format must use a
// different key.
const OutboxKey = "outbox-1.json"

// WebhookFailure says why notifications are not arriving. The controller stores it under "failure" in the outbox, where status reads it.
type WebhookFailure struct {
	// At is when the webhook began to fail, or when an event was last dropped.
	At    time.Time `json:"at"`
	Error string    `json:"error"`
}
