package reconciler

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/catalog"
	"github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// policyCheck holds the result of the last attempt to read one policy's catalog. It needs no lock, because only that policy's reconcile
// uses it.
type policyCheck struct {
	last    policy.CatalogCheck
	uid     types.UID
	fetcher *catalog.Fetcher
}

// ReconcilePolicy reconciles the named policy once. It returns the delay before the next reconcile, or 0 if no reconcile is needed until an
// object changes.
func (r *Reconciler) ReconcilePolicy(ctx context.Context, name string) (time.Duration, error) {
	p := r.cache.Policies.Snapshot()[name]
	if p == nil {
		r.checks.Delete(name)
		return 0, nil
	}
	// The rules on Kubernetes version skew need the API server's version. The request for that version is skipped if all nodes are up to
	// date.
	if len(p.Status.Behind) > 0 {
		if err := r.cache.AskVersion(ctx); err != nil {
			return 0, err
		}
	}
	plan := r.decidePolicy(p)
	if plan.NeedsCheck {
		if err := r.checkCatalog(ctx, p); err != nil {
			return 0, err
		}
		plan = r.decidePolicy(p)
	}
	if plan.Acts() {
		if err := kube.Together(func() error { return r.cache.Refresh(ctx) }, func() error { return r.cache.Policies.Refresh(ctx) }); err != nil {
			return 0, err
		}
		plan = r.decidePolicy(p)
	}
	if plan.NeedsCheck || plan.Status != nil || plan.Acts() {
		plan.RequeueAfter = 100 * time.Millisecond
	}
	if err := r.carryOut(ctx, plan); err != nil && !kube.Stale(err) {
		return 0, fmt.Errorf("policy %s: %w", name, err)
	}
	return plan.RequeueAfter, nil
}

func (r *Reconciler) decidePolicy(p *v1alpha1.OSUpgradePolicy) policy.Plan {
	w := policy.World{World: r.cache.World(), Policies: r.cache.Policies.Snapshot()}
	w.Build, w.Now = version.String(), w.Now.Round(0)
	if check := r.checkOf(p); check != nil {
		w.Check = &check.last
	}
	return policy.Decide(w, p.Name)
}

func (r *Reconciler) checkOf(p *v1alpha1.OSUpgradePolicy) *policyCheck {
	stored, _ := r.checks.Load(p.Name)
	if check, found := stored.(*policyCheck); found && check.uid == p.UID {
		return check
	}
	return nil
}

func (r *Reconciler) checkCatalog(ctx context.Context, p *v1alpha1.OSUpgradePolicy) error {
	check := r.checkOf(p)
	if check == nil || check.last.Generation != p.Generation {
		check = &policyCheck{uid: p.UID, fetcher: newFetcher(p.Spec.Catalog, p.Spec.Template.CABundle)}
	}
	read, err := r.readCatalog(ctx, p.Spec.Catalog, check.fetcher)
	if err != nil {
		return err
	}
	var failures int
	if read.problem != nil {
		failures = check.last.Failures + 1
	}
	check.last = policy.CatalogCheck{
		At: time.Now().Round(0), Generation: p.Generation, Jitter: rand.Float64(),
		Catalog: read.catalog, Problem: read.problem, Unreachable: catalog.IsTemporary(read.problem), Failures: failures,
	}
	r.checks.Store(p.Name, check)
	return nil
}

func (r *Reconciler) carryOut(ctx context.Context, plan policy.Plan) (err error) {
	switch {
	case plan.Status != nil:
		if err = r.client.Status().Update(ctx, plan.Status); err == nil {
			r.StatusWritten(plan.Status)
			r.cache.Policies.Observe(plan.Status)
		}
	case plan.Create != nil:
		if err = r.client.Create(ctx, plan.Create); err == nil {
			r.log.InfoContext(ctx, "upgrade created by its policy", "upgrade", plan.Create.Name, "version", plan.Create.Spec.Version)
			r.cache.Observe(plan.Create)
		}
	case plan.Abort != nil:
		old := plan.Abort.DeepCopy()
		old.Spec.Abort = false
		delete(old.Annotations, v1alpha1.EndedByPolicyAnnotation)
		if err = r.client.Change(ctx, old, plan.Abort); err == nil {
			r.log.InfoContext(ctx, "upgrade aborted by its policy", "upgrade", old.Name, "reason", plan.Abort.Annotations[v1alpha1.EndedByPolicyAnnotation])
			r.cache.Observe(plan.Abort)
		}
	case plan.Delete != nil:
		err = r.client.Delete(ctx, plan.Delete.DeepCopy(), client.Preconditions{UID: &plan.Delete.UID})
	}
	return err
}
