package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// watchedAtEachEnd limits how many pod lists a large rollout needs. Of the nodes that have passed their gate, newWatch lists pods only on
// the first watchedAtEachEnd nodes, on the last watchedAtEachEnd nodes, and on any node that is marked Degraded. The first nodes have run
// the image longest, and the last nodes have started their workloads most recently. The Ready condition is still checked on every node that
// has passed.
const watchedAtEachEnd = 5

// watch holds the result of a health check of the nodes that run the new image. It is unrelated to a watch of the Kubernetes API.
// While any of those nodes is unhealthy, no further node is cordoned or rebooted, with the exceptions that the method hold describes.
// While a node that had already passed its gate is unhealthy, no further node is confirmed either.
type watch struct {
	// missing lists the data that must still be looked up to complete the health check.
	missing gate.Missing
	// unhealthy is the first unhealthy node, whether that node has passed its gate or is still being checked by the gate.
	unhealthy *unhealthyNode
	// broken is the first node that is NotReady or whose agent pod is failing. A node on which only workloads fail does not count.
	broken *unhealthyNode
	// degraded is the first node that became unhealthy after it had passed its gate.
	degraded *nodeView
	// condemned is the reason why every node that is on trial must go back now, if there is one.
	condemned gate.Fault
}

// unhealthyNode holds the name of an unhealthy node and a description of its fault.
type unhealthyNode struct{ node, fault string }

// newWatch checks the health of the nodes that run the new image. As a side effect, it sets nodeView.laterFault on each node that it finds to
// be degraded, which means unhealthy after having passed its gate.
func newWatch(r *run) watch {
	w := watch{condemned: whyCondemned(r)}
	var passed, watched []*nodeView
	for _, n := range r.nodes {
		if n.phase() == v1alpha1.NodeFailed && n.progress.Status.Reason == v1alpha1.ReasonDegraded && !n.skipped && w.degraded == nil {
			w.degraded = n
		}
		if !n.runsNewImage() || (n.phase() == v1alpha1.NodeSucceeded && n.reasonToLeave() != "") {
			continue
		}
		watched = append(watched, n)
		if n.phase() == v1alpha1.NodeSucceeded {
			passed = append(passed, n)
		}
	}
	if len(passed) > 2*watchedAtEachEnd {
		passed = slices.Concat(passed[:watchedAtEachEnd], passed[len(passed)-watchedAtEachEnd:])
	}

	decisionIsDue := dependsOnWatch(r)
	pinnedPodsAreDown := slices.ContainsFunc(r.nodes, hasStoppedPinnedPods)
	pods := gate.Watch{Timeout: r.gateTimeout(), Watches: func(query gate.Query) bool { return watchesWorkload(r, query) }}
	for _, n := range watched {
		pods.Node, pods.Expected, pods.Passed = n.name, n.progress.Status.Gate, n.phase() == v1alpha1.NodeSucceeded
		needsList := n.progress.Status.Reason == v1alpha1.ReasonDegraded || (decisionIsDue && (!pods.Passed || slices.Contains(passed, n)))
		var fault gate.Fault
		if !n.ready() {
			fault = gate.Fault{Message: "the node is NotReady", Broken: true, Silent: true}
		} else if needsList && !r.upgrade.Spec.Gate.Skip {
			var missing gate.Missing
			fault, missing = r.cluster.Ailment(pods)
			w.missing.Lists, w.missing.Owners = append(w.missing.Lists, missing.Lists...), append(w.missing.Owners, missing.Owners...)
		}
		if fault.None() {
			continue
		}
		found := &unhealthyNode{n.name, fault.Message}
		w.unhealthy = cmp.Or(w.unhealthy, found)
		if fault.Broken {
			w.broken = cmp.Or(w.broken, found)
		}
		// The drain of another node may have stopped pods that can run nowhere else, such as a database. A workload on this node may then be
		// failing only because it depends on those pods. So during such a drain, this node counts as degraded only if the fault is in the node
		// itself (fault.Broken).
		if pods.Passed && (fault.Broken || !pinnedPodsAreDown) {
			n.laterFault, w.degraded = fault, cmp.Or(w.degraded, n)
		}
	}
	return w
}

