package gate

import (
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// recoveryTime is how long a pod counts as unhealthy after a restart, even if the pod is ready again. It applies only on a node that has
// already passed its gate. The rollout waits while such a pod is unhealthy.
const recoveryTime = 2 * time.Minute

// Watch holds the inputs for checking a node that runs the new image while other nodes are upgraded.
type Watch struct {
	Node     string
	Expected *v1alpha1.GateStatus
	// Passed is set if the node has passed its gate. Until then its pods may still be starting, so an unready pod is a fault only if it is
	// crashing.
	Passed bool
	// Watches reports whether any gate of the rollout has seen the given workload with all its replicas ready. If none has, a failing replica
	// of that workload is not a fault.
	Watches func(Query) bool
	// Timeout is how long a pod may take to become ready.
	Timeout time.Duration
}

func (w Watch) hasRestartedSincePassing(pod Pod) bool {
	return w.Passed && w.Expected != nil && pod.Restarts > w.Expected.Restarts[pod.Name]
}

// Ailment returns a fault of the pods on a node that runs the new image, or the zero Fault if the pods are healthy. A fault of the agent's
// pod takes precedence over other faults.
func (c Cluster) Ailment(w Watch) (fault Fault, _ Missing) {
	r := &reader{Cluster: c}
	pods, _ := r.list(Query{Node: w.Node})
	for _, pod := range pods {
		restarted := w.hasRestartedSincePassing(pod) && isNear(c.Now, pod.Restarted, recoveryTime)
		isWell := (pod.Ready && !restarted) || c.restartsAsUsual(pod)
		if isWell || (!fault.None() && !pod.Agent) {
			continue
		}
		stays := pod.Agent || (w.Expected != nil && slices.ContainsFunc(w.Expected.Pods, func(e v1alpha1.ExpectedPod) bool { return e.Key == pod.Key }))
		// A pod that is crashing or has just restarted is unhealthy. For a pod that is only unready, there are two cases:
		//   - A pod that stays on the node through a drain must be ready once the node has passed its gate.
		//   - Any other pod may be unready, while it may just have arrived from a node that is being drained.
		ails := restarted || pod.Crashing || (w.Passed && (stays || !isNear(c.Now, pod.Created, w.Timeout)))
		if ails && (stays || w.Watches(pod.Replicas)) {
			fault = Fault{Message: pod.ailment(w.Node), Pod: pod.Name, Broken: pod.Agent}
			c.accuse(&fault, []Pod{pod})
		}
	}
	if fault.None() && w.Passed && w.Expected != nil && !r.missing.Any() {
		fault.Message = r.disappeared(w.Expected.Pods, pods)
	}
	return fault, r.missing
}

// disappeared returns a message about an expected pod that is no longer on the node although its owner still wants it. It returns "" if
// there is no such pod.
func (r *reader) disappeared(expected []v1alpha1.ExpectedPod, pods []Pod) string {
	for _, before := range expected {
		switch {
		case slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Key == before.Key }) || r.wanted(before.Owner) == 0:
		case before.Owner.Kind == KindNode:
			return "the static pod " + before.Key + " has disappeared"
		default:
			return "the pod of " + describeOwner(before.Owner, "") + " has disappeared"
		}
	}
	return ""
}
