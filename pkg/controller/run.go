// Package controller runs the monok8s controller: two listeners, a leader
// election, and the reconciler of OS upgrades.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/control"
	"github.com/monok8s/kubectl-monok8s/internal/controller/election"
	"github.com/monok8s/kubectl-monok8s/internal/controller/notify"
	"github.com/monok8s/kubectl-monok8s/internal/controller/reconciler"
	"github.com/monok8s/kubectl-monok8s/internal/daemon"
	"github.com/monok8s/kubectl-monok8s/internal/daemon/health"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout/cache"
	"github.com/monok8s/kubectl-monok8s/internal/version"
)

// workers is the maximum number of concurrent reconciles. Having several lets a rollout continue while the reconciles of other upgrades wait
// to download their catalogs.
const workers = 4

// policyKeyPrefix is the prefix of an OSUpgradePolicy's key in the work queue. An OSUpgrade's key is just its name. The two kinds of key
// cannot collide, because the prefix contains a slash, and an object's name cannot.
const policyKeyPrefix = "policy/"

type controller struct {
	Options

	client *kube.Client
	cache  *cache.Cache
	pool   *daemon.Pool
	// election is nil if leader election is turned off.
	election  *election.Election
	identity  string
	api, crds *daemon.Monitor
	// notifier is nil if there is no webhook.
	notifier *notify.Notifier
	// changed is set whenever the feed method sees a change in the cache. The CRD monitor clears the flag, and checks the CRDs again.
	changed atomic.Bool
}

// Run runs the controller until ctx ends. It then gives running reconciles up to 10 seconds to finish, and releases the leader Lease. If any
// of the controller's tasks, such as a listener or a cache, stops unexpectedly, Run stops the others and returns an error. An API server that
// is down does not make Run fail. Run does not change config.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	options.Namespace = cmp.Or(options.Namespace, component.DefaultNamespace)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	c := &controller{Options: options}
	tasks := daemon.Tasks{}

	healthListener, err := daemon.Listen(ctx, "health", cmp.Or(c.HealthAddr, fmt.Sprintf(":%d", component.HealthPort)))
	if err != nil {
		return err
	}
	defer healthListener.Release()
	controlListener, err := daemon.Listen(ctx, "control", cmp.Or(c.ControlAddr, fmt.Sprintf(":%d", component.ControlPort)))
	if err != nil {
		return err
	}
	defer controlListener.Release()
	if err := tasks.Secure(controlListener, c.TLSCertFile, c.TLSKeyFile, component.Name(component.Controller)+"."+c.Namespace+".svc"); err != nil {
		return err
	}
	disconnect, err := c.connect(config)
	if err != nil {
		return err
	}
	defer disconnect()

	readiness := []health.Check{{Name: "api", Run: c.api.Err}, {Name: "caches", Run: c.cachesErr}}
	tasks.Serve(healthListener, health.Handler(c.pool.Tracker.Checks(), readiness), daemon.HealthTimeout, c.Logger)
	tasks.Serve(controlListener, c.controlHandler(daemon.Metrics(c.pool, readiness, c.collect)), controlTimeout, c.Logger)
	tasks["caches"] = c.cache.Run
	tasks["API monitor"] = c.api.Run
	tasks["CRD monitor"] = c.crds.Run
	tasks["reconciler"] = c.work
	tasks["policy cache"] = c.cache.Policies.Run

	c.Logger.InfoContext(ctx, "controller started", "version", version.String(), "namespace", c.Namespace, "server", config.Host)
	defer c.Logger.InfoContext(ctx, "controller stopped")
	return tasks.Run(ctx)
}

