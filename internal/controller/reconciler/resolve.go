package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/catalog"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// resolve finds the images that an upgrade installs. For a reboot or a rollback, it returns no images. It looks first in memory, then in
// the upgrade's OSUpgradeProgress objects, and only then in the catalog. The upgrade's status records the version and the checksums, but no
// URLs, so a restarted controller may have to read the catalog again.
//
// Before the upgrade starts, resolve also checks that the CronJobs in spec.beforeNode and spec.afterNode exist. A problem with the catalog
// or a CronJob is reported in the Resolution, and does not fail the reconcile.
func (r *Reconciler) resolve(ctx context.Context, u *v1alpha1.OSUpgrade) (rollout.Resolution, error) {
	for _, name := range []string{u.Spec.BeforeNode, u.Spec.AfterNode} {
		if name == "" || u.Status.StartedAt != nil {
			continue
		}
		if _, err := r.client.CronJob(ctx, r.namespace, name); refused(err) {
			return rollout.Resolution{Problem: err.Error()}, nil
		} else if err != nil {
			return rollout.Resolution{}, err
		}
	}
	if u.Spec.Action.OrDefault() != v1alpha1.ActionUpgrade {
		return rollout.Resolution{}, nil
	}
	if release, ok := r.releases.Load(u.UID); ok {
		return rollout.Resolution{Release: release.(rollout.Release)}, nil
	}
	if release, ok := r.recall(u); ok {
		return rollout.Resolution{Release: release}, nil
	}

	last, _ := r.outages.Load(u.UID)
	outage, _ := last.(catalogOutage)
	if time.Now().Before(outage.resolution.RetryAt) {
		return outage.resolution, nil
	}
	read, err := r.readCatalog(ctx, u.Spec.Catalog, newFetcher(u.Spec.Catalog, u.Spec.CABundle))
	switch {
	case err != nil:
		return rollout.Resolution{}, err
	case catalog.IsTemporary(read.problem):
		outage.pause = min(max(2*outage.pause, firstCatalogRetry), lastCatalogRetry)
		outage.resolution = rollout.Resolution{Problem: read.problem.Error(), RetryAt: time.Now().Add(outage.pause)}
		r.outages.Store(u.UID, outage)
		return outage.resolution, nil
	case read.problem != nil:
		return rollout.Resolution{Problem: read.problem.Error()}, nil
	}

	release, problem := read.catalog.Resolve(cmp.Or(u.Status.Version, u.Spec.Version))
	if problem == nil && u.Status.Version != "" {
		var same bool
		if release, same = release.Pinned(u.Status); !same {
			problem = fmt.Errorf("the checksum of an image for %s has changed since this upgrade first read the catalog: start a new upgrade", release.Version)
		}
	}
	if problem != nil {
		return rollout.Resolution{Problem: fmt.Sprintf("%s: %v", read.name, problem)}, nil
	}
	r.releases.Store(u.UID, release)
	return rollout.Resolution{Release: release}, nil
}

// The pause between attempts to read an unreachable catalog starts at firstCatalogRetry, and doubles up to lastCatalogRetry.
const firstCatalogRetry, lastCatalogRetry = 2 * time.Second, 2 * time.Minute

// catalogOutage holds the result of the last attempt to read an unreachable catalog, and the pause before the next attempt.
type catalogOutage struct {
	resolution rollout.Resolution
	pause      time.Duration
}

// recall recovers the URLs of an upgrade's images from its OSUpgradeProgress objects, without reading the catalog. The boolean result is
// true if the upgrade's status lists at least one image, and all of those images were found.
func (r *Reconciler) recall(u *v1alpha1.OSUpgrade) (release rollout.Release, whole bool) {
	known := map[string]v1alpha1.Image{}
	for _, p := range r.cache.World().Progress {
		if p.Labels[v1alpha1.UpgradeUIDLabel] == string(u.UID) {
			known[p.Spec.Image.Checksum] = p.Spec.Image
		}
	}
	release = rollout.ReleaseOf(u.Status)
	for arch, image := range release.Images {
		release.Images[arch], whole = known[image.Checksum]
		if !whole {
			break
		}
	}
	return release, whole
}
