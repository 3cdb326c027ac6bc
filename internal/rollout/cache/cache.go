// Package cache holds the objects that rollout decisions read, for the controller and for the commands that show a rollout.
package cache

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Cache holds the objects that rollout decisions read.
type Cache struct {
	// Policies is not filled by Cache.Run or Cache.Load. A caller that needs it must call Policies.Run or Policies.Load. Most commands do not
	// use policies, and so should not need permission to read them.
	Policies *kube.Cache[*v1alpha1.OSUpgradePolicy]

	upgrades *kube.Cache[*v1alpha1.OSUpgrade]
	progress *kube.Cache[*v1alpha1.OSUpgradeProgress]
	nodes    *kube.Cache[*corev1.Node]
	osNodes  *kube.Cache[*v1alpha1.OSNode]
	changed  chan struct{}

	client *kube.Client
	server atomic.Pointer[serverVersion]
}

// serverVersion is the API server's version and the time it was read. The version cannot be watched, so it is read again after serverVersionTTL.
type serverVersion struct {
	version string
	at      time.Time
}

const serverVersionTTL = 10 * time.Second

// New returns an empty cache, which Run fills.
func New(c *kube.Client) *Cache {
	cache := &Cache{client: c, changed: make(chan struct{}, 1)}
	cache.upgrades = kube.NewCache(c, kube.CacheOptions[*v1alpha1.OSUpgrade]{Kind: "OSUpgrade", Changed: cache.changed})
	cache.progress = kube.NewCache(c, kube.CacheOptions[*v1alpha1.OSUpgradeProgress]{Kind: "OSUpgradeProgress", Changed: cache.changed})
	cache.nodes = kube.NewCache(c, kube.CacheOptions[*corev1.Node]{Kind: "Node", Changed: cache.changed, Trim: rollout.TrimNode})
	cache.osNodes = kube.NewCache(c, kube.CacheOptions[*v1alpha1.OSNode]{Kind: "OSNode", Changed: cache.changed, Trim: rollout.TrimOSNode})
	cache.Policies = kube.NewCache(c, kube.CacheOptions[*v1alpha1.OSUpgradePolicy]{Kind: "OSUpgradePolicy", Changed: cache.changed})
	return cache
}

// Run watches the API server and keeps the cache up to date, until ctx ends. It does not fill Policies.
func (c *Cache) Run(ctx context.Context) error {
	return all(ctx, c.upgrades.Run, c.progress.Run, c.nodes.Run, c.osNodes.Run)
}

// Changed returns a channel that signals when an object has changed since the last receive. The channel must have only one reader.
func (c *Cache) Changed() <-chan struct{} { return c.changed }

// Err returns the reason why the cache cannot be relied on, or nil if it can.
func (c *Cache) Err() error {
	return errors.Join(c.upgrades.Err(), c.progress.Err(), c.nodes.Err(), c.osNodes.Err())
}

// World returns a snapshot of the cached objects, with the current time and the API server's version.
func (c *Cache) World() rollout.World {
	w := rollout.World{
		Now: time.Now(), Upgrades: c.upgrades.Snapshot(), Progress: c.progress.Snapshot(), Nodes: c.nodes.Snapshot(), OSNodes: c.osNodes.Snapshot(),
		Policies: c.Policies.Snapshot(),
	}
	if server := c.server.Load(); server != nil {
		w.APIServer = server.version
	}
	return w
}

// Refresh reads the upgrades, progress objects and Nodes from the API server again.
//
// OSNodes are not read again, because decisions can detect an OSNode that dates from before its node's last reboot. Such an OSNode has a
// different boot ID from the Node, and decisions do not trust it.
func (c *Cache) Refresh(ctx context.Context) error {
	return all(ctx, c.upgrades.Refresh, c.progress.Refresh, c.nodes.Refresh)
}

// Sync brings the upgrades, progress objects and Nodes up to date, like Refresh, but with less traffic in a large cluster. The controller
// needs fresh data each time it acts on a node. If it listed every object each time, its traffic would grow with the square of the node
// count.
// In a large cluster, Sync lists only the upgrades. For the other two kinds, it uses `writer` to briefly annotate one Node and one progress
// object. Once the watches have delivered those changes, they have also delivered every earlier change (see kube.Cache.Sync).
func (c *Cache) Sync(ctx context.Context, writer *kube.Client) error {
	return kube.Together(
		func() error { return c.upgrades.Refresh(ctx) },
		func() error {
			return c.progress.Sync(ctx, writer, func(p *v1alpha1.OSUpgradeProgress) bool { return p.Labels[v1alpha1.UpgradeUIDLabel] != "" })
		},
		func() error {
			return c.nodes.Sync(ctx, writer, func(node *corev1.Node) bool { return component.ManagedNode(node.Labels) })
		},
	)
}

// Load fills the cache once, for a command that does not need to watch for changes.
func (c *Cache) Load(ctx context.Context) error {
	return all(ctx, c.upgrades.Load, c.progress.Load, c.nodes.Load, c.osNodes.Load, c.AskVersion)
}

// LoadNodes fills in only the Nodes and OSNodes. A command that reads once needs no progress objects to know what the nodes run.
func (c *Cache) LoadNodes(ctx context.Context) error { return all(ctx, c.nodes.Load, c.osNodes.Load) }

// LoadUpgrades fills in only the upgrades.
func (c *Cache) LoadUpgrades(ctx context.Context) error { return c.upgrades.Load(ctx) }

// LoadProgress fills in only the progress objects that match a label selector. They make up most of a cluster's history.
func (c *Cache) LoadProgress(ctx context.Context, selector string) error {
	c.progress.LabelSelector = selector
	return c.progress.Load(ctx)
}

// AskVersion reads the API server's version into the cache, unless the cached version is younger than serverVersionTTL.
func (c *Cache) AskVersion(ctx context.Context) error {
	if last := c.server.Load(); last != nil && time.Since(last.at) < serverVersionTTL {
		return nil
	}
	version, err := c.client.ServerVersion(ctx)
	if err == nil {
		c.server.Store(&serverVersion{version, time.Now()})
	}
	return err
}

func all(ctx context.Context, calls ...func(context.Context) error) error {
	return kube.Each(calls, func(_ int, call func(context.Context) error) error { return call(ctx) })
}

// Observe stores an object that the API server returned from a write, so that the cache shows the write before the watch delivers it.
func (c *Cache) Observe(o rollout.Object) {
	switch o := o.(type) {
	case *v1alpha1.OSUpgrade:
		c.upgrades.Observe(o)
	case *v1alpha1.OSUpgradeProgress:
		c.progress.Observe(o)
	case *v1alpha1.OSUpgradePolicy:
		c.Policies.Observe(o)
	case *corev1.Node:
		c.nodes.Observe(o)
	}
}