// connect builds everything that talks to the API server. It sends no request.
func (c *controller) connect(config *rest.Config) (disconnect func(), err error) {
	limits := daemon.Limits{StuckAfter: c.StuckAfter, ReconcileTimeout: c.ReconcileTimeout, ErrorThreshold: c.ErrorThreshold}
	if c.pool, err = limits.NewPool(c.Logger); err != nil {
		return nil, err
	}
	if c.client, err = daemon.Connect(config); err != nil {
		return nil, err
	}
	// The hostname is the pod's name. An error is ignored, because the name only makes the leader election identity easier for people to
	// recognize.
	host, _ := os.Hostname()
	c.identity = kube.Leader{Pod: host, Build: version.String()}.Identity()

	writer := c.client
	if !c.NoLeaderElection {
		c.election = election.New(c.client.Typed.CoordinationV1(), c.Namespace, component.Name(component.Controller), c.identity, c.Logger)
		if writer, err = c.client.Through(c.election.Fence); err != nil {
			return nil, err
		}
	}
	c.cache = cache.New(c.client)
	// A lost connection or a deleted CRD shows up as a cache error. So the API monitor and the CRD monitor both repeat their tests early
	// when the cache reports an error.
	//
	// A replaced CRD schema causes no cache error, but can make the controller's writes unsafe. Any change to a cached object may lead to a
	// write, so the CRD monitor also repeats its test after such a change.
	broken := func() bool { return cmp.Or(c.cache.Err(), c.cache.Policies.Err()) != nil }
	c.api = &daemon.Monitor{Test: c.client.Ping, Alarmed: broken}
	c.crds = &daemon.Monitor{Test: c.checkCRDs, Alarmed: func() bool { return broken() || c.changed.Swap(false) }}

	cluster := reconciler.New(writer, c.cache, c.Namespace, c.Logger)
	if c.NotifyDir != "" {
		c.notifier = notify.New(writer, c.cache, c.Namespace, c.NotifyDir, c.Logger)
		cluster.StatusWritten = c.notifier.Notice
	}
	loop := control.New(cluster, rand.Float64)
	c.pool.Workers, c.pool.Kind = workers, "osupgrade"
	c.pool.Reconcile = func(ctx context.Context, name string, _ func()) (time.Duration, error) {
		if err := c.cachesErr(); apierrors.IsUnauthorized(err) {
			return 0, err
		} else if err != nil {
			// Return ServiceUnavailable, which the liveness check does not count as a failure, because a restart would not help.
			return 0, apierrors.NewServiceUnavailable(err.Error())
		}
		if policy, isPolicy := strings.CutPrefix(name, policyKeyPrefix); isPolicy {
			return loop.ReconcilePolicy(ctx, policy)
		}
		return loop.Reconcile(ctx, name)
	}
	return func() { utilnet.CloseIdleConnectionsFor(c.client.HTTP.Transport) }, nil
}

// work runs the reconcile workers whenever this replica is the leader.
func (c *controller) work(ctx context.Context) error {
	// Wait for the caches first, because a replica that cannot work must not take the lease from a replica that can.
	cachesReady := func(context.Context) (bool, error) { return c.cachesErr() == nil, nil }
	if wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, cachesReady) != nil {
		return nil
	}
	lead := func(term context.Context) error {
		if c.notifier != nil {
			stop := c.notifier.Start(term)
			defer stop()
		}
		return c.pool.Run(ctx, term, c.feed)
	}
	if c.election == nil {
		return lead(context.WithoutCancel(ctx))
	}
	return c.election.Run(ctx, lead)
}

// feed queues every policy, and every upgrade that still needs work, once at the start and again whenever a cached object changes. Queuing
// them all is cheap, because a reconcile decides quickly and writes only what has changed.
func (c *controller) feed(ctx context.Context, add func(string)) {
	// debounce is the pause between two passes over the objects, so that a burst of changes causes only one pass.
	const debounce = 40 * time.Millisecond
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, name := range c.cache.World().Due() {
			add(name)
		}
		for name := range c.cache.Policies.Snapshot() {
			add(policyKeyPrefix + name)
		}
		select {
		case <-c.cache.Changed():
			c.changed.Store(true)
		case <-ctx.Done():
		}
	}, debounce)
}

func (c *controller) cachesErr() error {
	return cmp.Or(c.crds.Err(), c.cache.Err(), c.cache.Policies.Err())
}

// checkCRDs returns an error unless all the CRDs exist and are labeled as this project's CRDs. With another project's schema, the API
// server would drop the fields that make a rollout safe.
func (c *controller) checkCRDs(ctx context.Context) error {
	return kube.Each(kube.CRDs(), func(_ int, ref kube.Ref) error {
		crd := &metav1.PartialObjectMetadata{}
		crd.SetGroupVersionKind(ref.GroupVersionKind())
		switch err := c.client.Get(ctx, client.ObjectKey{Name: ref.Name}, crd); {
		case apierrors.IsNotFound(err):
			return errors.New("CRD " + ref.Name + " is missing: run kubectl monok8s install")
		case kube.Unreachable(err):
			return errors.New("CRD " + ref.Name + " cannot be read, because the API server is unreachable")
		case err != nil:
			return err
		case !component.OurCRD(crd.Labels):
			return errors.New("CRD " + ref.Name + " was not installed by monok8s, so its schema may be incompatible")
		}
		return nil
	})
}
