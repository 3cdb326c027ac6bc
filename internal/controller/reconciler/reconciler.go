// Package reconciler connects the control loop to a real API server.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Reconciler implements control.Cluster. The loop looks things up and carries an upgrade's plan out in one turn at a time.
type Reconciler struct {
	// StatusWritten is called with each object whose status has just been stored. It must not block.
	StatusWritten func(client.Object)

	client    *kube.Client
	cache     *cache.Cache
	namespace string
	log       *slog.Logger
	started   time.Time

	// moving names the upgrade for which the controller's pod is being moved to another node, or is empty.
	moving   string
	testPods *testPods
	// refusals maps a pod's UID to the last refusal of its eviction.
	refusals sync.Map
}

// New returns a reconciler that finds catalog ConfigMaps and CronJobs in namespace.
func New(c *kube.Client, cache *cache.Cache, namespace string, log *slog.Logger) *Reconciler {
	return &Reconciler{
		StatusWritten: func(client.Object) {},
		client:        c, cache: cache, namespace: namespace, log: log, started: time.Now(),
		testPods: &testPods{client: c, namespace: namespace, states: map[string]rollout.TestPodState{}, refusals: map[string]refusal{}},
	}
}

// Now returns the wall clock alone. With Go's monotonic reading, two such times would be compared by another clock than the stored ones.
func (r *Reconciler) Now() time.Time { return time.Now().Round(0) }

// Uptime returns the time since New.
func (r *Reconciler) Uptime() time.Duration { return time.Since(r.started) }

// World returns the cached objects.
func (r *Reconciler) World() rollout.World {
	w := r.cache.World()
	w.Build, w.Now = version.String(), r.Now()
	return w
}

// Sync brings the cache up to date.
func (r *Reconciler) Sync(ctx context.Context) error {
	return kube.Together(func() error { return r.cache.Sync(ctx, r.client) }, func() error { return r.cache.Policies.Refresh(ctx) })
}

// AskVersion reads the API server's version, unless it was read recently.
func (r *Reconciler) AskVersion(ctx context.Context) error { return r.cache.AskVersion(ctx) }

// CarryOut makes the changes that an upgrade's plan holds.
func (r *Reconciler) CarryOut(ctx context.Context, upgrade string, plan rollout.Plan) error {
	r.forgetRefusals()
	if plan.CleanUp {
		if err := errors.Join(r.testPods.removeAll(ctx), r.undoMoves(ctx)); err != nil {
			// The error is only logged. A leftover test pod or node affinity is harmless, and must not keep an upgrade from being deleted.
			r.log.WarnContext(ctx, "the cleanup after an upgrade is incomplete", "upgrade", upgrade, "error", err)
		}
	}
	return errors.Join(
		r.follow(ctx, upgrade, plan),
		kube.Each(plan.Writes, func(_ int, w rollout.Write) error { return r.write(ctx, w) }),
		kube.Each(plan.Evictions, func(_ int, pod rollout.Pod) error { return r.evict(ctx, pod) }),
		kube.Each(plan.NewJobs, func(_ int, job rollout.Job) error { return r.createJob(ctx, job) }),
		r.testPods.create(ctx, plan.NewTestPods),
		r.testPods.remove(ctx, plan.OldTestPods),
	)
}

// CarryOutPolicy makes the change that a policy's plan holds.
func (r *Reconciler) CarryOutPolicy(ctx context.Context, plan policy.Plan) error {
	if plan.Write.New != nil {
		return r.write(ctx, plan.Write)
	} else if plan.Delete == nil {
		return nil
	}
	if err := r.client.Delete(ctx, plan.Delete.DeepCopy(), client.Preconditions{UID: &plan.Delete.UID}); !kube.Stale(err) {
		return err
	}
	return nil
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
