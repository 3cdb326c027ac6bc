package gate

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Result is the outcome of one check of a node's workloads.
type Result struct {
	Fault   Fault
	Missing Missing
	// Restarts maps the name of each checked pod that is ready on the new image to its restart count. Pods that have never restarted are left
	// out.
	Restarts map[string]int32
	// OnNewImage is set if any checked pod is ready on the new image.
	// FirstOnNewImage is set if such a pod belongs to a workload that is running on the new image for the first time. That is the case if,
	// before the drain, the workload had no steady replica (see Pod.IsSteady) on any upgraded node.
	OnNewImage, FirstOnNewImage bool
	// Replicas is what to expect from now on. It is lower than before for a workload that has been scaled down, so that the replicas of a
	// later scale-up count as added ones.
	Replicas []v1alpha1.ExpectedReplicas
}

// AfterDrain checks that the workloads which a drain has evicted are ready again, wherever they were scheduled. The evicted pods themselves
// are not counted. An unschedulable replica is not a fault here, because AfterReboot waits for it.
//
// A drain has two stages. It first evicts the unpinned pods, and then the pinned pods, which may be unable to run on another node.
// AfterDrain checks only the workloads of the current stage: the pinned ones if expected.EvictPinned is set, otherwise the unpinned ones.
//
// If `soaking` is set, it is also a fault if a pod on the new image has restarted since the soak began.
func (c Cluster) AfterDrain(node string, expected *v1alpha1.GateStatus, evicted []types.UID, soaking bool) Result {
	k := &checker{reader: reader{Cluster: c}, node: node, evicted: evicted}
	for _, before := range expected.Replicas {
		if before.Evicted > 0 && before.Pinned == expected.EvictPinned {
			k.checkReplicas(before, math.MaxInt32)
		}
	}
	return k.result(expected, soaking)
}

// AfterReboot checks that the node's agent, and every pod and workload in the node's baseline, are ready again.
// The map `displaced` says, for each workload, how many replicas are allowed to be unschedulable because some node is cordoned.
// If soaking is set, it is also a fault if a pod on the new image has restarted since the soak began.
func (c Cluster) AfterReboot(node string, expected *v1alpha1.GateStatus, displaced map[Query]int32, soaking bool) Result {
	k := &checker{reader: reader{Cluster: c}, node: node, rebooted: true, mustStart: !expected.Soaked, wantsSteady: expected.Passed}
	k.ignoresOldImage, k.scaledDown = expected.IgnoresOldImage, map[Query]int32{}
	if pods, known := k.list(Query{Node: node}); known {
		k.checkAgent(pods)
		for _, before := range expected.Pods {
			k.checkPod(before, pods)
		}
		if message := k.disappeared(expected.Pods, pods); message != "" {
			k.absent = append(k.absent, message)
		}
	}
	for _, before := range expected.Replicas {
		k.checkReplicas(before, displaced[QueryFor(before)])
	}
	k.checkAddOns(expected, soaking)
	return k.result(expected, soaking)
}

// BeforeRetry checks that a node, which runs the old image, is still as well as an earlier baseline found it. If it is not, the next trial
// could only fail again.
func (c Cluster) BeforeRetry(node string, earlier *v1alpha1.GateStatus, displaced map[Query]int32) Result {
	k := &checker{reader: reader{Cluster: c}, node: node, wantsSteady: true}
	pods, _ := k.list(Query{Node: node})
	k.learnFlaky(pods)
	for _, before := range earlier.Pods {
		k.checkPod(v1alpha1.ExpectedPod{Key: before.Key}, pods)
	}
	for _, before := range earlier.Replicas {
		k.checkReplicas(before, displaced[QueryFor(before)])
	}
	k.checkAddOns(earlier, false)
	return k.result(earlier, false)
}

// checker collects what one check finds.
type checker struct {
	reader

	node     string
	rebooted bool
	evicted  []types.UID
	// mustStart is set while the node's flaky pods have yet to be seen ready after its reboot.
	mustStart bool
	// wantsSteady is set if a pod that has only just restarted does not count as ready.
	wantsSteady     bool
	ignoresOldImage bool

	// unready holds the pods that should be ready and are not. absent holds a message for each workload whose expected pods do not exist.
	unready    []Pod
	absent     []string
	addOnFault Fault
	// onNewImage holds the checked pods that are ready on the new image.
	onNewImage []Pod
	firstThere bool
	// scaledDown holds the number of ready pods to expect of each workload that wants fewer than it had.
	scaledDown map[Query]int32
}

