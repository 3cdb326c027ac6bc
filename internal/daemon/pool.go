package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/monok8s/kubectl-monok8s/internal/daemon/health"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// ErrIdle is returned by Pool.Now if the pool is not running, or stops before the requested reconcile starts.
var ErrIdle = errors.New("no reconcile workers are running in this process")

// Pool runs reconciles concurrently, but never two at once for the same key. It can be run again after it has stopped.
type Pool struct {
	Workers int
	// Kind is the kind of object that the keys name. Logs and health reports identify an object as KIND/KEY.
	Kind string
	// Reconcile reconciles a key once. It returns the delay after which the key is queued again, or 0 to not queue the key again. After an
	// error, the delay is ignored, and the key is retried with backoff. A long reconcile should call the function `moved` whenever it makes
	// progress, because each such call restarts the Timeout.
	Reconcile func(ctx context.Context, key string, moved func()) (time.Duration, error)
	Timeout   time.Duration
	Tracker   *health.Tracker
	// Observe, if set, is called with the outcome and the duration of every reconcile.
	Observe func(health.Outcome, time.Duration)

	mu      sync.Mutex
	queue   workqueue.TypedRateLimitingInterface[string]
	waiters map[string][]chan error
}

// Run reconciles keys until ctx or abort ends. It then waits up to DrainTimeout for the reconciles in flight. If only ctx has ended, those
// reconciles keep running during the wait. If abort ends, they are canceled at once.
//
// The feed callback adds keys to the queue, and must return when the context that is passed to it ends.
func (p *Pool) Run(ctx, abort context.Context, feed func(ctx context.Context, add func(key string))) error {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 10*time.Second))
	p.setQueue(queue)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(abort, stop)()
	work, cancelWork := context.WithCancel(abort)
	defer cancelWork()

	var workers sync.WaitGroup
	workers.Go(func() {
		feed(ctx, func(key string) {
			// A key whose last reconcile failed is not added, so that frequent changes in the cluster cannot cut its backoff short.
			if queue.NumRequeues(key) == 0 {
				queue.Add(key)
			}
		})
	})
	for range p.Workers {
		workers.Go(func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				if ctx.Err() == nil {
					p.reconcile(work, queue, key)
				}
				queue.Done(key)
			}
		})
	}
	<-ctx.Done()
	queue.ShutDown()
	defer p.setQueue(nil)

	drained := make(chan struct{})
	go func() { workers.Wait(); close(drained) }()
	select {
	case <-drained:
		return nil
	case <-time.After(DrainTimeout):
	}
	running, _ := p.Tracker.Snapshot()
	objects := make([]string, len(running))
	for i, reconcile := range running {
		objects[i] = reconcile.Object
	}
	cancelWork()
	select {
	case <-drained:
	case <-time.After(time.Second): // stop waiting for a reconcile that ignores its canceled context
	}
	return fmt.Errorf("the reconcile of %s did not finish within %s of the request to stop", strings.Join(objects, ", "), DrainTimeout)
}

func (p *Pool) reconcile(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], key string) {
	p.mu.Lock()
	waiters := p.waiters[key]
	delete(p.waiters, key)
	p.mu.Unlock()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timedOut := fmt.Errorf("the reconcile timed out after %s", p.Timeout)
	timer := time.AfterFunc(p.Timeout, func() { cancel(timedOut) })
	defer timer.Stop()

	began, reconcile := time.Now(), p.Tracker.Begin(p.Kind+"/"+key)
	var requeueAfter time.Duration
	err := kube.Recover(func() (err error) {
		requeueAfter, err = p.Reconcile(ctx, key, func() { reconcile.Moved(); timer.Reset(p.Timeout) })
		return err
	})
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), timedOut) {
		err = timedOut
	}
	outcome := reconcile.End(err)
	if p.Observe != nil {
		p.Observe(outcome, time.Since(began))
	}
	switch {
	case err != nil:
		queue.AddRateLimited(key)
	case queue.NumRequeues(key) > 0:
		queue.Forget(key)
		// This reconcile was a successful retry. While it ran, the key still counted as failed, so Run dropped any request to queue the key.
		// Reconcile once more, in case such a request reported a change.
		queue.Add(key)
	case requeueAfter > 0:
		queue.AddAfter(key, requeueAfter)
	}
	for _, waiter := range waiters {
		waiter <- err
	}
}

// Now queues key at once, even if the key is in backoff. It waits for the next reconcile of key that starts, and returns the error of that
// reconcile. It returns early if ctx ends, and returns ErrIdle if the pool is not running.
func (p *Pool) Now(ctx context.Context, key string) error {
	done := make(chan error, 1)
	p.mu.Lock()
	if p.queue == nil {
		done <- ErrIdle
	} else {
		p.waiters[key] = append(p.waiters[key], done)
		p.queue.Add(key)
	}
	p.mu.Unlock()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Running reports whether a call to Run is in progress.
func (p *Pool) Running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue != nil
}

func (p *Pool) setQueue(queue workqueue.TypedRateLimitingInterface[string]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, waiters := range p.waiters {
		for _, waiter := range waiters {
			waiter <- ErrIdle
		}
	}
	p.queue, p.waiters = queue, map[string][]chan error{}
}
