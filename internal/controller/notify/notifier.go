package notify

import (
	"context"
	"encoding/json"
	"errors"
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
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
)

const (
	// scanInterval is how often the cached statuses are searched for new events. The search itself sends no request to the API server.
	scanInterval = time.Second
	// maxBackoff is the longest pause between two attempts to reach a webhook that is down.
	maxBackoff = time.Minute
	// maxRetryAfter is the longest pause that a webhook can ask for.
	maxRetryAfter = time.Hour
	// maxRefusals is how many times the webhook may refuse one event before that event is dropped.
	maxRefusals = 4
	// errorPause is the pause after the outbox could not be read or written. It is also the timeout of each update of the outbox.
	errorPause = 10 * time.Second
)

// Notifier delivers events to a webhook, in order and at least once each, unless the webhook keeps refusing one. Events wait in a queue, called the outbox, which drops the oldest
// events if it overflows. The Notifier runs concurrently with the reconciler, which never waits for a delivery.
type Notifier struct {
	client  *kube.Client
	cache   *cache.Cache
	key     client.ObjectKey
	webhook webhook
	log     *slog.Logger
	pending atomic.Int64
	failing atomic.Bool

	mu sync.Mutex
	// noticed holds, by ID, the events that Notice has recorded and that may not be in the stored outbox yet.
	noticed map[string]Event

	updating sync.Mutex
	// stored is the outbox's ConfigMap as it was last read or written, or nil. The mutex n.updating guards this field.
	stored *corev1.ConfigMap
}

// New returns a notifier for the webhook whose Secret is mounted in secretDir.
func New(c *kube.Client, objects *cache.Cache, namespace, secretDir string, log *slog.Logger) *Notifier {
	return &Notifier{
		client: c, cache: objects, key: client.ObjectKey{Namespace: namespace, Name: component.Outbox}, log: log,
		webhook: webhook{secretDir: secretDir}, noticed: map[string]Event{},
	}
}

// Notice records the events that an object's status shows. Call it just after that status has been written. Without Notice, the periodic
// scan of the cache could miss a short-lived event, such as the halt of a rollout that is retried at once.
func (n *Notifier) Notice(o client.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range EventsOf(o) {
		n.noticed[e.ID] = e
	}
}

// Pending returns the number of undelivered events, including events that are not in the stored outbox yet. It returns 0 on a replica that
// is not the leader.
func (n *Notifier) Pending() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return int(n.pending.Load()) + len(n.noticed)
}

// Failing reports whether the webhook has not accepted the last event that was sent to it.
func (n *Notifier) Failing() bool { return n.failing.Load() }

// Start begins to store and deliver events. Only the leader may call Start, and the leader must call the returned stop function before it
// gives up the lease. Both Start and the stop function write the current events to the outbox. Without those writes, a change of leader
// could lose an event, because the status that shows the event may be overwritten before the next periodic scan.
func (n *Notifier) Start(term context.Context) (stop func()) {
	n.stored = nil // another leader may have written the outbox since our last term
	n.sync(term, delivery{})
	ctx, cancel := context.WithCancel(term)
	var running sync.WaitGroup
	running.Go(func() { n.keepStoring(ctx) })
	running.Go(func() { n.keepSending(ctx) })
	return func() {
		cancel()
		running.Wait()
		n.sync(term, delivery{})
		n.mu.Lock()
		defer n.mu.Unlock()
		clear(n.noticed)
		n.pending.Store(0)
		n.failing.Store(false)
	}
}

// keepStoring writes new events to the outbox until ctx ends. It runs concurrently with keepSending, so that events are still stored while
// a request to the webhook hangs.
func (n *Notifier) keepStoring(ctx context.Context) {
	for pause := scanInterval; sleep(ctx, pause); {
		pause = scanInterval
		if _, stored := n.sync(ctx, delivery{}); !stored {
			pause = errorPause
		}
	}
}