func (k *checker) isReady(pod Pod) bool {
	if k.restartsAsUsual(pod) {
		return pod.Ready || !k.mustStart || pod.Node != k.node
	}
	hasJustCrashed := k.wantsSteady && isNear(k.Now, pod.LastRun.Ended, k.steadyFor()) && !k.hasRecoveredOnOldImage(pod)
	return pod.Ready && !hasJustCrashed
}

// steadyFor is how long ago a pod's last crash must be. A node that has passed is held to the same time as while it was watched.
func (k *checker) steadyFor() time.Duration {
	if k.rebooted {
		return recoveryTime
	}
	return SteadyAfter
}

func (k *checker) checkAgent(pods []Pod) {
	for _, pod := range pods {
		if pod.Agent && pod.Ready {
			k.onNewImage = append(k.onNewImage, pod)
		} else if pod.Agent {
			k.unready = append(k.unready, pod)
		}
	}
}

// checkPod checks that a pod which the drain did not evict is ready again after the reboot. It records nothing if the pod is missing,
// because k.disappeared() handles that case.
func (k *checker) checkPod(before v1alpha1.ExpectedPod, pods []Pod) {
	var unready []Pod
	for _, pod := range pods {
		statusIsFromBeforeReboot := pod.Container != "" && pod.Container == before.Container
		switch {
		case pod.Key != before.Key:
		case k.isReady(pod) && !statusIsFromBeforeReboot:
			k.onNewImage = append(k.onNewImage, pod)
			return
		default:
			unready = append(unready, pod)
		}
	}
	k.unready = append(k.unready, unready...)
}

// checkReplicas checks a workload whose pods may be on any node. The parameter `displaced` is how many of those pods may be unschedulable
// without causing a fault.
func (k *checker) checkReplicas(before v1alpha1.ExpectedReplicas, displaced int32) {
	pods, known := k.list(QueryFor(before))
	var ready, excused int32
	var unready []Pod
	for _, pod := range pods {
		switch {
		case slices.Contains(k.evicted, pod.UID):
		case k.ignoresOldImage && k.isOnOldImage(pod):
			ready++
		case k.isReady(pod):
			ready++
			if k.Upgraded(pod.Node) {
				k.onNewImage = append(k.onNewImage, pod)
				k.firstThere = k.firstThere || !before.Proven
			}
		case pod.Unschedulable && excused < displaced:
			excused++
		default:
			unready = append(unready, pod)
		}
	}
	switch {
	case !known || ready+excused >= before.Ready:
		// There is nothing to report. Either the pods have not been looked up yet, or at least as many pods are ready as before the drain.
		// Pods that are allowed to be unschedulable count as ready here. Replicas added since the baseline need not be ready.
	case len(unready) > int(before.Unready):
		k.unready = append(k.unready, newlyUnready(unready, int(before.Unready), k.Upgraded)...)
	case excused > 0:
		// A replica is unschedulable, which is allowed. Other replicas may be missing as a result, because a StatefulSet creates no further pods
		// while one of its pods is pending. So do not report a shortfall.
	default:
		k.checkScale(before, ready)
	}
}

// newlyUnready returns the unready pods to report. failingBefore is how many replicas were already failing before the drain.
// The new image must not be blamed for those replicas, but only their number is known. So the result depends on how many of the unready pods
// are on upgraded nodes:
//   - At most failingBefore: these pods may be the replicas that were already failing, so only the other unready pods are returned.
//   - More than failingBefore: all the unready pods are returned.
func newlyUnready(unready []Pod, failingBefore int, upgraded func(string) bool) []Pod {
	elsewhere := slices.DeleteFunc(slices.Clone(unready), func(pod Pod) bool { return upgraded(pod.Node) })
	if len(unready)-len(elsewhere) <= failingBefore {
		return elsewhere
	}
	return unready
}

