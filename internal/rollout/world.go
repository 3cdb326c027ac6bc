// Package rollout decides what an OS rollout does next. The decision is a pure function of the objects and the clock, and it obeys the
// numbered rules in docs/rollouts.md. The glossary in docs/architecture.md defines terms such as slot, stage, trial, gate and soak. A
// node's "progress object" is its OSUpgradeProgress.
//
// A decision goes through four steps for each node:
//
//  1. observe (state.go) reads the node's objects, and returns one state.
//  2. The handler of that state (handle_*.go) returns a transition.
//  3. The scheduler (scheduler.go) reserves what the transition claims, such as a share of the budget of unavailable nodes.
//     Handlers may query the scheduler, but never change it.
//  4. Plan.add (plan.go) adds the transition to the plan. The transition's kind (transition.go) decides whether the plan needs a fresh
//     read, which means that the cached objects must be checked against the API server first.
//
// A plan holds at most one write per node, and each write fails if its object has changed since it was read. The controller can therefore
// stop between any two writes, and the next plan continues from the objects as they are.
package rollout

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// World holds every input of a decision. The maps of API objects are keyed by the objects' names. A decision never changes any of the maps.
type World struct {
	Now      time.Time
	Upgrades map[string]*v1alpha1.OSUpgrade
	Progress map[string]*v1alpha1.OSUpgradeProgress
	Nodes    map[string]*corev1.Node
	OSNodes  map[string]*v1alpha1.OSNode
	Policies map[string]*v1alpha1.OSUpgradePolicy
	// APIServer is the API server's version.
	APIServer string
	// Build is the controller's version, or "" if the version is not known. If Build is set, only agents of the same version get work.
	Build string

	// Resolution is the result of the catalog lookup. The caller supplies it after a plan has set NeedsImage.
	Resolution *Resolution
	// Clearance is the word of the upgrade's policy. The caller supplies it after a plan has set NeedsClearance.
	Clearance *Clearance

	Answers
}

// Answers holds the results of the lookups that plans have asked for.
type Answers struct {
	// Workloads holds, by node name, what a drain would have to move. The caller supplies it for the nodes in a plan's NeedsPods.
	Workloads map[string]Workload
	// Lists holds the pod lists that a plan has asked for in NeedsLists.
	// Jobs holds, by name, the state of the Jobs that a plan has asked for in NeedsJobs.
	Lists gate.Lists
	Jobs  map[string]JobState
	// Wanted holds how many pods each owner (such as a ReplicaSet) wants. The caller supplies it for the owners in a plan's NeedsOwners.
	Wanted map[v1alpha1.PodOwner]int32
	// Leases holds, by node name, the renewal time of the kubelet's Lease, or "" if the node has no Lease. The caller supplies it for the
	// nodes in a plan's NeedsLeases.
	Leases map[string]string
	// Warnings holds, by namespace/name, the last warning Event of each pod in a plan's NeedsWarnings, or "" if the pod has none.
	Warnings map[string]string
	// TestPods holds all test pods by name. It is nil until the caller supplies it, after a plan has set NeedsTestPods.
	TestPods map[string]TestPodState
}

// NoAnswers returns Answers that are ready to be added to.
func NoAnswers() Answers {
	return Answers{
		Workloads: map[string]Workload{}, Lists: gate.Lists{}, Jobs: map[string]JobState{}, Wanted: map[v1alpha1.PodOwner]int32{}, Leases: map[string]string{},
		Warnings: map[string]string{},
	}
}

// Resolution is the result of looking up an upgrade's version in its catalog.
type Resolution struct {
	releases.Release
	// Problem says why there is no Release. For example, the catalog is unreachable, is invalid or lacks the version, or the CronJob named in
	// spec.beforeNode or spec.afterNode does not exist.
	Problem string
	// RetryAt is when the catalog will be tried again. It is set only if the catalog cannot be reached. Problem is then set too.
	RetryAt time.Time
	// PeerToken is a random token that authorizes the rollout's nodes to copy chunks of the image from each other.
	PeerToken string
}
