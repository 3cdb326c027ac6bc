package gate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

var webReplicas = Query{Namespace: "shop", Owner: "web-uid"}

// A change modifies a healthy pod for a test case.
type change func(*Pod)

func unready(p *Pod)       { p.Ready = false }
func crashing(p *Pod)      { p.Ready, p.Crashing, p.Cause = false, true, "CrashLoopBackOff" }
func unschedulable(p *Pod) { p.Ready, p.Unschedulable, p.Cause = false, true, "Unschedulable" }
func pinned(p *Pod)        { p.Pinned = true }
func rebooted(p *Pod)      { p.Container = "after" }
func restarted(p *Pod)     { p.Restarts, p.Restarted, p.RanBriefly = 1, now.Add(-time.Second), true }

func changed(p Pod, changes []change) Pod {
	p.Ready, p.UID = true, types.UID(p.Name)
	for _, c := range changes {
		c(&p)
	}
	return p
}

func web(name, node string, changes ...change) Pod {
	owner := v1alpha1.PodOwner{Kind: KindReplicaSet, Namespace: "shop", Name: "web", UID: webReplicas.Owner}
	return changed(Pod{Name: name, Key: name, Node: node, Workload: "replicaset shop/web", Owner: owner, Replicas: webReplicas}, changes)
}

func cni(node string, changes ...change) Pod {
	owner := v1alpha1.PodOwner{Kind: KindDaemonSet, Namespace: "net", Name: "cni"}
	return changed(Pod{Name: "cni-" + node, Key: "cni", Node: node, Container: "before", Workload: "daemonset net/cni", Owner: owner}, changes)
}

func agent(node string, changes ...change) Pod {
	return changed(Pod{Name: "agent-" + node, Node: node, Agent: true}, changes)
}

// clusterOf returns a cluster with the given pods, and the nodes "new", "old" and "drained", of which only "new" is upgraded. The workloads
// web and cni each have `wanted` desired pods.
func clusterOf(wanted int32, pods ...Pod) Cluster {
	c := Cluster{
		IsServer: func(string) bool { return false },
		Now:      now, Upgraded: func(node string) bool { return node == "new" },
		OldImageSince: func(node string) (time.Time, bool) { return time.Time{}, node != "new" },
		Lists:         Lists{{Node: "new"}: nil, {Node: "old"}: nil, {Node: "drained"}: nil, webReplicas: nil},
		Wanted:        map[v1alpha1.PodOwner]int32{web("", "").Owner: wanted, cni("").Owner: wanted},
	}
	for _, pod := range pods {
		c.Lists[Query{Node: pod.Node}] = append(c.Lists[Query{Node: pod.Node}], pod)
		c.Lists[pod.Replicas] = append(c.Lists[pod.Replicas], pod)
	}
	return c
}

// baselineOf returns the node's baseline before a drain, and the UIDs of the pods that the drain will evict. The drain evicts only the
// node's pods that belong to webReplicas.
func baselineOf(t *testing.T, node string, earlier *v1alpha1.GateStatus, pods ...Pod) (*v1alpha1.GateStatus, []types.UID) {
	t.Helper()
	var evicted []types.UID
	for _, pod := range pods {
		if pod.Node == node && pod.Replicas == webReplicas {
			evicted = append(evicted, pod.UID)
		}
	}
	baseline, missing := clusterOf(0, pods...).Baseline(node, evicted, earlier)
	if missing.Any() {
		t.Fatalf("the baseline lacks %+v", missing)
	}
	return &baseline, evicted
}

func wantFault(t *testing.T, got Fault, missing Missing, want string) {
	t.Helper()
	var described string
	if !got.None() {
		described = fmt.Sprint(got.Message, " ", got.Nodes)
	}
	if got.Broken {
		described += " broken"
	}
	if described != want || missing.Any() {
		t.Errorf("got %q with %+v missing, want %q", described, missing, want)
	}
}

