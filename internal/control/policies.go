package control

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// policyCheck holds what is known about one policy's catalog.
type policyCheck struct {
	uid  types.UID
	last atomic.Pointer[policy.CatalogCheck]

	// reading is held during a check, which both the policy's reconcile and its upgrade's may ask for. It guards the other fields.
	reading  sync.Mutex
	source   v1alpha1.CatalogSource
	caBundle string
	read     CatalogReader
}

// ReconcilePolicy reconciles the named policy once. It returns the delay before the next reconcile, or 0 if no reconcile is needed until an
// object changes.
func (l *Loop) ReconcilePolicy(ctx context.Context, name string) (time.Duration, error) {
	p := l.cluster.World().Policies[name]
	if p == nil {
		l.checks.Delete(name)
		return 0, nil
	}
	// The rules on Kubernetes version skew need the API server's version. The request for that version is skipped if all nodes are up to
	// date.
	if len(p.Status.Behind) > 0 {
		if err := l.cluster.AskVersion(ctx); err != nil {
			return 0, err
		}
	}
	plan := l.decidePolicy(p)
	if plan.NeedsCheck {
		if err := l.checkCatalog(ctx, p, func(w policy.World) bool { return policy.Decide(w, name).NeedsCheck }); err != nil {
			return 0, err
		}
		plan = l.decidePolicy(p)
	}
	if plan.NeedsFresh() {
		release, err := l.takeTurn(ctx)
		if err != nil {
			return 0, err
		}
		defer release()
		if err := l.cluster.Sync(ctx); err != nil {
			return 0, err
		}
		plan = l.decidePolicy(p)
	}
	if plan.NeedsCheck || plan.Write.Status || plan.Acts() {
		plan.RequeueAfter = 100 * time.Millisecond
	}
	if err := l.cluster.CarryOutPolicy(ctx, plan); err != nil {
		return 0, fmt.Errorf("policy %s: %w", name, err)
	}
	return plan.RequeueAfter, nil
}

func (l *Loop) decidePolicy(p *v1alpha1.OSUpgradePolicy) policy.Plan {
	return policy.Decide(l.withCheck(l.cluster.World(), p), p.Name)
}

// withCheck adds the last check of a policy's catalog to a World.
func (l *Loop) withCheck(w rollout.World, p *v1alpha1.OSUpgradePolicy) policy.World {
	return policy.World{World: w, Check: l.checkOf(p).last.Load()}
}

func (l *Loop) checkOf(p *v1alpha1.OSUpgradePolicy) *policyCheck {
	stored, _ := l.checks.Load(p.Name)
	check, found := stored.(*policyCheck)
	if !found || check.uid != p.UID {
		check = &policyCheck{uid: p.UID}
		l.checks.Store(p.Name, check)
	}
	return check
}

// checkCatalog reads a policy's catalog, if that is still due once any other check of it has ended.
func (l *Loop) checkCatalog(ctx context.Context, p *v1alpha1.OSUpgradePolicy, isDue func(policy.World) bool) error {
	c := l.checkOf(p)
	c.reading.Lock()
	defer c.reading.Unlock()
	if !isDue(l.withCheck(l.cluster.World(), p)) {
		return nil
	}
	before := cmp.Or(c.last.Load(), &policy.CatalogCheck{})
	if c.read == nil || c.caBundle != p.Spec.Template.CABundle || !equality.Semantic.DeepEqual(c.source, p.Spec.Catalog) {
		c.source, c.caBundle, before = p.Spec.Catalog, p.Spec.Template.CABundle, &policy.CatalogCheck{}
		c.read = l.cluster.Catalog(c.source, c.caBundle)
	}
	read, err := c.read(ctx)
	if err != nil {
		return err
	}
	check := policy.CatalogCheck{At: l.cluster.Now(), For: policy.EditOf(p), Jitter: l.jitter(), Catalog: read.Catalog, Problem: read.Problem}
	if read.Unreachable {
		check.Catalog, check.Problem, check.Outage = before.Catalog, before.Problem, read.Problem
	}
	if read.Problem != nil {
		check.Failures = before.Failures + 1
	}
	c.last.Store(&check)
	return nil
}
