package upgrade

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
)

const (
	// pulseInterval spaces the reads of the controller's lease. They also tell of a link that has stalled, as a watch never would.
	pulseInterval = 15 * time.Second
	// pulseRecheck is the same after bad news.
	pulseRecheck = 5 * time.Second
	pulseTimeout = 15 * time.Second
)

// pulse is what a read of the lease tells.
type pulse int

const (
	alive pulse = iota
	noLeader
	noAnswer
)

func (c Client) outage(p pulse) string {
	return [...]string{noLeader: kube.NoLeader(c.Namespace), noAnswer: "the API server does not answer; still trying"}[p]
}

// View returns an upgrade as it stands.
func (c Client) View(ctx context.Context, name string) (View, error) {
	objects := cache.New(c.API)
	var state pulse
	if err := kube.Together(func() error { return noCRD(objects.Load(ctx)) }, func() error { state = c.pulse(ctx); return nil }); err != nil {
		return View{}, err
	}
	view, err := describe(objects.World(), name)
	view.NoController = state == noLeader
	return view.during(c.outage(state)), err
}

func (c Client) pulse(ctx context.Context) pulse {
	ctx, cancel := context.WithTimeout(ctx, pulseTimeout)
	defer cancel()
	switch leader, err := c.API.Leader(ctx, c.Namespace); {
	case kube.Unreachable(err) || ctx.Err() != nil:
		return noAnswer
	case err == nil && leader.Pod == "":
		return noLeader
	}
	return alive // also for a user who may not read the lease
}

// during returns the view as it must be shown in an outage.
func (v View) during(outage string) View {
	if outage != "" && !v.Phase.Final() {
		v.Outage, v.SecondsLeft = outage, 0
	}
	return v
}

// Follow shows an upgrade as it moves, through any outage of the API server, and returns its last view.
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
	latest.Store(c.pulse(ctx))
	background.Go(func() { _ = objects.Run(ctx) }) // it reports through Err
	background.Go(func() {
		last, at := latest.Load().(pulse), time.Now()
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if last == alive && time.Since(at) < pulseInterval {
				return
			}
			// The lease is also free for a moment whenever one controller hands over to the next.
			now := c.pulse(ctx)
			if now != noLeader || last == noLeader {
				latest.Store(now)
			}
			last, at = now, time.Now()
		}, pulseRecheck)
	})

	var view View
	err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (done bool, err error) {
		view, err = describe(objects.World(), name)
		// The watches are not in step, so a result is shown from a fresh read.
		if (err != nil || view.AtRest()) && objects.Refresh(ctx) == nil {
			view, err = describe(objects.World(), name)
		}
		outage := c.outage(latest.Load().(pulse))
		if err := objects.Err(); kube.Unreachable(err) {
			outage = c.outage(noAnswer)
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
