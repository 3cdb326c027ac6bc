package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/apply"
	"github.com/monok8s/kubectl-monok8s/internal/cli/probe"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// startupGrace is how long Wait lets a running pod stay unready before it queries the pod's health checks to find out why.
const startupGrace = 10 * time.Second

// Wait waits until the pods of every component in the plan are ready. If some pods do not become ready, it returns an error that says why.
func (p *Plan) Wait(ctx context.Context, report func(component string, state ready.State)) error {
	s := p.state
	return kube.Each(p.Components, func(_ int, name string) error {
		var unreadySince time.Time
		// The first look need not read a workload again that the plan has left alone.
		var unchanged apply.Object
		if !p.Differs() {
			unchanged = s.live[s.workloadRef(name)]
		}
		err := ready.Waiter{
			What: name,
			Look: func(ctx context.Context) (ready.State, error) {
				state, err := ready.Workload(ctx, s.Client, s.workloadRef(name), unchanged, component.Selector(name))
				unchanged = nil
				if state.Unready == nil {
					unreadySince = time.Time{}
				} else {
					unreadySince = cmp.Or(unreadySince, time.Now())
					if time.Since(unreadySince) > startupGrace && !state.Cause.Known() {
						state.Cause = s.failingCheck(ctx, state.Unready)
					}
				}
				return state, err
			},
			Interval:     400 * time.Millisecond,
			StuckTimeout: 15 * time.Second, // roughly the interval at which a kubelet retries a failing pod
			Report:       func(state ready.State) { report(name, state) },
		}.Wait(ctx)
		if stuck, ok := errors.AsType[*ready.Error](err); ok && name == component.SSHD && len(stuck.Lingering) > 0 {
			return fmt.Errorf("%w\nThe old sshd pod on %s may still accept the old SSH keys, and the new sshd cannot start on any node until the old pod is gone. "+
				"If the node is permanently off, delete its Node object. "+
				"In the meantime, you can reach the other nodes with kubectl monok8s ssh --temporary", err, strings.Join(stuck.Lingering, ", "))
		}
		return err
	})
}

// failingCheck queries a running but unready pod, and returns its first failing health check as a Cause. It returns the zero Cause if pod
// is nil, is an sshd pod, cannot be queried, or passes every check.
func (in Installer) failingCheck(ctx context.Context, pod *corev1.Pod) ready.Cause {
	if pod == nil || pod.Labels[component.ComponentLabel] == component.SSHD {
		return ready.Cause{}
	}
	for _, check := range probe.Pod(ctx, in.Client, pod).Checks {
		if !check.OK {
			return ready.Cause{Message: fmt.Sprintf("pod %s on %s fails its check %s: %s", pod.Name, pod.Spec.NodeName, check.Name, check.Reason)}
		}
	}
	return ready.Cause{}
}
