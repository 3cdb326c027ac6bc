// Package rollout decides what an OS rollout does next. The decision is a pure
// function of the objects and the clock, and keeps the rules that docs/rollouts.md numbers.
//
// A decision goes through four steps for each node:
//
//  1. observe (state.go) reads the node's objects, and returns one state.
//  2. The handler of that state (handle_*.go) returns a transition.
//  3. The scheduler (scheduler.go) grants what the transition claims. Handlers only ask the scheduler questions.
//  4. Plan.add (plan.go) collects the transition. Its kind (transition.go) decides whether the plan needs a fresh read.
//
// A plan holds at most one write per node, each conditional on what was read,
// so stopping between any two writes leaves a state that the next plan takes up.
package rollout

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// World holds every input of a decision. The maps are keyed by name, and a decision never changes them.
type World struct {
	Now      time.Time
	Upgrades map[string]*v1alpha1.OSUpgrade
	Progress map[string]*v1alpha1.OSUpgradeProgress
	Nodes    map[string]*corev1.Node
	OSNodes  map[string]*v1alpha1.OSNode
	// APIServer is the API server's version.
	APIServer string
	// Build is the controller's version, which every agent must share. It is "" if that is not known.
	Build string

	// Resolution is supplied when a plan has NeedsImage.
	Resolution *Resolution
	// Workloads are supplied, by node, for a plan's NeedsPods.
	Workloads map[string]Workload
	// Lists are supplied for a plan's NeedsLists, and Jobs, by name, for its NeedsJobs.
	Lists gate.Lists
	Jobs  map[string]JobState
	// Wanted is supplied for a plan's NeedsOwners. It holds how many pods each owner wants.
	Wanted map[v1alpha1.PodOwner]int32
	// Leases are supplied, by node, for a plan's NeedsLeases. Each is the renewal time of the kubelet's Lease, or "" if there is none.
	Leases map[string]string
	// TestPods is nil until it is supplied for a plan's NeedsTestPods. It holds all test pods by name.
	TestPods map[string]TestPodState
}

// Resolution is the result of looking up an upgrade's version in its catalog.
type Resolution struct {
	Release
	// Problem is set instead of Release if the catalog is invalid or a CronJob is missing.
	Problem string
	// RetryAt is set as well if the catalog cannot be reached. It is when the catalog will be tried again.
	RetryAt time.Time
	// PeerToken is a random token with which the rollout's nodes copy chunks from each other.
	PeerToken string
}
