package rollout

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Plan is what to do now. Its writes and evictions may happen in any order, or not at all.
type Plan struct {
	Writes    []Write
	Evictions []Pod
	NewJobs   []Job
	Move      *Move
	// NewTestPods are to be created, and OldTestPods deleted.
	NewTestPods []TestPod
	OldTestPods []string
	// CleanUp asks for the removal of all test pods, and of whatever a Move has left behind. The removal must come before the plan's writes.
	CleanUp bool

	Lookups

	// NeedsFresh forbids carrying the plan out unless the World was just read from the API server.
	// It follows from the kinds of the plan's transitions.
	NeedsFresh bool
	// RequeueAfter is when to decide again even if no object changes. Zero means never.
	RequeueAfter time.Duration
	// Waits says, by node, what each node that could otherwise move on is waiting for.
	Waits map[string]string
}

// Object is an OSUpgrade, an OSUpgradeProgress or a Node.
type Object interface {
	metav1.Object
	runtime.Object
}

// Write changes the object Old into New, and must fail if Old is out of date. If Old is nil, the write creates New.
type Write struct {
	Old, New Object
	// Status is whether the write goes to the status subresource.
	Status bool
}

// Lookups ask for another decision, in a World that has the answers. The controller does not watch these things.
type Lookups struct {
	// NeedsImage asks for World.Resolution.
	NeedsImage bool
	// NeedsPods names the nodes for World.Workloads.
	NeedsPods []string
	// NeedsLists has the queries for World.Lists.
	NeedsLists []gate.Query
	// NeedsJobs has the Jobs for World.Jobs.
	NeedsJobs []Job
	// NeedsOwners has the owners for World.Wanted.
	NeedsOwners []v1alpha1.PodOwner
	// NeedsLeases names the nodes for World.Leases.
	NeedsLeases []string
	// NeedsTestPods asks for World.TestPods.
	NeedsTestPods bool
}

// MaxLookupRounds is the longest chain of lookups in which each answer leads to the next lookup. The chain is: the upgraded
// nodes' pods, their owners, a Job, a drain's pods, the node's other pods, and their replicas.
const MaxLookupRounds = 6

// NeedsLookups reports whether anything must be read from the API server. NeedsImage does not count.
func (l Lookups) NeedsLookups() bool {
	return l.NeedsTestPods || len(l.NeedsPods)+len(l.NeedsLists)+len(l.NeedsJobs)+len(l.NeedsOwners)+len(l.NeedsLeases) > 0
}

func (l *Lookups) merge(other Lookups) {
	l.NeedsImage = l.NeedsImage || other.NeedsImage
	l.NeedsPods = appendNew(l.NeedsPods, other.NeedsPods...)
	l.NeedsLists = appendNew(l.NeedsLists, other.NeedsLists...)
	l.NeedsJobs = append(l.NeedsJobs, other.NeedsJobs...)
	l.NeedsOwners = appendNew(l.NeedsOwners, other.NeedsOwners...)
	l.NeedsLeases = append(l.NeedsLeases, other.NeedsLeases...)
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
