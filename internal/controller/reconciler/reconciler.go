// Package reconciler carries out the plans that the packages rollout and policy make.
package reconciler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/gate"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Reconciler carries out rollouts and policies. It can be restarted at any time, because their progress is stored in the API server.
type Reconciler struct {
	// StatusWritten is called with each object whose status has just been stored. It must not block.
	StatusWritten func(client.Object)

	client    *kube.Client
	cache     *cache.Cache
	namespace string
	log       *slog.Logger

	// turn is a channel that serves as a mutex. It lets only one call of Reconciler.step run at a time, because each plan depends on what
	// the earlier plans wrote to the cluster.
	turn chan struct{}
	// moving names the upgrade for which the controller's pod is being moved to another node, or is empty. It is guarded by r.turn.
	moving string
	// lists caches the pod lists that gates have asked for recently. It is guarded by r.turn.
	lists    map[gate.Query]podList
	testPods *testPods
	// releases maps an upgrade's UID to the rollout.Release that was found in its catalog.
	// outages maps an upgrade's UID to a catalogOutage, if its catalog was unreachable.
	// refusals maps a pod's UID to the last refusal of its eviction.
	releases, outages, refusals sync.Map
	// checks maps a policy's name to its *policyCheck.
	checks sync.Map
}

// New returns a reconciler that finds catalog ConfigMaps and CronJobs in namespace.
func New(c *kube.Client, cache *cache.Cache, namespace string, log *slog.Logger) *Reconciler {
	return &Reconciler{
		StatusWritten: func(client.Object) {},
		client:        c, cache: cache, namespace: namespace, log: log, turn: make(chan struct{}, 1), lists: map[gate.Query]podList{},
		testPods: &testPods{client: c, namespace: namespace, states: map[string]rollout.TestPodState{}, refusals: map[string]refusal{}},
	}
}

// Reconcile reconciles the named upgrade once. It returns the delay before the next reconcile, or 0 if no reconcile is needed until an
// object changes.
func (r *Reconciler) Reconcile(ctx context.Context, name string) (time.Duration, error) {
	plan, err := r.step(ctx, name, nil)
	if err != nil || !plan.NeedsImage {
		return plan.RequeueAfter, err
	}
	// The catalog is read without holding r.turn, so that a slow catalog delays no other upgrade.
	u := r.cache.World().Upgrades[name]
	if u == nil {
		return 0, nil
	}
	resolution, err := r.resolve(ctx, u)
	if err != nil {
		return 0, err
	}
	resolution.PeerToken = rand.Text()
	plan, err = r.step(ctx, name, func(w *rollout.World) {
		if now := w.Upgrades[name]; now != nil && now.UID == u.UID {
			w.Resolution = &resolution
		}
	})
	return plan.RequeueAfter, err
}

// step makes a plan for the named upgrade, and carries the plan out. If the plan asks for lookups (extra reads from the API server), step
// first does them and plans again, up to rollout.MaxLookupRounds times. If plan.NeedsFresh is set, step also syncs the cache and plans once
// more. The inform callback, if not nil, may amend the rollout.World before each plan is made.
func (r *Reconciler) step(ctx context.Context, name string, inform func(*rollout.World)) (rollout.Plan, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return rollout.Plan{}, ctx.Err()
	}
	if err := r.cache.AskVersion(ctx); err != nil {
		return rollout.Plan{}, err
	}
	var world rollout.World
	learned := rollout.World{
		Workloads: map[string]rollout.Workload{}, Lists: r.recentLists(), Jobs: map[string]rollout.JobState{},
		Wanted: map[v1alpha1.PodOwner]int32{}, Leases: map[string]string{}, TestPods: r.testPods.recent(),
	}
	decide := func() rollout.Plan {
		world = r.cache.World()
		world.Build = version.String()
		world.Workloads, world.Lists, world.Jobs = learned.Workloads, learned.Lists, learned.Jobs
		world.Wanted, world.Leases, world.TestPods = learned.Wanted, learned.Leases, learned.TestPods
		if inform != nil {
			inform(&world)
		}
		return rollout.Decide(world, name)
	}

	decideWithLookups := func() (plan rollout.Plan, err error) {
		plan = decide()
		for round := 0; plan.NeedsLookups() && round < rollout.MaxLookupRounds && err == nil; round++ {
			err = r.learn(ctx, plan, cmp.Or(world.Upgrades[name], &v1alpha1.OSUpgrade{}).Spec.Drain, &learned)
			plan = decide()
		}
		return plan, err
	}

	reused := slices.Collect(maps.Keys(learned.Lists))
	plan, err := decideWithLookups()
	if err == nil && plan.NeedsFresh && len(reused) > 0 {
		// The plan may have used pod lists that were cached before this call of step. NeedsFresh means that the plan is too risky to carry
		// out on cached data, for example because it disrupts a node or lets a node pass its gate. So drop those lists, and plan again with
		// newly listed pods.
		for _, query := range reused {
			delete(learned.Lists, query)
		}
		plan, err = decideWithLookups()
	}
	if err != nil {
		return plan, err
	}
	if plan.NeedsFresh {
		if err := r.cache.Sync(ctx, r.client); err != nil {
			return plan, err
		}
		plan = decide()
	}
	if plan.NeedsLookups() {
		plan.RequeueAfter = time.Millisecond
	}
	r.forget(world)
	if plan.CleanUp {
		if err := errors.Join(r.testPods.removeAll(ctx), r.undoMoves(ctx)); err != nil {
			// The error is only logged. A leftover test pod or node affinity is harmless, and must not keep an upgrade from being deleted.
			r.log.WarnContext(ctx, "the cleanup after an upgrade is incomplete", "upgrade", name, "error", err)
		}
	}
	return plan, errors.Join(
		r.follow(ctx, name, plan),
		kube.Each(plan.Writes, func(_ int, w rollout.Write) error { return r.write(ctx, w) }),
		kube.Each(plan.Evictions, func(_ int, pod rollout.Pod) error { return r.evict(ctx, pod) }),
		kube.Each(plan.NewJobs, func(_ int, job rollout.Job) error { return r.createJob(ctx, job) }),
		r.testPods.create(ctx, plan.NewTestPods),
		r.testPods.remove(ctx, plan.OldTestPods),
	)
}

