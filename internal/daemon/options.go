package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/monok8s/kubectl-monok8s/internal/daemon/health"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// These are the defaults of the fields of Limits, for both the controller and the agent.
const (
	DefaultStuckAfter       = 10 * time.Minute
	DefaultReconcileTimeout = 3 * time.Minute
	DefaultErrorThreshold   = 95
)

// HealthTimeout is how long a request to a health listener may take.
const HealthTimeout = 10 * time.Second

// Connect returns a client whose requests have a timeout, which is 30 seconds unless config sets another. The CLI needs no such timeout,
// because kube.Client cancels a request when its connection has been silent for a while. A daemon cannot rely on that cancellation, because
// its watches share the connection and keep data flowing even while a request hangs.
func Connect(config *rest.Config) (*kube.Client, error) {
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	return kube.New(config)
}

// Limits holds the timeout of a reconcile, and the thresholds at which a reconcile loop is unhealthy. A zero field selects the default.
type Limits struct {
	StuckAfter, ReconcileTimeout time.Duration
	ErrorThreshold               int
}

// NewPool returns a pool whose Timeout and Tracker are configured from l. It fails if a limit is out of range.
func (l Limits) NewPool(log *slog.Logger) (*Pool, error) {
	if l.StuckAfter < 0 || l.ReconcileTimeout < 0 {
		return nil, errors.New("--stuck-after and --reconcile-timeout must be positive")
	}
	if l.ErrorThreshold < 0 || l.ErrorThreshold > health.Window {
		return nil, fmt.Errorf("--error-threshold %d is out of range: give a number from 1 to %d", l.ErrorThreshold, health.Window)
	}
	return &Pool{
		Timeout: cmp.Or(l.ReconcileTimeout, DefaultReconcileTimeout),
		Tracker: &health.Tracker{
			StuckAfter:     cmp.Or(l.StuckAfter, DefaultStuckAfter),
			ErrorThreshold: cmp.Or(l.ErrorThreshold, DefaultErrorThreshold),
			Log:            log,
		},
	}, nil
}