func TestAfterDrain(t *testing.T) {
	one := []Pod{web("1", "drained")}
	for name, test := range map[string]struct {
		before, after []Pod
		wanted        int32
		soaking       bool
		want          string
	}{
		"the replica is ready elsewhere":         {before: one, after: []Pod{web("2", "old")}, wanted: 1},
		"the evicted pod counts for nothing":     {before: one, after: one, wanted: 1, want: "replicaset shop/web has too few ready pods (0 instead of 1) []"},
		"the replica crashes on the new image":   {before: one, after: []Pod{web("2", "new", crashing)}, wanted: 1, want: "pod 2, on node new, is not ready (CrashLoopBackOff) [new]"},
		"the replica has nowhere to go":          {before: one, after: []Pod{web("2", "", unschedulable)}, wanted: 1},
		"the workload was scaled to zero":        {before: one},
		"the workload was already failing":       {before: []Pod{web("1", "drained", crashing)}, after: []Pod{web("2", "new", crashing)}, wanted: 1},
		"a replica that was added is not needed": {before: one, after: []Pod{web("2", "old"), web("3", "new", unready)}, wanted: 2},
		"a pinned workload's turn comes later":   {before: []Pod{web("1", "drained", pinned)}, wanted: 1},
		"the replica restarts in the soak":       {before: one, after: []Pod{web("2", "new", restarted)}, wanted: 1, soaking: true, want: "pod 2, on node new, has restarted [new]"},
		"a restart on the old image is no fault": {before: one, after: []Pod{web("2", "old", restarted)}, wanted: 1, soaking: true},
	} {
		t.Run(name, func(t *testing.T) {
			baseline, evicted := baselineOf(t, "drained", nil, test.before...)
			result := clusterOf(test.wanted, test.after...).AfterDrain("drained", baseline, evicted, test.soaking)
			wantFault(t, result.Fault, result.Missing, test.want)
		})
	}
}

func TestAfterReboot(t *testing.T) {
	daemon, replica := []Pod{cni("new")}, []Pod{web("1", "new")}
	for name, test := range map[string]struct {
		before, after     []Pod
		wanted, displaced int32
		want              string
	}{
		"the daemon is back":                      {before: daemon, after: []Pod{cni("new", rebooted)}, wanted: 1},
		"its status is from before the reboot":    {before: daemon, after: daemon, wanted: 1, want: "pod cni-new is not ready [new]"},
		"the daemon crashes":                      {before: daemon, after: []Pod{cni("new", rebooted, crashing)}, wanted: 1, want: "pod cni-new is not ready (CrashLoopBackOff) [new]"},
		"the daemon was between two crashes":      {before: []Pod{cni("new", restarted)}, after: []Pod{cni("new", rebooted, crashing)}, wanted: 1},
		"the daemon has disappeared":              {before: daemon, wanted: 1, want: "the pod of daemonset net/cni has disappeared [new]"},
		"a fault elsewhere hides none here":       {before: slices.Concat(daemon, replica), after: []Pod{web("2", "old", unready)}, wanted: 1, want: "the pod of daemonset net/cni has disappeared [new]"},
		"the daemon was deleted":                  {before: daemon},
		"the agent is named before any workload":  {before: daemon, after: []Pod{cni("new", crashing), agent("new", unready)}, wanted: 1, want: "the agent's pod agent-new is not ready [new] broken"},
		"a replica still has nowhere to go":       {before: replica, after: []Pod{web("2", "", unschedulable)}, wanted: 1, want: "pod 2 is not ready (Unschedulable) [new]"},
		"another cordon has displaced a replica":  {before: replica, after: []Pod{web("2", "", unschedulable)}, wanted: 1, displaced: 1},
		"a replica fails on a node with no image": {before: replica, after: []Pod{web("2", "old", unready)}, wanted: 1, want: "pod 2, on node old, is not ready [old]"},
	} {
		t.Run(name, func(t *testing.T) {
			baseline, _ := baselineOf(t, "new", nil, test.before...)
			result := clusterOf(test.wanted, test.after...).AfterReboot("new", baseline, map[Query]int32{webReplicas: test.displaced}, false)
			wantFault(t, result.Fault, result.Missing, test.want)
		})
	}
}

func TestARetryStillExpectsThePodsThatTheImageBroke(t *testing.T) {
	first, _ := baselineOf(t, "new", nil, cni("new"))
	second, _ := baselineOf(t, "new", first, cni("new", crashing))
	result := clusterOf(1, cni("new", rebooted, crashing)).AfterReboot("new", second, nil, false)
	wantFault(t, result.Fault, result.Missing, "pod cni-new is not ready (CrashLoopBackOff) [new]")
}