func (n *Notifier) keepSending(ctx context.Context) {
	var last delivery
	var refusals int
	backoff := scanInterval
	for pause := time.Duration(0); sleep(ctx, pause); {
		next, stored := n.sync(ctx, last)
		if !stored {
			pause = errorPause
			continue
		} else if next == nil {
			last, pause = delivery{}, scanInterval
			continue
		}
		if next.ID != last.id {
			refusals = 0
		}
		err := n.webhook.send(ctx, *next)
		answer, _ := errors.AsType[answerError](err)
		if answer.isRefusal() {
			refusals++
		}
		last = delivery{id: next.ID, err: err, isLast: err == nil || refusals >= maxRefusals}
		switch {
		case err == nil:
			n.log.InfoContext(ctx, "notification delivered", "event", next.Event, "id", next.ID)
			pause, backoff = 0, scanInterval
		case last.isLast:
			n.log.WarnContext(ctx, "the webhook keeps refusing a notification, so it is dropped", "event", next.Event, "id", next.ID, "error", err)
			pause, backoff = 0, scanInterval
		default:
			n.log.WarnContext(ctx, "a notification was not delivered, and will be tried again", "event", next.Event, "id", next.ID, "error", err)
			pause, backoff = max(backoff, min(answer.retryAfter, maxRetryAfter)), min(2*backoff, maxBackoff)
		}
	}
}

// sleep waits until d has passed or ctx ends. It returns false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// sync calls n.update while holding n.updating, and logs a failure unless ctx has ended. It returns the next event to send, if any, and
// whether the update succeeded.
func (n *Notifier) sync(ctx context.Context, last delivery) (next *Event, stored bool) {
	n.updating.Lock()
	defer n.updating.Unlock()
	limited, cancel := context.WithTimeout(ctx, errorPause)
	defer cancel()
	next, err := n.update(limited, last)
	if err != nil {
		n.stored = nil
	}
	if err != nil && ctx.Err() == nil {
		n.log.WarnContext(ctx, "notifications are delayed, because their outbox ConfigMap cannot be read or written", "error", err)
	}
	return next, err == nil
}

// update adds any new events to the outbox, and stores the outbox. It returns the next event to send, or nil if no event is pending.
func (n *Notifier) update(ctx context.Context, last delivery) (*Event, error) {
	if n.stored == nil {
		stored := &corev1.ConfigMap{}
		if err := n.client.Get(ctx, n.key, stored); err != nil {
			return nil, fmt.Errorf("reading the notification outbox: %w", err)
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
	box.note(last, time.Now())
	if dropped := box.queue(current); dropped > 0 {
		n.log.WarnContext(ctx, "the notification outbox is full, so the oldest notifications are dropped", "count", dropped)
	}
	if err := n.store(ctx, box); err != nil {
		return nil, fmt.Errorf("writing the notification outbox: %w", err)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range noticed {
		delete(n.noticed, e.ID)
	}
	n.pending.Store(int64(len(box.Pending)))
	n.failing.Store(box.Failure != nil)
	if len(box.Pending) == 0 {
		return nil, nil
	}
	return &box.Pending[0], nil
}

// scan returns the events that can be derived from the cached statuses of all upgrades, progress objects and policies.
func (n *Notifier) scan() (events []Event) {
	world := n.cache.World()
	for _, u := range world.Upgrades {
		events = append(events, EventsOf(u)...)
	}
	for _, p := range world.Progress {
		events = append(events, EventsOf(p)...)
	}
	for _, p := range n.cache.Policies.Snapshot() {
		events = append(events, EventsOf(p)...)
	}
	return events
}

// store writes the outbox, unless it is unchanged.
func (n *Notifier) store(ctx context.Context, box outbox) error {
	data, err := json.Marshal(box)
	if err != nil || string(data) == n.stored.Data[component.OutboxKey] {
		return err
	}
	n.stored.Data = map[string]string{component.OutboxKey: string(data)}
	return n.client.Update(ctx, n.stored)
}
