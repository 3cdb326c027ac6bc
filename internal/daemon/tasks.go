// Package daemon has the parts of a long-running program that the controller
// and the agent share: a run loop, listeners, and a pool of reconcile workers.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// DrainTimeout is how long work in progress may continue after the program has been told to stop.
const DrainTimeout = 10 * time.Second

// stopTimeout is how long tasks may take to stop. It is longer than DrainTimeout, so that a task whose
// work overruns DrainTimeout can still clean up and report its own error.
const stopTimeout = DrainTimeout + 3*time.Second

// Tasks holds the concurrent parts of a program, by name. Each task must run until its context ends.
type Tasks map[string]func(context.Context) error

// Run runs all tasks until ctx ends or any task returns. It then cancels the remaining tasks, waits up to stopTimeout for them, and returns
// all errors, joined. A task that returns nil before it is canceled, or that does not stop in time, counts as an error.
func (tasks Tasks) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		name string
		err  error
	}
	results := make(chan result, len(tasks))
	for name, task := range tasks {
		go func() {
			err := kube.Recover(func() error { return task(ctx) })
			if err == nil && ctx.Err() == nil {
				err = errors.New("stopped unexpectedly")
			}
			results <- result{name, err}
		}()
	}

	var errs []error
	var overrun <-chan time.Time
	running, stop := maps.Clone(tasks), ctx.Done()
	for len(running) > 0 {
		select {
		case r := <-results:
			cancel()
			delete(running, r.name)
			if r.err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", r.name, r.err))
			}
		case <-stop:
			stop, overrun = nil, time.After(stopTimeout)
		case <-overrun:
			late := strings.Join(slices.Sorted(maps.Keys(running)), ", ")
			return errors.Join(append(errs, fmt.Errorf("%s: did not stop within %s", late, stopTimeout))...)
		}
	}
	return errors.Join(errs...)
}
