package kube

import (
	"errors"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// concurrency is the maximum number of calls that Each runs at once. It is high enough to send all requests of an install together, and low
// enough for those requests to share one HTTP/2 connection.
const concurrency = 48

// Each calls f on every item, with up to 48 calls running at once, and joins the errors in the order of the items. A panic in f is returned
// as an error, because the caller cannot recover a panic in another goroutine.
func Each[T any](items []T, f func(int, T) error) error { return EachAtMost(concurrency, items, f) }

// EachAtMost is like Each, but runs at most limit calls at once.
func EachAtMost[T any](limit int, items []T, f func(int, T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = Recover(func() error { return f(i, item) })
			return nil
		})
	}
	_ = group.Wait() // the goroutines always return nil, and store their errors in errs
	return errors.Join(errs...)
}

// Together runs requests concurrently, so that their round trips overlap. It waits for all of them, and joins their errors.
func Together(requests ...func() error) error {
	return Each(requests, func(_ int, request func() error) error { return request() })
}

// Recover calls f, and returns its error. If f panics, Recover returns an error that holds the panic's value and the stack trace.
func Recover(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}
