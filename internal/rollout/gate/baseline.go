package gate

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Unsettled returns the name of a pod whose health cannot be judged yet, or "" if there is none. A pod cannot be judged if it has only just
// restarted, or if it is unready and its node has only just become Ready. The agent's pod is ignored.
func Unsettled(pods []Pod, nodeReadySince, now time.Time) string {
	justBooted := isNear(now, nodeReadySince, SteadyAfter)
	for _, pod := range pods {
		if !pod.Agent && (pod.justRestarted(now) || (justBooted && !pod.Ready)) {
			return pod.Name
		}
	}
	return ""
}

// Baseline records which pods and workloads of a node are ready before its drain, so that the gate can expect them to be ready again.
// `evicted` lists the pods that the drain will evict. `earlier` is the node's previous baseline, or nil. What the previous
// baseline expects is still expected, so that a pod which a bad image has broken is not mistaken for a pod that was already failing.
func (c Cluster) Baseline(node string, evicted []types.UID, earlier *v1alpha1.GateStatus) (v1alpha1.GateStatus, Missing) {
	r := &reader{Cluster: c}
	pods, _ := r.list(Query{Node: node})
	addOns := r.expectAddOns(node, cmp.Or(earlier, &v1alpha1.GateStatus{}).AddOns)
	flakyAddOns := r.flakyAmong(r.addOnPods(node, addOns.Everywhere))
	baseline := v1alpha1.GateStatus{AddOns: addOns, Flaky: r.learnFlaky(pods).With(flakyAddOns)}
	if earlier != nil {
		// The node runs the old image now, so a pod that it no longer has is not missing because of the new one.
		baseline.Pods = slices.DeleteFunc(slices.Clone(earlier.Pods), func(e v1alpha1.ExpectedPod) bool {
			return !slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Key == e.Key })
		})
		baseline.Replicas, baseline.Flaky = slices.Clone(earlier.Replicas), Flaky(baseline.Flaky).With(earlier.Flaky)
	}
	leaving := map[Query]int32{}
	for _, pod := range pods {
		if pod.Agent {
			// The agent's pod needs no entry in the baseline, because AfterReboot always checks it.
			continue
		}
		if slices.Contains(evicted, pod.UID) {
			leaving[pod.Replicas]++
		} else {
			r.expectPod(&baseline, pod)
		}
		// Record the replica counts of the pod's workload even if the drain does not evict the pod. The pod may still be replaced, if the node's
		// shutdown terminates it or the reboot takes a long time.
		if pod.Replicas.Owner != "" {
			r.expectReplicas(&baseline, pod, leaving[pod.Replicas])
		}
	}
	return baseline, r.missing
}

// learnFlaky returns the workloads that a node's pods, or their replicas, show to be flaky. It also adds them to r.Flaky.
func (r *reader) learnFlaky(pods []Pod) Flaky {
	flaky := r.flakyAmong(pods)
	for _, pod := range pods {
		if pod.Replicas.Owner != "" {
			replicas, _ := r.list(pod.Replicas)
			flaky = flaky.With(r.flakyAmong(replicas))
		}
	}
	r.Flaky = r.Flaky.With(flaky)
	return flaky
}

func (r *reader) expectPod(baseline *v1alpha1.GateStatus, pod Pod) {
	expected := v1alpha1.ExpectedPod{Key: pod.Key, Container: pod.Container}
	if pod.Owner.Kind == KindDaemonSet || pod.Owner.Kind == KindNode {
		expected.Owner = pod.Owner
	}
	if i := slices.IndexFunc(baseline.Pods, func(e v1alpha1.ExpectedPod) bool { return e.Key == pod.Key }); i >= 0 {
		baseline.Pods[i] = expected
	} else if r.works(pod) {
		baseline.Pods = append(baseline.Pods, expected)
	}
}

func (r *reader) expectReplicas(baseline *v1alpha1.GateStatus, pod Pod, leaving int32) {
	i := slices.IndexFunc(baseline.Replicas, func(e v1alpha1.ExpectedReplicas) bool { return QueryFor(e) == pod.Replicas })
	if i < 0 && !r.works(pod) {
		return
	}
	var ready, unready int32
	var proven bool
	siblings, _ := r.list(pod.Replicas)
	for _, sibling := range siblings {
		if r.works(sibling) {
			ready++
			proven = proven || r.Upgraded(sibling.Node)
		} else {
			unready++
		}
	}
	if i < 0 {
		i = len(baseline.Replicas)
		baseline.Replicas = append(baseline.Replicas, v1alpha1.ExpectedReplicas{
			Namespace: pod.Replicas.Namespace, Owner: pod.Replicas.Owner, Revision: pod.Replicas.Revision, Unready: unready,
		})
	}
	e := &baseline.Replicas[i]
	e.Kind, e.Name, e.Pinned, e.Proven = pod.Owner.Kind, pod.Owner.Name, pod.Pinned, proven
	e.Ready, e.Unready = max(e.Ready, ready), min(e.Unready, unready)
	// Evicted limits how many replicas may be unschedulable while this node is cordoned. Do not lower the value that an earlier drain
	// recorded, because the replacements of the pods that the earlier drain evicted may still be unschedulable.
	e.Evicted = max(e.Evicted, leaving)
}

// Coverage groups workloads by whether a gate would watch them. Each list is sorted, and holds names for display.
type Coverage struct {
	Watched []string
	// Ignored holds the workloads that are already failing. A workload is failing if each of its pods that was passed to CoverageOf is
	// unready or has only just restarted.
	Ignored []string
}

// CoverageOf takes the pods on some nodes, and returns which of their workloads the nodes' gates would watch and which they would ignore.
func CoverageOf(pods []Pod, now time.Time) Coverage {
	watched, ignored := sets.New[string](), sets.New[string]()
	for _, pod := range pods {
		switch {
		case pod.Agent:
		case pod.IsSteady(now):
			watched.Insert(pod.Workload)
		default:
			ignored.Insert(pod.Workload)
		}
	}
	return Coverage{Watched: sets.List(watched), Ignored: sets.List(ignored.Difference(watched))}
}

// Unproven returns the sorted names of the workloads that have not been seen to work on the new image. These are the workloads that have a
// ready pod on one of the given nodes, but none on an upgraded one. The agent is left out.
func (c Cluster) Unproven(nodes []string) ([]string, Missing) {
	r := &reader{Cluster: c}
	proven, all := sets.New[string](), sets.New[string]()
	for _, node := range nodes {
		pods, _ := r.list(Query{Node: node})
		for _, pod := range pods {
			if !pod.Ready || pod.Agent {
				continue
			}
			all.Insert(pod.Workload)
			if c.Upgraded(node) {
				proven.Insert(pod.Workload)
			}
		}
	}
	return sets.List(all.Difference(proven)), r.missing
}
