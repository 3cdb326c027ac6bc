// Package ready waits for workloads, and says why they are not ready.
package ready

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// State is the state of a workload at one moment.
type State struct {
	Done bool
	// Replacing is set while a Deployment's rolling update is going well: at least Desired pods (old or new) are ready, and no new pod
	// seems to be stuck.
	Replacing bool
	// Ready is the number of the workload's up-to-date pods that are ready. Desired is the number of pods that the workload should have.
	Ready, Desired int32
	// Progress is a short description of the state, such as "1 of 2 pods ready".
	Progress string
	// Cause says why the workload is stuck. It is the zero Cause if the cluster reports no reason.
	Cause Cause
	// Lingering lists the nodes on which an old pod may still be running. It is set only for a Deployment with the Recreate strategy.
	Lingering []string
	// Unready is one of the up-to-date pods that are running but not ready. It is nil if there is none, or if Cause.Reason is NodeNotReady.
	Unready *corev1.Pod
}

// Error says that a workload did not become ready.
type Error struct {
	What string
	State
}

func (e *Error) Error() string {
	if e.Cause.Known() {
		return e.What + " is not ready: " + e.Cause.String()
	}
	return e.What + " was not ready in time: " + e.Progress
}

// Waiter polls one workload.
type Waiter struct {
	// What, such as "controller", describes the workload in error messages.
	What string
	// Look returns the workload's current state.
	Look     func(context.Context) (State, error)
	Interval time.Duration
	// StuckTimeout is how long the workload must stay stuck before the wait fails. The delay is needed because Kubernetes retries by itself,
	// and the cause that it reports may already have been fixed. If the cause is NodeNotReady, the wait fails without this delay.
	StuckTimeout time.Duration
	// Report is called with the latest state after every poll.
	Report func(State)
}

// Wait returns nil when the workload is ready. It returns an *Error when the workload stays stuck (see StuckTimeout), or when ctx reaches its
// deadline. It keeps polling while the API server is unreachable, but returns any other error from Look at once.
func (w Waiter) Wait(ctx context.Context) error {
	last := State{Progress: "the API server has not answered"}
	var stuckSince time.Time
	err := wait.PollUntilContextCancel(ctx, w.Interval, true, func(ctx context.Context) (bool, error) {
		switch state, err := w.Look(ctx); {
		case ctx.Err() != nil:
		case kube.Unreachable(err):
			last.Progress, last.Cause = "the API server does not answer", Cause{}
		case err != nil:
			return false, err
		default:
			last = state
		}
		w.Report(last)
		if !last.Cause.Known() {
			stuckSince = time.Time{}
		} else {
			stuckSince = cmp.Or(stuckSince, time.Now())
			giveUp := last.Cause.Reason == NodeNotReady || time.Since(stuckSince) >= w.StuckTimeout
			if giveUp && !last.Done {
				return false, &Error{w.What, last}
			}
		}
		return last.Done, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return &Error{w.What, last}
	}
	return err
}
