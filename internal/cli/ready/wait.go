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
	// Ready and Desired count its pods.
	Ready, Desired int32
	// Progress is a short account, such as "1 of 2 pods ready".
	Progress string
	// Cause says why the workload is stuck, if the cluster knows.
	Cause Cause
	// Lingering are the nodes on which a pod of an earlier template may still run.
	Lingering []string
	// Unready is a pod that runs, and is not ready.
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
	// What names the workload in errors.
	What string
	// Look returns the workload's current state.
	Look     func(context.Context) (State, error)
	Interval time.Duration
	// Patience is how long a cause must persist before the wait fails. The cluster retries by itself, and the cause that it
	// reports may already have been fixed.
	Patience time.Duration
	// Report is given every state.
	Report func(State)
}

// Wait returns nil when the workload is ready, and an *Error when it is stuck
// or ctx passes its deadline. It rides out an outage of the API server.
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
			giveUp := last.Cause.Reason == NodeNotReady || time.Since(stuckSince) >= w.Patience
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