// learn reads from the API server the data that a plan asks for, and adds the results to a rollout.World. It does not read the catalog;
// Reconcile does that.
func (r *Reconciler) learn(ctx context.Context, plan rollout.Plan, drain v1alpha1.Drain, into *rollout.World) error {
	return kube.Together(
		func() error {
			if len(plan.NeedsPods) == 0 {
				return nil
			}
			workloads, err := r.inspect(ctx, plan.NeedsPods, drain)
			maps.Copy(into.Workloads, workloads)
			return err
		},
		func() error { return r.listPods(ctx, plan.NeedsLists, into.Lists) },
		func() error { return r.findJobs(ctx, plan.NeedsJobs, into.Jobs) },
		func() error { return lookUpEach(ctx, plan.NeedsOwners, into.Wanted, r.wantedBy) },
		func() error { return lookUpEach(ctx, plan.NeedsLeases, into.Leases, r.leaseOf) },
		func() (err error) {
			if plan.NeedsTestPods {
				into.TestPods, err = r.testPods.list(ctx)
			}
			return err
		},
	)
}

func (r *Reconciler) write(ctx context.Context, w rollout.Write) (err error) {
	u, _ := w.Old.(*v1alpha1.OSUpgrade)
	switch {
	case w.Old == nil:
		err = r.client.Create(ctx, w.New)
	case w.Status && u != nil && u.Status.StartedAt != nil:
		// The status of a started upgrade lists every node, so a patch is much smaller than an update.
		err = r.client.Status().Patch(ctx, w.New, client.MergeFromWithOptions(w.Old, client.MergeFromWithOptimisticLock{}))
	case w.Status:
		err = r.client.Status().Update(ctx, w.New)
	default:
		untrack(w.New)
		err = r.client.Change(ctx, w.Old, w.New)
	}
	if kube.Stale(err) {
		// The write was based on an outdated object. No error is returned, because the newer state will reach the cache, and trigger
		// another reconcile.
		return nil
	} else if err != nil {
		return fmt.Errorf("writing %s: %w", w.New.GetName(), err)
	}
	r.announce(ctx, w)
	r.cache.Observe(w.New)
	return nil
}

// untrack edits an OSUpgradeProgress so that the next patch turns off the API server's tracking of the object's managed fields. Other kinds
// are left unchanged. Managed fields account for much of the cost of writing and listing progress objects, and are not needed, because
// nobody uses server-side apply on those objects. The API server ignores this edit when it creates an object, so untrack is called only
// before a patch.
func untrack(o rollout.Object) {
	if p, ok := o.(*v1alpha1.OSUpgradeProgress); ok {
		// A list with one empty entry clears the managed fields. An empty list would leave them unchanged.
		p.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	}
}

// forget deletes the entries of r.releases and r.outages for upgrades that have ended or been deleted. It also deletes the eviction
// refusals that are over a minute old.
func (r *Reconciler) forget(w rollout.World) {
	live := map[any]bool{}
	for _, u := range w.Upgrades {
		live[u.UID] = !u.Status.Phase.Final()
	}
	for _, remembered := range []*sync.Map{&r.releases, &r.outages} {
		for uid := range remembered.Range {
			if !live[uid] {
				remembered.Delete(uid)
			}
		}
	}
	for uid, refused := range r.refusals.Range {
		if time.Since(refused.(refusal).at) > time.Minute {
			r.refusals.Delete(uid)
		}
	}
}
