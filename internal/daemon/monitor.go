package daemon

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// Monitor.Test uses the network, so it runs only every healthyInterval while it succeeds. It runs every retryInterval while it fails, or
	// while Monitor.Alarmed returns true.
	healthyInterval, retryInterval = 20 * time.Second, 2 * time.Second

	monitorTimeout = 5 * time.Second
)

// Monitor repeats a test that needs the network, and stores the last result, so that a health check can answer without waiting.
type Monitor struct {
	Test func(context.Context) error
	// Alarmed reports whether the last successful test may be out of date, in which case the test is repeated early. Alarmed must not use the
	// network.
	Alarmed func() bool

	last atomic.Pointer[error]
}

// Run repeats the test until ctx ends.
func (m *Monitor) Run(ctx context.Context) error {
	var tested time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if m.Err() == nil && !m.Alarmed() && time.Since(tested) < healthyInterval {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, monitorTimeout)
		defer cancel()
		m.last.Store(new(m.Test(ctx)))
		tested = time.Now()
	}, retryInterval)
	return nil
}

// Err returns the result of the last test, or an error if no test has finished yet.
func (m *Monitor) Err() error {
	if last := m.last.Load(); last != nil {
		return *last
	}
	return errors.New("the first check has not finished yet")
}
