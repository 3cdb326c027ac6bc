// Package gate judges whether a node and its workloads are well after a reboot. It is pure: a function that
// needs a list of pods which it was not given returns the query, and is called again with the answer.
package gate

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// Poll is how often a gate looks at its pods and its Job.
	Poll = 2 * time.Second
	// MinSoak outlasts the moment for which a pod is ready before it crashes, and the gap before a pod's successor is created.
	MinSoak = 10 * time.Second
)

// Fault is what keeps a node from passing its gate. The zero Fault is none.
type Fault struct {
	Message string
	// Node is where the fault is, if that is known.
	Node string
	// Final is set if there is no point in waiting any longer.
	Final bool
}

// None reports whether all is well.
func (f Fault) None() bool { return f.Message == "" }

// Limits are the times that a rollout gives its gates.
type Limits struct{ Timeout, Soak time.Duration }

// Judge makes a fault final once the gate has run out of time. A lapse in a long soak only restarts the soak,
// so a gate that has reached its soak has that much longer.
func (l Limits) Judge(fault Fault, status *v1alpha1.GateStatus, now time.Time) Fault {
	limit := l.Timeout
	if status.Soaked {
		limit += l.Soak
	}
	if !fault.None() && !fault.Final && !now.Before(status.Since.Add(limit)) {
		fault.Message, fault.Final = fmt.Sprintf("after %s, %s", limit, fault.Message), true
	}
	return fault
}

// WatchesPods reports whether a gate, which may be nil, expects any pod.
func WatchesPods(status *v1alpha1.GateStatus) bool {
	return status != nil && len(status.Pods)+len(status.Replicas) > 0
}

// Baseline records what is ready on a node before its drain, which will evict the given pods.
func Baseline(lists Lists, node string, evicted []types.UID, now time.Time) (baseline v1alpha1.GateStatus, missing []Query) {
	pods, known := lists[Query{Node: node}]
	if !known {
		return baseline, []Query{{Node: node}}
	}
	isSteady := func(pod Pod) bool { return pod.isSteady(now) }
	for _, pod := range pods {
		if !isSteady(pod) {
			continue
		}
		if !slices.Contains(evicted, pod.UID) {
			baseline.Pods = append(baseline.Pods, v1alpha1.ExpectedPod{Key: pod.Key, Container: pod.Container})
		}
		// A pod that stays may be replaced too, if the shutdown ends it or the reboot takes long.
		query := pod.Replicas
		if query.Owner == "" || slices.ContainsFunc(baseline.Replicas, func(e v1alpha1.ExpectedReplicas) bool { return queryFor(e) == query }) {
			continue
		}
		replicas, known := lists[query]
		if !known {
			missing = append(missing, query)
		}
		unready := int32(len(slices.DeleteFunc(slices.Clone(replicas), isSteady)))
		baseline.Replicas = append(baseline.Replicas, v1alpha1.ExpectedReplicas{
			Namespace: query.Namespace, Owner: query.Owner, Revision: query.Revision, Ready: int32(len(replicas)) - unready, Unready: unready,
		})
	}
	return baseline, missing
}

func queryFor(e v1alpha1.ExpectedReplicas) Query {
	return Query{Namespace: e.Namespace, Owner: e.Owner, Revision: e.Revision}
}

// CheckPods finds a pod that should be ready again and is not, and prefers one that is on the node.
// While any node is cordoned, a pod that has no node is no fault.
func CheckPods(lists Lists, node string, expected *v1alpha1.GateStatus, cordoned bool) (_ Fault, missing []Query) {
	list := func(query Query) []Pod {
		pods, known := lists[query]
		if !known {
			missing = append(missing, query)
		}
		return pods
	}
	var unready []Pod
	if len(expected.Pods) > 0 {
		unready = unreadyStayers(expected.Pods, list(Query{Node: node}))
	}
	for _, before := range expected.Replicas {
		unready = append(unready, unreadyReplicas(node, before, list(queryFor(before)), cordoned)...)
	}
	if len(unready) == 0 || len(missing) > 0 {
		return Fault{}, missing
	}
	pod := unready[max(slices.IndexFunc(unready, func(pod Pod) bool { return pod.Node == node }), 0)]
	fault := Fault{Node: pod.Node, Message: "pod " + pod.Name}
	if pod.Node != node && pod.Node != "" {
		fault.Message += ", on node " + pod.Node + ","
	}
	fault.Message += " is not ready"
	if pod.Cause != "" {
		fault.Message += fmt.Sprintf(" (%s)", pod.Cause)
	}
	return fault, nil
}

// unreadyStayers returns the pods that stayed on the node through its reboot, and are not ready again.
func unreadyStayers(expected []v1alpha1.ExpectedPod, pods []Pod) (unready []Pod) {
	for _, pod := range pods {
		i := slices.IndexFunc(expected, func(e v1alpha1.ExpectedPod) bool { return e.Key == pod.Key })
		if i >= 0 && !slices.ContainsFunc(pods, func(now Pod) bool {
			return now.Key == pod.Key && now.Ready && (now.Container == "" || now.Container != expected[i].Container)
		}) {
			unready = append(unready, pod)
		}
	}
	return unready
}

// unreadyReplicas returns the pods that may be why a workload has not recovered from the drain.
func unreadyReplicas(node string, before v1alpha1.ExpectedReplicas, replicas []Pod, cordoned bool) []Pod {
	unready := slices.DeleteFunc(slices.Clone(replicas), func(pod Pod) bool { return pod.Ready || (pod.Node == "" && cordoned) })
	// The first test passes a workload that has been scaled up, and the second one that has been scaled down.
	if len(replicas)-len(unready) >= int(before.Ready) || len(unready) <= int(before.Unready) {
		return nil
	}
	elsewhere := slices.DeleteFunc(slices.Clone(unready), func(pod Pod) bool { return pod.Node == node })
	if len(unready)-len(elsewhere) <= int(before.Unready) { // those on the node may be the ones that were broken before
		return elsewhere
	}
	return unready
}