func TestAGateAsksForWhatItWasNotTold(t *testing.T) {
	baseline, _ := baselineOf(t, "new", nil, web("1", "new"))
	result := Cluster{Now: now}.AfterReboot("new", baseline, nil, false)
	if got, want := fmt.Sprint(result.Missing.Lists), fmt.Sprint([]Query{{Node: "new"}, webReplicas}); got != want || !result.Fault.None() {
		t.Errorf("got %s missing and the fault %+v, want %s and no fault", got, result.Fault, want)
	}
}

func TestAilment(t *testing.T) {
	for name, test := range map[string]struct {
		pods               []Pod
		onTrial, unwatched bool
		want               string
	}{
		"all is well":                         {pods: []Pod{cni("new"), agent("new"), web("1", "new")}},
		"the agent is gone bad":               {pods: []Pod{cni("new", crashing), agent("new", unready)}, want: "the agent's pod agent-new is not ready [] broken"},
		"a daemon has just restarted":         {pods: []Pod{cni("new", restarted)}, want: "pod cni-new has just restarted []"},
		"a daemon has disappeared":            {want: "the pod of daemonset net/cni has disappeared []"},
		"a daemon is still starting on trial": {pods: []Pod{cni("new", unready)}, onTrial: true},
		"a replica has just arrived":          {pods: []Pod{cni("new"), web("1", "new", unready, func(p *Pod) { p.Created = now })}},
		"a replica arrived long ago":          {pods: []Pod{cni("new"), web("1", "new", unready)}, want: "pod 1 is not ready []"},
		"a replica crashes":                   {pods: []Pod{cni("new"), web("1", "new", crashing)}, want: "pod 1 is not ready (CrashLoopBackOff) []"},
		"a replica that no gate saw ready":    {pods: []Pod{cni("new"), web("1", "new", crashing)}, unwatched: true},
	} {
		t.Run(name, func(t *testing.T) {
			baseline, _ := baselineOf(t, "new", nil, cni("new"))
			watch := Watch{Node: "new", Timeout: time.Minute, Expected: baseline, Passed: !test.onTrial, Watches: func(Query) bool { return !test.unwatched }}
			fault, missing := clusterOf(1, test.pods...).Ailment(watch)
			wantFault(t, fault, missing, test.want)
		})
	}
}

func TestJudge(t *testing.T) {
	// `began`, `faultBegan` and `podCreated` are times, given as minutes before now. The timeout is 10 minutes.
	for name, test := range map[string]struct {
		began, faultBegan, podCreated time.Duration
		lapses                        int32
		want                          string
	}{
		"a fault within the timeout":               {began: 9, faultBegan: 9, podCreated: 99},
		"a fault that has lasted for the timeout":  {began: 10, faultBegan: 10, podCreated: 99, want: "after 10m0s, it fails"},
		"a pod that was created late":              {began: 15, faultBegan: 15, podCreated: 9},
		"new pods for twice the timeout":           {began: 20, faultBegan: 20, podCreated: 1, want: "after 10m0s, it fails"},
		"one lapse in a long soak":                 {began: 60, faultBegan: 1, podCreated: 99, lapses: 1},
		"three lapses within the timeout":          {began: 9, faultBegan: 1, podCreated: 99, lapses: 3},
		"three lapses, and the timeout has passed": {began: 10, faultBegan: 1, podCreated: 99, lapses: 3, want: "the soak was interrupted 3 times, and it fails"},
	} {
		t.Run(name, func(t *testing.T) {
			ago := func(minutes time.Duration) time.Time { return now.Add(-minutes * time.Minute) }
			clock := Clock{Start: ago(test.began), FaultSince: ago(test.faultBegan), Lapses: test.lapses, Timeout: 10 * time.Minute}
			got := clock.Judge(Fault{Message: "it fails", Since: ago(test.podCreated)}, now)
			if got.Final != (test.want != "") || (got.Final && got.Message != test.want) {
				t.Errorf("got %+v, want the final message %q", got, test.want)
			}
		})
	}
}

func TestCoverage(t *testing.T) {
	pods := []Pod{agent("old"), cni("old", crashing), web("1", "old", unready), web("2", "drained")}
	if got, want := fmt.Sprintf("%+v", CoverageOf(pods, now)), "{Watched:[replicaset shop/web] Ignored:[daemonset net/cni]}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	unproven, _ := clusterOf(1, cni("new"), cni("old"), web("1", "old")).Unproven([]string{"new", "old"})
	if got, want := strings.Join(unproven, ","), "replicaset shop/web"; got != want {
		t.Errorf("got %s unproven, want %s", got, want)
	}
}
