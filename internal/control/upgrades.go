package control

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Reconcile reconciles the named upgrade once. It returns the delay before the next reconcile, or 0 if no reconcile is needed until an
// object changes.
func (l *Loop) Reconcile(ctx context.Context, name string) (time.Duration, error) {
	d := &decision{Loop: l, upgrade: name}
	plan, err := d.step(ctx)
	if err != nil || !plan.NeedsCatalog() {
		return plan.RequeueAfter, err
	}
	// The catalog is read between two turns, so that a slow catalog delays no other upgrade.
	d.resolvedFor = l.cluster.World().Upgrades[name]
	if d.resolvedFor == nil {
		return 0, nil
	}
	if err := d.readCatalogs(ctx, plan.Lookups); err != nil {
		return 0, err
	}
	if plan, err = d.step(ctx); plan.NeedsCatalog() {
		// The objects have changed since the catalog was read.
		plan.RequeueAfter = 100 * time.Millisecond
	}
	return plan.RequeueAfter, err
}

// decision holds what one reconcile has learned.
type decision struct {
	*Loop

	upgrade string
	answers rollout.Answers
	// resolution and checked are what readCatalogs has found for the upgrade resolvedFor.
	resolution  *rollout.Resolution
	checked     *v1alpha1.OSUpgradePolicy
	resolvedFor *v1alpha1.OSUpgrade
}

func (d *decision) readCatalogs(ctx context.Context, lookups rollout.Lookups) error {
	if lookups.NeedsImage {
		resolution, err := d.resolve(ctx, d.resolvedFor)
		if err != nil {
			return err
		}
		resolution.PeerToken, d.resolution = rand.Text(), &resolution
	}
	if p := d.cluster.World().PolicyOf(d.resolvedFor); p != nil && lookups.NeedsClearance {
		d.checked = p
		return d.checkCatalog(ctx, p, func(w policy.World) bool { return policy.NeedsFreshCheck(w, p) })
	}
	return nil
}

// step makes one plan, and carries it out.
func (d *decision) step(ctx context.Context) (rollout.Plan, error) {
	release, err := d.takeTurn(ctx)
	if err != nil {
		return rollout.Plan{}, err
	}
	defer release()
	if err := d.cluster.AskVersion(ctx); err != nil {
		return rollout.Plan{}, err
	}
	plan, err := d.plan(ctx)
	if err != nil {
		return plan, err
	}
	if plan.NeedsLookups() {
		plan.RequeueAfter = time.Millisecond
	}
	return plan, d.cluster.CarryOut(ctx, d.upgrade, plan)
}

// plan decides on cached data first. If that plan is too risky for cached data, it decides again on fresh pods, and then on fresh objects.
func (d *decision) plan(ctx context.Context) (rollout.Plan, error) {
	if corrections, err := d.readClock(ctx); err != nil || len(corrections) > 0 {
		return rollout.Plan{Writes: corrections, RequeueAfter: time.Millisecond}, err
	}
	d.answers = rollout.NoAnswers()
	d.answers.TestPods = d.cluster.RecentTestPods()
	reused := d.recentLists(d.answers.Lists)
	plan, err := d.decideWithLookups(ctx)
	if err == nil && plan.NeedsFresh && len(reused) > 0 {
		for _, query := range reused {
			delete(d.answers.Lists, query)
		}
		plan, err = d.decideWithLookups(ctx)
	}
	if err != nil || !plan.NeedsFresh {
		return plan, err
	}
	if err := d.cluster.Sync(ctx); err != nil {
		return plan, err
	}
	return d.decide(), nil
}

func (d *decision) decideWithLookups(ctx context.Context) (rollout.Plan, error) {
	plan := d.decide()
	for round := 0; plan.NeedsLookups() && round < rollout.MaxLookupRounds; round++ {
		askedAt := d.cluster.Uptime()
		if err := d.cluster.LookUp(ctx, plan.Lookups, &d.answers); err != nil {
			return plan, err
		}
		for _, query := range plan.NeedsLists {
			d.lists[query] = podList{d.answers.Lists[query], askedAt}
		}
		plan = d.decide()
	}
	return plan, nil
}

func (d *decision) decide() rollout.Plan {
	world := d.cluster.World()
	world.Now, world.Answers = d.now(), d.answers
	if u := world.Upgrades[d.upgrade]; u != nil && d.resolvedFor != nil && u.UID == d.resolvedFor.UID {
		if world.Resolution = d.resolution; d.checked != nil {
			world.Clearance = policy.Clear(d.withCheck(world, d.checked), u)
		}
	}
	return rollout.Decide(world, d.upgrade)
}

type podList struct {
	pods []gate.Pod
	// at is the loop's uptime when the pods were listed.
	at time.Duration
}

// recentLists copies the pod lists that are younger than gate.Poll, and forgets the others. Without them, every change to any watched
// object would make the gate of every node list its pods again.
func (l *Loop) recentLists(into gate.Lists) (copied []gate.Query) {
	now := l.cluster.Uptime()
	for query, list := range l.lists {
		if now-list.at < gate.Poll {
			into[query], copied = list.pods, append(copied, query)
		} else {
			delete(l.lists, query)
		}
	}
	return copied
}
