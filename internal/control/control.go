// Package control is the controller's loop: it gathers what a decision needs, makes sure that a risky decision rests on fresh reads, and
// has the plan carried out. It reaches the cluster only through the interface Cluster, so that the simulations run this very code.
package control

import (
	"context"
	"sync"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Cluster is everything that the loop reads and changes.
type Cluster interface {
	// Now is the wall clock, which may step. Uptime never steps.
	Now() time.Time
	Uptime() time.Duration

	// World returns the cached objects, which may be out of date.
	World() rollout.World
	// Sync brings the cached upgrades, progress objects, Nodes and policies up to date.
	Sync(ctx context.Context) error
	// AskVersion makes World include a recent version of the API server.
	AskVersion(ctx context.Context) error

	// LookUp adds the answer to each lookup, except NeedsImage.
	LookUp(ctx context.Context, lookups rollout.Lookups, into *rollout.Answers) error
	// RecentTestPods returns the test pods, or nil if they must be looked up again.
	RecentTestPods() map[string]rollout.TestPodState
	// CheckCronJob returns the reason why a Job cannot be made from the named CronJob, or "".
	CheckCronJob(ctx context.Context, name string) (problem string, err error)
	// Catalog returns a reader of one catalog, which may remember the catalog from one read to the next.
	Catalog(source v1alpha1.CatalogSource, caBundle string) CatalogReader

	// CarryOut and CarryOutPolicy ignore a write that fails because its object has changed.
	CarryOut(ctx context.Context, upgrade string, plan rollout.Plan) error
	CarryOutPolicy(ctx context.Context, plan policy.Plan) error
}

// CatalogReader reads a catalog. A problem with the catalog or its server is part of the Reading, and is not an error.
type CatalogReader func(context.Context) (Reading, error)

// Reading is the result of one attempt to read a catalog: either the catalog, or the problem with it.
type Reading struct {
	// Name describes the catalog in messages, such as "the catalog at URL".
	Name    string
	Catalog *catalog.Parsed
	Problem error
	// Unreachable is set if the problem is only that the server is unavailable for now.
	Unreachable bool
}

// Loop runs rollouts and policies. It can be restarted at any time, because their progress is stored in the API server.
type Loop struct {
	cluster Cluster
	// jitter returns a random number from 0 to 1.
	jitter func() float64

	// turn is a mutex that can be waited for with a context. Only one plan is made and carried out at a time, because each plan depends on
	// what the earlier plans wrote. It guards the fields lists and clock.
	turn  chan struct{}
	lists map[gate.Query]podList
	clock clock
	// outages maps an upgrade's UID to its catalogOutage. checks maps a policy's name to its *policyCheck.
	outages, checks sync.Map
}

// New returns a loop that remembers nothing.
func New(cluster Cluster, jitter func() float64) *Loop {
	return &Loop{cluster: cluster, jitter: jitter, turn: make(chan struct{}, 1), lists: map[gate.Query]podList{}, clock: clock{pending: map[timers]shift{}}}
}

func (l *Loop) takeTurn(ctx context.Context) (release func(), err error) {
	select {
	case l.turn <- struct{}{}:
		return func() { <-l.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
