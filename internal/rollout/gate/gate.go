// Package gate judges whether a node and its workloads are healthy: before a drain, after the drain, after the reboot, and later on.
// Its functions are pure. A function that lacks an input returns what is missing, and is called again with the answer.
package gate

import (
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// Poll is how often a gate looks at its pods and its Job.
	Poll = 2 * time.Second
	// MinSoak is the shortest soak for pods. It is longer than the moment for which a crashing pod is ready, and than the gap before a pod is replaced.
	MinSoak = 10 * time.Second
)

// Lists holds the answers to queries.
type Lists map[Query][]Pod

// Cluster is what a gate has been told about the cluster.
type Cluster struct {
	Now   time.Time
	Lists Lists
	// Wanted holds how many pods of the given revision each owner wants now. The number is 0 if someone has deleted or edited the owner.
	Wanted map[v1alpha1.PodOwner]int32
	// Upgraded reports whether this rollout has put a node on the new image.
	Upgraded func(node string) bool
}

// Missing is what a gate needs and was not told. While anything is missing, the gate's answer means nothing.
type Missing struct {
	Lists  []Query
	Owners []v1alpha1.PodOwner
}

// Any reports whether anything is missing.
func (m Missing) Any() bool { return len(m.Lists)+len(m.Owners) > 0 }

// reader reads from a Cluster, and collects the lookups that the Cluster has no answer for.
type reader struct {
	Cluster

	missing Missing
}

func (r *reader) list(query Query) (pods []Pod, known bool) {
	pods, known = r.Lists[query]
	if !known {
		r.missing.Lists = append(r.missing.Lists, query)
	}
	return pods, known
}

// wanted returns how many pods an owner wants, or 0 if the gate cannot look up owners of that kind.
func (r *reader) wanted(owner v1alpha1.PodOwner) int32 {
	switch owner.Kind {
	case KindNode: // no edit through the API removes a static pod for good
		return 1
	case KindDaemonSet, KindReplicaSet, KindStatefulSet:
		wanted, known := r.Wanted[owner]
		if !known {
			r.missing.Owners = append(r.missing.Owners, owner)
		}
		return wanted
	}
	return 0
}

// Fault is what keeps a node from going on. The zero Fault is none.
type Fault struct {
	Message string
	// Pod is the namespace and the name of the pod that Message is about, if it is about one.
	Pod string
	// Nodes are the nodes on which something fails.
	Nodes []string
	// Broken is set if the node itself does not work, as opposed to a workload on it.
	Broken bool
	// Since is the earliest time at which the thing that fails could have been ready, if that is known.
	Since time.Time
	// Final is set if there is no point in waiting any longer.
	Final bool
}

// None reports whether there is no fault.
func (f Fault) None() bool { return f.Message == "" }

// maxLapses is how often a soak may be interrupted before the next fault is final. Without it, a pod that keeps crashing would restart the soak forever.
const maxLapses = 3

// Clock holds the times from which Judge decides whether a gate's wait has timed out.
type Clock struct {
	// Start is when the wait began, and FaultSince is when the current fault began.
	Start, FaultSince time.Time
	// Lapses counts the interruptions of the soak, including the current one.
	Lapses  int32
	Timeout time.Duration
}

// Judge makes a fault final once it has lasted for the timeout, or the timeout has passed and faults keep interrupting the soak.
// A pod that was created late still gets the whole timeout, but a series of such pods can no more than double the wait.
func (c Clock) Judge(fault Fault, now time.Time) Fault {
	switch {
	case fault.None() || fault.Final:
	case now.Sub(fault.Since) < c.Timeout && now.Sub(c.FaultSince) < 2*c.Timeout:
	case now.Sub(c.FaultSince) >= c.Timeout:
		fault.Message, fault.Final = fmt.Sprintf("after %s, %s", c.Timeout, fault.Message), true
	case c.Lapses >= maxLapses && now.Sub(c.Start) >= c.Timeout:
		fault.Message, fault.Final = fmt.Sprintf("the soak was interrupted %d times, and %s", c.Lapses, fault.Message), true
	}
	return fault
}

// WatchesPods reports whether a gate status, which may be nil, expects any pod.
func WatchesPods(status *v1alpha1.GateStatus) bool {
	return status != nil && len(status.Pods)+len(status.Replicas) > 0
}

// QueryFor returns the query that lists a workload's pods.
func QueryFor(e v1alpha1.ExpectedReplicas) Query {
	return Query{Namespace: e.Namespace, Owner: e.Owner, Revision: e.Revision}
}
