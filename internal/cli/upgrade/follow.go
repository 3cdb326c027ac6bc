package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

const (
	// leaseInterval is the time between reads of the controller's lease. These reads also detect a stalled connection to the API server.
	// A watch cannot detect that, because a stalled watch looks the same as a watch with no events.
	leaseInterval = 15 * time.Second
	// leaseRecheck replaces leaseInterval after a read that found no leader or got no answer.
	leaseRecheck = 5 * time.Second
	leaseTimeout = 15 * time.Second
)

// leaseState is the result of reading the controller's lease.
type leaseState int

const (
	alive leaseState = iota
	noLeader
	noAnswer
)

// leaseReading is what the controller's lease says. The field build is the controller's version, or "" if that is not known.
type leaseReading struct {
	state leaseState
	build string
	// absence is set in the state noLeader. err says why the lease could not be read.
	absence Absence
	err     error
}

// describe builds the view of an upgrade from the same facts as the controller has.
func (l leaseReading) describe(objects *cache.Cache, name string) (View, error) {
	world := objects.World()
	world.Build = l.build
	return describe(world, name)
}

const apiIsSilent = "the API server does not answer; still trying"

// outage returns the message that tells the user about a missing leader or an unreachable API server, or "" if there is neither.
func (l leaseReading) outage() string {
	if l.state == noAnswer {
		return apiIsSilent
	}
	return l.absence.Message
}

// View returns the current view of the named upgrade, or of the current upgrade if name is "".
func (c Client) View(ctx context.Context, name string) (View, error) {
	objects := cache.New(c.API)
	var lease leaseReading
	if err := kube.Together(
		func() error { return objects.LoadNodes(ctx) },
		func() error { return objects.AskVersion(ctx) },
		func() error { lease = c.readLease(ctx); return nil },
		func() error {
			if err := objects.LoadUpgrades(ctx); err != nil {
				return err
			}
			u, err := find(objects.World(), name)
			if err != nil {
				return err
			}
			name = u.Name
			return objects.LoadProgress(ctx, bearsOn(u))
		},
	); err != nil {
		return View{}, noCRD(err)
	}
	view, err := lease.describe(objects, name)
	view.NoController = lease.state == noLeader && !lease.absence.IsExpected
	if lease.err != nil && !view.AtRest() {
		view.Unread = fmt.Errorf("cannot tell whether a controller is running: %w", lease.err)
	}
	return view.during(lease.outage()), err
}

// bearsOn selects the progress objects that the view of an upgrade needs. An upgrade that has not ended can be held up by what any
// other has left.
func bearsOn(u *v1alpha1.OSUpgrade) (selector string) {
	if !u.Status.Phase.Final() {
		return ""
	}
	return v1alpha1.UpgradeUIDLabel + "=" + string(u.UID)
}

func (c Client) readLease(ctx context.Context) leaseReading {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	leader, err := c.API.Leader(ctx, c.Namespace)
	switch {
	case kube.Unreachable(err) || ctx.Err() != nil:
		return leaseReading{state: noAnswer, err: err}
	case err == nil && leader.Pod == "":
		return leaseReading{state: noLeader, absence: c.ExplainAbsence(ctx)}
	}
	return leaseReading{state: alive, build: leader.Build, err: err}
}

// during adjusts the view for display during an outage: it sets Outage and clears the time estimate. It returns the view unchanged if the
// outage argument is "" or the upgrade has ended.
func (v View) during(outage string) View {
	if outage != "" && !v.Phase.Final() {
		v.Outage, v.SecondsLeft = outage, 0
	}
	return v
}

// Follow repeatedly passes the current view of an upgrade to the show callback, until the upgrade ends or needs a person to act (see
// View.AtRest). It returns the last view. Once it has started, it continues through any outage of the API server.
func (c Client) Follow(ctx context.Context, name string, show func(View)) (View, error) {
	objects := cache.New(c.API)
	if err := noCRD(objects.Load(ctx)); err != nil {
		return View{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	var latest atomic.Value
	latest.Store(c.readLease(ctx))
	// The result of Run is ignored, because the polling loop below gets the cache's errors from objects.Err.
	background.Go(func() { _ = objects.Run(ctx) })
	background.Go(func() {
		last, at := latest.Load().(leaseReading).state, time.Now()
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if last == alive && time.Since(at) < leaseInterval {
				return
			}
			// The lease briefly has no holder whenever one controller pod hands over to the next, so noLeader counts only if it is seen
			// twice in a row.
			now := c.readLease(ctx)
			if now.state != noLeader || last == noLeader {
				latest.Store(now)
			}
			last, at = now.state, time.Now()
		}, leaseRecheck)
	})

	var view View
	err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (done bool, err error) {
		lease := latest.Load().(leaseReading)
		view, err = lease.describe(objects, name)
		// Each kind of object has its own watch, and one watch can lag behind another, so the view may be stale. An error or a true
		// view.AtRest would end the loop. Before accepting either result, try to refresh the cache and build the view again.
		if (err != nil || view.AtRest()) && objects.Refresh(ctx) == nil {
			view, err = lease.describe(objects, name)
		}
		outage := lease.outage()
		if err := objects.Err(); kube.Unreachable(err) {
			outage = apiIsSilent
		} else if err != nil {
			outage = err.Error()
		}
		if err = cmp.Or(err, ctx.Err()); err == nil {
			view = view.during(outage)
			show(view)
		}
		return view.AtRest(), err
	})
	return view, err
}
