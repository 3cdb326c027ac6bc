// Package gate judges whether a node and its workloads are healthy: before a drain, after the drain, after the reboot, and later on.
// The package's functions are pure. A function that lacks an input returns a Missing value. The caller then looks that input up, and calls
// the function again.
package gate

import (
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// Poll is how often a waiting gate checks the pods that it watches, and the Job for spec.beforeNode or spec.afterNode, if any.
	Poll = 2 * time.Second
	// MinSoak is the shortest soak that a gate uses when it watches pods. A soak is the time for which the pods must stay ready. MinSoak is
	// chosen to outlast both the brief time for which a crashing pod can be ready, and the delay before a failed pod is replaced.
	MinSoak = 10 * time.Second
)

// Lists maps each Query that has been looked up to the pods that it selects.
type Lists map[Query][]Pod

// Cluster holds the facts about the cluster that the caller supplies to a gate.
type Cluster struct {
	Now   time.Time
	Lists Lists
	// Wanted holds the desired pod count of each owner that has been looked up. Each key names an owner and one of its revisions. The count is
	// 0 if the owner has been deleted, or no longer wants pods of that revision. For a DaemonSet, the count is per node.
	// A key with no UID names an add-on, and its count is how many pods of its newest revision are yet to be created.
	Wanted map[v1alpha1.PodOwner]int32
	// Upgraded reports whether this rollout has put a node on the new image.
	Upgraded func(node string) bool
	// IsServer reports whether a node runs the control plane.
	IsServer func(node string) bool
	// OldImageSince reports whether a node is Ready on the old image, and since when it is known to have run that image without a break.
	OldImageSince func(node string) (time.Time, bool)
	// Flaky holds what the baselines of all the rollout's nodes have found.
	Flaky Flaky
}

// Missing lists the inputs that a gate needs and that the Cluster does not hold. While anything is missing, the gate's other results must
// be ignored.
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

// wanted returns how many pods an owner wants. It returns 0 for a kind of owner that the gate cannot look up.
func (r *reader) wanted(owner v1alpha1.PodOwner) int32 {
	switch owner.Kind {
	case KindNode:
		// A static pod is always wanted: if its mirror pod is deleted through the API, the kubelet recreates it.
		return 1
	case KindDaemonSet, KindReplicaSet, KindStatefulSet, KindDeployment:
		wanted, known := r.Wanted[owner]
		if !known {
			r.missing.Owners = append(r.missing.Owners, owner)
		}
		return wanted
	}
	return 0
}

// Fault describes a problem that keeps a node from proceeding. The zero Fault means that there is no problem.
type Fault struct {
	Message string
	// Pod names the pod that Message is about, as NAMESPACE/NAME. It may be "".
	Pod string
	// Nodes lists the nodes where the fault occurs, such as the nodes of the unready pods. They can differ from the node that is being
	// checked. The rollout uses the list to decide whether the new image is to blame.
	Nodes []string
	// Broken is set if the node itself does not work, as opposed to a workload on it.
	Broken bool
	// Since is when the failing pod was created, and so the earliest time at which it could have been ready. It is zero if that time is not
	// known.
	Since time.Time
	// Final is set if there is no point in waiting any longer.
	Final bool

	// Silent is set if the fault is only that the node does not answer.
	Silent bool
	// Suspects lists the workloads that fail on the new image. The zero Query stands for a pod that has no siblings.
	Suspects []Query
	// Cause is set at once for a fault that involves no image, and otherwise by Cluster.Compare.
	Cause v1alpha1.Cause
	// Workload is the workload that the fault is about, if that is known.
	Workload Query
	// Ran is the longest last run among the failing pods' containers.
	Ran time.Duration
	// WorksOnOldImage is set by Cluster.Compare if that workload has a working pod on the old image.
	WorksOnOldImage bool
}

// None reports whether there is no fault.
func (f Fault) None() bool { return f.Message == "" }

// maxLapses limits how often the soak may be interrupted. After this many interruptions, a fault is final once the gate's timeout has passed.
// Without this limit, a pod that keeps crashing would restart the soak forever.
const maxLapses = 3

// Clock holds the times from which Judge decides whether a gate's wait has timed out.
type Clock struct {
	// Start is when the wait began, and FaultSince is when the current fault began.
	Start, FaultSince time.Time
	// Lapses counts the interruptions of the soak, including the current one.
	Lapses  int32
	Timeout time.Duration
}

// Judge returns the given fault. If the gate should stop waiting, Judge sets the fault's Final field and adds the reason to its Message.
// The gate stops waiting in either of these cases:
//   - The fault has lasted for c.Timeout.
//   - c.Timeout has passed since the wait began, and the soak has been interrupted at least maxLapses times.
//
// In both cases, Final is not set while the failing pod is younger than c.Timeout, so that a new pod has time to start. This exception ends
// once the fault has lasted for twice c.Timeout, so that a series of new pods cannot prevent the timeout forever.
func (c Clock) Judge(fault Fault, now time.Time) Fault {
	switch {
	case fault.None() || fault.Final:
	case now.Sub(fault.Since).Abs() < c.Timeout && now.Sub(c.FaultSince) < 2*c.Timeout:
	case now.Sub(c.FaultSince) >= c.Timeout:
		fault.Message, fault.Final = fmt.Sprintf("after %s, %s", c.Timeout, fault.Message), true
	case c.Lapses >= maxLapses && now.Sub(c.Start) >= c.Timeout:
		fault.Message, fault.Final = fmt.Sprintf("the soak was interrupted %d times, and %s", c.Lapses, fault.Message), true
	}
	return fault
}

// WatchesPods reports whether a gate status, which may be nil, expects any pod.
func WatchesPods(status *v1alpha1.GateStatus) bool {
	return status != nil && len(status.Pods)+len(status.Replicas)+len(status.AddOns.Unready) > 0
}

// QueryFor returns the query that lists a workload's pods.
func QueryFor(e v1alpha1.ExpectedReplicas) Query {
	return Query{Namespace: e.Namespace, Owner: e.Owner, Revision: e.Revision}
}
