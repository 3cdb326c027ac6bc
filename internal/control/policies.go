package control

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/monok8s/kubectl-monok8s/internal/policy"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// policyCheck holds the result of the last attempt to read one policy's catalog. It is replaced, and never changed.
type policyCheck struct {
	last policy.CatalogCheck
	uid  types.UID
	read CatalogReader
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
		if err := l.checkCatalog(ctx, p); err != nil {
			return 0, err
		}
		plan = l.decidePolicy(p)
	}
	if plan.Acts() {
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
	w := policy.World{World: l.cluster.World()}
	if check := l.checkOf(p); check != nil {
		w.Check = &check.last
	}
	return policy.Decide(w, p.Name)
}

func (l *Loop) checkOf(p *v1alpha1.OSUpgradePolicy) *policyCheck {
	stored, _ := l.checks.Load(p.Name)
	if check, found := stored.(*policyCheck); found && check.uid == p.UID {
		return check
	}
	return nil
}

func (l *Loop) checkCatalog(ctx context.Context, p *v1alpha1.OSUpgradePolicy) error {
	before := l.checkOf(p)
	if before == nil || before.last.Generation != p.Generation {
		before = &policyCheck{read: l.cluster.Catalog(p.Spec.Catalog, p.Spec.Template.CABundle)}
	}
	read, err := before.read(ctx)
	if err != nil {
		return err
	}
	check := policy.CatalogCheck{
		At: l.cluster.Now(), Generation: p.Generation, Jitter: l.jitter(), Catalog: read.Catalog, Problem: read.Problem, Unreachable: read.Unreachable,
	}
	if read.Problem != nil {
		check.Failures = before.last.Failures + 1
	}
	l.checks.Store(p.Name, &policyCheck{last: check, uid: p.UID, read: before.read})
	return nil
}
