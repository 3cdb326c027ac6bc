package control

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/releases"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// The pause between attempts to read an unreachable catalog starts at firstCatalogRetry, and doubles up to lastCatalogRetry.
const firstCatalogRetry, lastCatalogRetry = 2 * time.Second, 2 * time.Minute

// catalogOutage holds the result of the last attempt to read an unreachable catalog, and the pause before the next attempt.
type catalogOutage struct {
	problem   string
	at, pause time.Duration
}

// resolve finds the images that an upgrade installs. For a reboot or a rollback, it returns no images. Before the upgrade starts, it also
// checks the CronJobs in spec.beforeNode and spec.afterNode. A problem with the catalog or a CronJob is reported in the Resolution.
func (l *Loop) resolve(ctx context.Context, u *v1alpha1.OSUpgrade) (rollout.Resolution, error) {
	for _, name := range []string{u.Spec.BeforeNode, u.Spec.AfterNode} {
		if name == "" || u.Status.StartedAt != nil {
			continue
		}
		if problem, err := l.cluster.CheckCronJob(ctx, name); problem != "" || err != nil {
			return rollout.Resolution{Problem: problem}, err
		}
	}
	if u.Spec.Action.OrDefault() != v1alpha1.ActionUpgrade {
		return rollout.Resolution{}, nil
	}
	// The catalog may be why an upgrade was refused, so a retry reads it again.
	isRetry := u.Status.Refused() || u.Status.AwaitingCatalog
	if release, found := releases.Resolved(u); found && !isRetry {
		return rollout.Resolution{Release: release}, nil
	}

	last, _ := l.outages.Load(u.UID)
	outage, _ := last.(catalogOutage)
	if left := outage.at + outage.pause - l.cluster.Uptime(); left > 0 {
		return rollout.Resolution{Problem: outage.problem, RetryAt: l.cluster.Now().Add(left)}, nil
	}
	l.forgetOutages()
	read, err := l.cluster.Catalog(u.Spec.Catalog, u.Spec.CABundle)(ctx)
	switch {
	case err != nil:
		return rollout.Resolution{}, err
	case read.Unreachable:
		outage = catalogOutage{read.Problem.Error(), l.cluster.Uptime(), min(max(2*outage.pause, firstCatalogRetry), lastCatalogRetry)}
		l.outages.Store(u.UID, outage)
		return rollout.Resolution{Problem: outage.problem, RetryAt: l.cluster.Now().Add(outage.pause)}, nil
	case read.Problem != nil:
		return rollout.Resolution{Problem: read.Problem.Error()}, nil
	}

	release, problem := read.Catalog.Resolve(cmp.Or(u.Status.Version, u.Spec.Version))
	mayChange := u.Status.Version == "" || u.Status.Refused()
	if problem == nil && !mayChange && !release.IsDescribedBy(u.Status) {
		problem = fmt.Errorf("the checksum of an image for %s has changed since this upgrade first read the catalog: start a new upgrade", release.Version)
	}
	if problem != nil {
		return rollout.Resolution{Problem: fmt.Sprintf("%s: %v", read.Name, problem)}, nil
	}
	return rollout.Resolution{Release: release}, nil
}

// forgetOutages drops the outages that no upgrade has asked about for a long time.
func (l *Loop) forgetOutages() {
	for uid, outage := range l.outages.Range {
		if l.cluster.Uptime()-outage.(catalogOutage).at > 2*lastCatalogRetry {
			l.outages.Delete(uid)
		}
	}
}
