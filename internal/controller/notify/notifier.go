package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/download"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
)

const (
	// scanInterval is how often the cached statuses are searched for new events. The search sends no request.
	scanInterval = time.Second
	// maxBackoff is the longest pause between two attempts to reach a webhook that is down.
	maxBackoff = time.Minute
)

// Notifier delivers each event at least once, and in order. It runs concurrently with the reconciler,
// which never waits for a delivery.
type Notifier struct {
	client  *kube.Client
	cache   *cache.Cache
	key     client.ObjectKey
	webhook webhook
	log     *slog.Logger
	pending atomic.Int64

	mu sync.Mutex
	// noticed holds, by ID, the events that Notice has seen and the stored outbox may lack.
	noticed map[string]event

	// stored is the outbox's ConfigMap as it was last read or written, or nil. Only Run uses it.
	stored *corev1.ConfigMap
}

// New returns a notifier for the webhook whose Secret is mounted in secretDir.
func New(c *kube.Client, objects *cache.Cache, namespace, secretDir string, log *slog.Logger) *Notifier {
	return &Notifier{
		client: c, cache: objects, key: client.ObjectKey{Namespace: namespace, Name: component.Outbox}, log: log,
		webhook: webhook{secretDir: secretDir, transport: download.NewTransport(nil)}, noticed: map[string]event{},
	}
}

// Notice remembers the events in a status that has just been written. The next scan could miss a
// short-lived event, such as the halt of a rollout that is retried at once.
func (n *Notifier) Notice(o client.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range eventsOf(o) {
		n.noticed[e.ID] = e
	}
}

// Pending returns how many events wait for the webhook. It is 0 on a replica that does not lead.
func (n *Notifier) Pending() int { return int(n.pending.Load()) }

// Run queues and delivers events until ctx ends. Only the leader may call it.
func (n *Notifier) Run(ctx context.Context) {
	defer n.webhook.transport.CloseIdleConnections()
	defer n.pending.Store(0)
	n.stored = nil // another leader may have written the outbox since our last term
	var retryAt time.Time
	backoff := scanInterval
	for ctx.Err() == nil {
		pause := scanInterval
		next, err := n.update(ctx, "")
		for err == nil && next != nil && !time.Now().Before(retryAt) {
			if sendErr := n.webhook.send(ctx, *next); sendErr != nil {
				n.log.WarnContext(ctx, "a notification was not delivered, and will be tried again", "event", next.Event, "id", next.ID, "error", sendErr)
				retryAt, backoff = time.Now().Add(backoff), min(2*backoff, maxBackoff)
				break
			}
			n.log.InfoContext(ctx, "notification delivered", "event", next.Event, "id", next.ID)
			backoff = scanInterval
			next, err = n.update(ctx, next.ID)
		}
		if err != nil && ctx.Err() == nil {
			n.log.WarnContext(ctx, "notifications are held up", "error", err)
			n.stored, pause = nil, 10*scanInterval
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// update adds any new events to the outbox, removes the event whose ID is delivered, and stores the
// outbox. It returns the next event to send, or nil if none is pending.
func (n *Notifier) update(ctx context.Context, delivered string) (*event, error) {
	if n.stored == nil {
		stored := &corev1.ConfigMap{}
		if err := n.client.Get(ctx, n.key, stored); err != nil {
			return nil, fmt.Errorf("reading the outbox: %w", err)
		}
		n.stored = stored
	}
	n.mu.Lock()
	noticed := slices.Collect(maps.Values(n.noticed))
	n.mu.Unlock()
	current := append(n.scan(), noticed...)
	box, err := readOutbox(n.stored, current)
	if err != nil {
		return nil, err
	}
	box.Pending = slices.DeleteFunc(box.Pending, func(e event) bool { return e.ID == delivered })
	if dropped := box.queue(current); dropped > 0 {
		n.log.WarnContext(ctx, "the outbox is full, so its oldest notifications are dropped", "count", dropped)
	}
	if err := n.store(ctx, box); err != nil {
		return nil, fmt.Errorf("writing the outbox: %w", err)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range noticed {
		delete(n.noticed, e.ID)
	}
	n.pending.Store(int64(len(box.Pending)))
	if len(box.Pending) == 0 {
		return nil, nil
	}
	return &box.Pending[0], nil
}

// scan returns the events that the statuses show now.
func (n *Notifier) scan() (events []event) {
	world := n.cache.World()
	for _, u := range world.Upgrades {
		events = append(events, eventsOf(u)...)
	}
	for _, p := range world.Progress {
		events = append(events, eventsOf(p)...)
	}
	for _, p := range n.cache.Policies.Snapshot() {
		events = append(events, eventsOf(p)...)
	}
	return events
}

// store writes the outbox, unless it is unchanged.
func (n *Notifier) store(ctx context.Context, box outbox) error {
	data, err := json.Marshal(box)
	if err != nil || string(data) == n.stored.Data[outboxKey] {
		return err
	}
	n.stored.Data = map[string]string{outboxKey: string(data)}
	return n.client.Update(ctx, n.stored)
}
