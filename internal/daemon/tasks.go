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

// DrainTimeout is how long work may go on after the signal to stop.
const DrainTimeout = 10 * time.Second

// stopTimeout is how long tasks may take to stop. It is longer than DrainTimeout, so that a task whose
// work overruns DrainTimeout can still clean up and report its own error.
const stopTimeout = DrainTimeout + 3*time.Second

// Tasks holds the concurrent parts of a program, by name. Each task must run until its context ends.
type Tasks map[string]func(context.Context) error

// Run runs all tasks until ctx ends or any task returns, even without an error. It then stops the
// other tasks, and returns the errors of all tasks, joined.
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