// dependsOnWatch reports whether the rollout needs a full health check now, because it may be about to disrupt a node, confirm a node's
// slot, or succeed. At other times, newWatch lists pods only on the nodes that are marked Degraded.
func dependsOnWatch(r *run) bool {
	allDone, mayDisrupt := true, r.scheduler.holdAll == "" && r.scheduler.whyClosed == ""
	for _, n := range r.nodes {
		if n.phase().Active() || (n.phase() == v1alpha1.NodeStaged && mayDisrupt) {
			return true
		}
		allDone = allDone && n.phase().Done()
	}
	return allDone
}

// hasStoppedPinnedPods reports whether a node's drain may have stopped a workload that can run nowhere else, such as a database.
func hasStoppedPinnedPods(n *nodeView) bool {
	if n.phase() != v1alpha1.NodeDraining && n.phase() != v1alpha1.NodeRebooting {
		return false
	}
	expected := n.progress.Status.Gate
	return expected != nil && expected.EvictPinned && slices.ContainsFunc(expected.Replicas, func(e v1alpha1.ExpectedReplicas) bool { return e.Pinned && e.Evicted > 0 })
}

// watchesWorkload reports whether the health check covers the workload that the query selects. A workload is covered if at least one node's
// gate status records that the workload had no unready replica before that node's drain.
func watchesWorkload(r *run, query gate.Query) bool {
	return slices.ContainsFunc(r.nodes, func(n *nodeView) bool {
		if n.progress == nil || n.progress.Status.Gate == nil {
			return false
		}
		return slices.ContainsFunc(n.progress.Status.Gate.Replicas, func(e v1alpha1.ExpectedReplicas) bool { return gate.QueryFor(e) == query && e.Unready == 0 })
	})
}

// whyCondemned returns the reason why every node on trial must go back instead of being confirmed, if there is one. It is no evidence
// against the image, because those nodes have not failed.
func whyCondemned(r *run) gate.Fault {
	if undo := r.world.undoOf(r.upgrade); undo != nil {
		return gate.Fault{Message: "rollback " + undo.Name + " undoes this upgrade", Cause: v1alpha1.CauseUnknown}
	} else if r.upgrade.Annotations[v1alpha1.EndedByPolicyAnnotation] == v1alpha1.EndedAsWithdrawn {
		return withdrawal
	}
	for _, n := range r.nodes {
		goesBack := n.progress != nil && (n.progress.Spec.GoBack != nil || n.phase() == v1alpha1.NodeRolledBack)
		if goesBack && !n.skipped && workloadsSendBack(r.upgrade.Spec) {
			return gate.Fault{Message: fmt.Sprintf("the trial has failed on node %s", n.name), Cause: v1alpha1.CauseUnknown}
		}
	}
	return gate.Fault{}
}

// hold reports whether node n must wait before it is cordoned or rebooted, and if so returns the transition to use meanwhile. The node must
// wait until every node on the new image is known to be healthy, with two exceptions. A node that is going back never waits. If n's drain
// has stopped pinned pods (pods that can run nowhere else), failing workloads do not make n wait.
func (w watch) hold(n *nodeView) (_ transition, waiting bool) {
	unhealthy := w.unhealthy
	if hasStoppedPinnedPods(n) {
		// Workloads that depend on this node's pinned pods cannot recover until this node has rebooted. If the reboot waited for those
		// workloads, the rollout would deadlock. So wait only if a node itself is broken, and ignore failing workloads.
		unhealthy = w.broken
	}
	switch {
	case !n.rules.looksFirst:
	case unhealthy != nil:
		return stay().waiting(fmt.Sprintf("node %s is unhealthy after its reboot: %s", unhealthy.node, unhealthy.fault)).recheckAt(n.now.Add(gate.Poll)), true
	case w.missing.Any():
		return lookUpMissing(w.missing), true
	}
	return stay(), false
}

// faultFor returns a fault if node n is on trial and another node has become unhealthy after passing its gate. The fault prevents n from
// being confirmed. In any other case, faultFor returns the zero Fault.
func (w watch) faultFor(n *nodeView) gate.Fault {
	if w.degraded == nil || !n.isOnTrial() {
		return gate.Fault{}
	}
	// The other node gets its full time to recover, however often it has interrupted this node's soak.
	since := w.degraded.statusIn(w.degraded.phase(), v1alpha1.ReasonDegraded, "").Since.Time
	return gate.Fault{Message: fmt.Sprintf("node %s, which runs the same image, is unhealthy", w.degraded.name), Nodes: []string{n.name}, Since: since, Cause: v1alpha1.CauseUnknown}
}