// checkScale checks a workload that has fewer ready pods than before the drain because some of its pods no longer exist. The missing pods
// are a fault, unless they are no longer wanted because someone has deleted, scaled down or edited the workload.
func (k *checker) checkScale(before v1alpha1.ExpectedReplicas, ready int32) {
	_, revision, _ := strings.Cut(before.Revision, "=")
	owner := v1alpha1.PodOwner{Kind: before.Kind, Namespace: before.Namespace, Name: before.Name, UID: before.Owner, Revision: revision}
	if expected := min(before.Ready, k.wanted(owner)-before.Unready); ready < expected {
		k.absent = append(k.absent, fmt.Sprintf("%s has too few ready pods (%d instead of %d)", describeOwner(owner, revision), ready, expected))
	} else if _, isKnown := k.Wanted[owner]; isKnown && k.rebooted {
		k.scaledDown[QueryFor(before)] = ready
	}
}

func (k *checker) result(expected *v1alpha1.GateStatus, soaking bool) Result {
	if k.missing.Any() {
		return Result{Missing: k.missing}
	}
	result := Result{OnNewImage: len(k.onNewImage) > 0, FirstOnNewImage: k.firstThere, Replicas: slices.Clone(expected.Replicas)}
	for i, e := range result.Replicas {
		if ready, found := k.scaledDown[QueryFor(e)]; found {
			result.Replicas[i].Ready = ready
		}
	}
	restarts := map[string]int32{}
	for _, pod := range k.onNewImage {
		if pod.Restarts > 0 {
			restarts[pod.Name] = pod.Restarts
		}
		restarted := soaking && pod.Restarts > expected.Restarts[pod.Name] && !k.restartsAsUsual(pod)
		if restarted && (result.Fault.None() || pod.Agent) {
			result.Fault = Fault{Message: pod.describe(k.node) + " has restarted" + pod.details(""), Pod: pod.Name, Nodes: []string{pod.Node}, Broken: pod.Agent, Workload: pod.Siblings()}
			k.accuse(&result.Fault, []Pod{pod})
		}
	}
	if len(restarts) > 0 {
		// Leave Restarts nil if there are no restarts, so that the status compares equal after it is read back from the API server.
		result.Restarts = restarts
	}
	// If there are several faults, prefer a fault on a node with the new image, so that an unrelated fault cannot hide a bad image.
	var faults []Fault
	if len(k.unready) > 0 {
		faults = append(faults, k.unreadyFault())
	}
	if len(k.absent) > 0 && k.rebooted {
		faults = append(faults, Fault{Message: k.absent[0], Nodes: []string{k.node}})
	} else if len(k.absent) > 0 {
		faults = append(faults, Fault{Message: k.absent[0], Cause: v1alpha1.CauseSite})
	}
	if !k.addOnFault.None() && !result.Fault.Broken {
		result.Fault = k.addOnFault
	}
	faults = append(faults, result.Fault)
	pointsToImage := func(f Fault) bool { return slices.ContainsFunc(f.Nodes, k.runsNewImage) }
	result.Fault = faults[max(slices.IndexFunc(faults, pointsToImage), 0)]
	return result
}

func (k *checker) runsNewImage(node string) bool {
	return k.Upgraded(node) || (k.rebooted && node == k.node)
}

// unreadyFault returns the fault for the unready pods. The message names the pod that is the strongest evidence against the image: the
// agent's pod, or else a pod on this node, or else a pod on another upgraded node.
func (k *checker) unreadyFault() Fault {
	// After the reboot, a replica that is not scheduled on any node counts as failing on the node that is being checked.
	nodeOf := func(pod Pod) string {
		if pod.Node == "" && k.rebooted {
			return k.node
		}
		return pod.Node
	}
	rank := func(pod Pod) int {
		switch {
		case pod.Agent:
			return 0
		case nodeOf(pod) == k.node:
			return 1
		case k.Upgraded(pod.Node):
			return 2
		}
		return 3
	}
	named := slices.MinFunc(k.unready, func(a, b Pod) int { return rank(a) - rank(b) })
	fault := Fault{Message: named.notReady(k.node), Pod: named.Name, Broken: named.Agent, Since: named.Created, Workload: named.Siblings()}
	if k.wantsSteady {
		fault.Message = named.ailment(k.node)
	}
	var onNewImage []Pod
	for _, pod := range k.unready {
		node := nodeOf(pod)
		if node != "" && !slices.Contains(fault.Nodes, node) {
			fault.Nodes = append(fault.Nodes, node)
		}
		if k.runsNewImage(node) {
			onNewImage = append(onNewImage, pod)
		}
	}
	k.accuse(&fault, onNewImage)
	return fault
}
