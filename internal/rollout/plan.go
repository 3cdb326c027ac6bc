package rollout

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Plan is the result of a decision (one call of Decide), and says what the controller should do now. It is safe to carry out the writes and
// evictions in any order, and to leave any of them undone.
type Plan struct {
	Writes    []Write
	Evictions []Pod
	NewJobs   []Job
	Move      *Move
	// NewTestPods lists the test pods to create, and OldTestPods names the test pods to delete.
	NewTestPods []TestPod
	OldTestPods []string
	// CleanUp asks the controller to delete all test pods, and to undo any changes that remain from a Move of the controller's pod. The
	// controller must do both before it carries out the plan's writes.
	CleanUp bool

	Lookups

	// NeedsFresh is set if the plan is too risky to carry out on cached data. The controller may carry it out only if the objects behind the
	// decision were just read from the API server. Plan.add sets NeedsFresh according to the kind of each transition.
	NeedsFresh bool
	// RequeueAfter is how long to wait before deciding again, even if no object changes. Zero means that only a change causes a new
	// decision.
	RequeueAfter time.Duration
	// Waits maps a node's name to a message for users that says what the node is waiting for. Not every waiting node has an entry. For
	// example, a node that is only waiting for its turn to stage has none.
	Waits map[string]string
}

// Object is an OSUpgrade, an OSUpgradeProgress, an OSUpgradePolicy or a Node.
type Object interface {
	metav1.Object
	runtime.Object
}

// Write changes the object Old into New, and must fail if Old is out of date. If Old is nil, the write creates New.
type Write struct {
	Old, New Object
	// Status is set if the write goes to the status subresource.
	Status bool
}

// Lookups lists data that a decision needs, and that the controller does not watch. The caller fetches the data, adds it to the World, and
// decides again.
type Lookups struct {
	// NeedsImage asks for World.Resolution.
	NeedsImage bool
	// NeedsClearance asks for World.Clearance.
	NeedsClearance bool
	// NeedsPods names the nodes whose pods must be looked up for World.Workloads.
	NeedsPods []string
	// Drain says which of those pods a drain would evict.
	Drain v1alpha1.Drain
	// NeedsLists holds the queries whose results must be added to World.Lists.
	NeedsLists []gate.Query
	// NeedsJobs holds the Jobs whose state must be added to World.Jobs.
	NeedsJobs []Job
	// NeedsOwners holds the owners whose desired number of pods must be added to World.Wanted.
	NeedsOwners []v1alpha1.PodOwner
	// NeedsLeases names the nodes whose kubelet Lease must be looked up for World.Leases.
	NeedsLeases []string
	// NeedsWarnings names the pods, as namespace/name, whose last warning Event must be looked up for World.Warnings.
	NeedsWarnings []string
	// NeedsTestPods asks for World.TestPods.
	NeedsTestPods bool
}

// MaxLookupRounds is the maximum number of rounds of lookups that one decision can need. Several rounds are needed because the answer to one
// lookup can lead to another lookup. The longest chain is: the pods on the upgraded nodes, the owners of those pods, a Job, the pods that a
// drain must evict, all pods on the node to be drained, the other replicas of those pods, their owners, and the diagnosis of a fault.
const MaxLookupRounds = 8

// NeedsLookups reports whether anything must be read from the API server. It ignores what needs a catalog.
func (l Lookups) NeedsLookups() bool {
	return l.NeedsTestPods || len(l.NeedsPods)+len(l.NeedsLists)+len(l.NeedsJobs)+len(l.NeedsOwners)+len(l.NeedsLeases)+len(l.NeedsWarnings) > 0
}

// NeedsCatalog reports whether a catalog must be read.
func (l Lookups) NeedsCatalog() bool { return l.NeedsImage || l.NeedsClearance }

func (l *Lookups) merge(other Lookups) {
	l.NeedsClearance = l.NeedsClearance || other.NeedsClearance
	l.NeedsImage = l.NeedsImage || other.NeedsImage
	if len(other.NeedsPods) > 0 {
		l.NeedsPods, l.Drain = appendNew(l.NeedsPods, other.NeedsPods...), other.Drain
	}
	l.NeedsLists = appendNew(l.NeedsLists, other.NeedsLists...)
	l.NeedsJobs = append(l.NeedsJobs, other.NeedsJobs...)
	l.NeedsOwners = appendNew(l.NeedsOwners, other.NeedsOwners...)
	l.NeedsLeases = append(l.NeedsLeases, other.NeedsLeases...)
	l.NeedsWarnings = appendNew(l.NeedsWarnings, other.NeedsWarnings...)
	l.NeedsTestPods = l.NeedsTestPods || other.NeedsTestPods
}

// appendNew appends the values that a list does not have yet.
func appendNew[T comparable](list []T, values ...T) []T {
	for _, value := range values {
		if !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}

// add merges a transition into the plan. No transition reaches a plan in any other way.
func (p *Plan) add(t transition, now time.Time) {
	if t.writes() {
		p.Writes = append(p.Writes, t.write)
	}
	if t.newJob != nil {
		p.NewJobs = append(p.NewJobs, *t.newJob)
	}
	if t.move != nil {
		p.Move = t.move
	}
	p.Evictions = append(p.Evictions, t.evictions...)
	p.NewTestPods = append(p.NewTestPods, t.testPods.create...)
	p.OldTestPods = append(p.OldTestPods, t.testPods.remove...)
	p.CleanUp = p.CleanUp || t.kind == kindCleanUp
	p.NeedsFresh = p.NeedsFresh || t.kind.needsFreshRead()
	p.merge(t.lookups)
	if !t.recheck.IsZero() {
		wait := max(t.recheck.Sub(now), time.Millisecond)
		if p.RequeueAfter == 0 || wait < p.RequeueAfter {
			p.RequeueAfter = wait
		}
	}
}
