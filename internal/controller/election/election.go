// Package election elects one leader among replicas, using a Lease. A leader that loses the Lease
// becomes a standby again, and does not exit.
package election

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// LeaseDuration is how long a standby waits before it takes over from a leader that has stopped renewing the lease.
const LeaseDuration = 15 * time.Second

const (
	renewDeadline = 10 * time.Second
	// retryPeriod is how often the leader renews the lease. The period is deliberately long, because renewals make up most of an idle
	// controller's traffic. A standby reads the lease every 1 to 2.2 times retryPeriod, because client-go adds jitter.
	retryPeriod = 4 * time.Second
	// writeWindow is how long this replica may still write to the API server after it has renewed the lease. It is shorter than
	// LeaseDuration, so that the writes stop before a standby can take over.
	writeWindow = LeaseDuration - 2*time.Second
)

// Election is one replica's part in an election.
type Election struct {
	lock *lock
	log  *slog.Logger
}

// New returns an election on the named Lease. The identity must be unique.
func New(leases coordinationv1.LeasesGetter, namespace, name, identity string, log *slog.Logger) *Election {
	return &Election{log: log, lock: &lock{LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}}
}

// Run calls the lead callback each time this replica becomes the leader, until ctx ends or the callback returns an error. The callback's
// context is canceled when the lease is lost, but not when ctx ends. When ctx ends, Run keeps the lease until the callback returns, and
// then releases the lease.
func (e *Election) Run(ctx context.Context, lead func(term context.Context) error) error {
	for ctx.Err() == nil {
		if err := e.term(ctx, lead); err != nil {
			// Let the lease expire instead of releasing it, because work that the lead callback started may still be running.
			return err
		}
	}
	e.release(context.WithoutCancel(ctx))
	return nil
}

func (e *Election) term(ctx context.Context, lead func(context.Context) error) error {
	won := make(chan context.Context, 1)
	// ReleaseOnCancel is deliberately not set. With that option, an elector that has lost the lease would spend up to renewDeadline trying
	// to release it, and only then cancel the context that stops the lead callback.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: e.lock, LeaseDuration: LeaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	over := make(chan struct{})
	go func() { elector.Run(campaign); close(over) }()
	defer func() { resign(); <-over }()

	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		e.log.InfoContext(ctx, "leading", "identity", e.lock.Identity())
		defer e.log.InfoContext(ctx, "no longer leading", "identity", e.lock.Identity())
		return lead(term)
	}
}

// release gives up the lease, so that a standby can take over at once. If the release fails, the lease expires instead.
func (e *Election) release(ctx context.Context) {
	if !e.Holds() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	record, _, err := e.lock.Get(ctx)
	if err == nil && record.HolderIdentity == e.lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		err = e.lock.Update(ctx, *record)
	}
	if err != nil {
		e.log.WarnContext(ctx, "cannot release the leader lease, so a standby must wait for it to expire", "error", err)
	}
}

// Holds reports whether this replica has renewed the lease so recently that no other replica can be leading.
func (e *Election) Holds() bool {
	renewed := e.lock.renewed.Load()
	return renewed != nil && time.Since(*renewed) < writeWindow
}

// Leader returns the identity of the lease's holder, as of the last time that this replica read or wrote the lease. It returns "" if the
// lease had no holder then, or has not been seen yet.
func (e *Election) Leader() string {
	if holder := e.lock.holder.Load(); holder != nil {
		return *holder
	}
	return ""
}

// Fence wraps a transport so that it refuses every request except GET whenever Holds is false. Without the fence, a leader whose process
// was suspended and then resumed would keep writing for up to renewDeadline, until it noticed that it had lost the lease.
func (e *Election) Fence(next http.RoundTripper) http.RoundTripper {
	return kube.RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet && !e.Holds() {
			if r.Body != nil {
				_ = r.Body.Close() // a RoundTripper must always close the body
			}
			return nil, fmt.Errorf("%s refused: this replica does not hold the lease", r.Method)
		}
		return next.RoundTrip(r)
	})
}

// lock is a LeaseLock that records who holds the lease, and when this replica's last successful renewal began.
type lock struct {
	resourcelock.LeaseLock

	holder  atomic.Pointer[string]
	renewed atomic.Pointer[time.Time]
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
	if err == nil {
		l.note(record.HolderIdentity, nil)
	}
	return record, raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Create)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.LeaseLock.Update)
}

func (l *lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began := time.Now()
	err := send(ctx, record)
	if err == nil {
		l.note(record.HolderIdentity, &began)
	}
	return err
}

func (l *lock) note(holder string, renewed *time.Time) {
	l.holder.Store(&holder)
	if holder != l.Identity() {
		l.renewed.Store(nil)
	} else if renewed != nil {
		l.renewed.Store(renewed)
	}
}
