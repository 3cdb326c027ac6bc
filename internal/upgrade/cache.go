// Package upgrade connects rollouts to the cluster. It carries out what package
// rollout decides, and what an operator asks.
package upgrade

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/rollout"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Cache mirrors the objects that rollouts rest on.
type Cache struct {
	upgrades *kube.Mirror[*v1alpha1.OSUpgrade]
	progress *kube.Mirror[*v1alpha1.OSUpgradeProgress]
	nodes    *kube.Mirror[*corev1.Node]
	changed  chan struct{}
}

// NewCache returns an empty cache, which Run fills.
func NewCache(c *kube.Client) *Cache {
	cache := &Cache{changed: make(chan struct{}, 1)}
	notify := kube.Signal(cache.changed)
	cache.upgrades = kube.NewMirror(c, kube.MirrorOptions[*v1alpha1.OSUpgrade]{Kind: "OSUpgrade", Changed: notify})
	cache.progress = kube.NewMirror(c, kube.MirrorOptions[*v1alpha1.OSUpgradeProgress]{Kind: "OSUpgradeProgress", Changed: notify})
	cache.nodes = kube.NewMirror(c, kube.MirrorOptions[*corev1.Node]{Kind: "Node", Changed: notify, Trim: rollout.TrimNode})
	return cache
}

// Run keeps the cache current until ctx ends.
func (c *Cache) Run(ctx context.Context) error {
	return all(ctx, c.upgrades.Run, c.progress.Run, c.nodes.Run)
}

// Changed signals that something has changed since it was last read. It has one reader.
func (c *Cache) Changed() <-chan struct{} { return c.changed }

// Err says why the cache cannot be relied on, or is nil.
func (c *Cache) Err() error { return errors.Join(c.upgrades.Err(), c.progress.Err(), c.nodes.Err()) }

// World returns the objects as they are known now.
func (c *Cache) World() rollout.World {
	return rollout.World{Now: time.Now(), Upgrades: c.upgrades.Snapshot(), Progress: c.progress.Snapshot(), Nodes: c.nodes.Snapshot()}
}

func (c *Cache) refresh(ctx context.Context) error {
	return all(ctx, c.upgrades.Refresh, c.progress.Refresh, c.nodes.Refresh)
}

func (c *Cache) load(ctx context.Context) error {
	return noCRD(all(ctx, c.upgrades.Load, c.progress.Load, c.nodes.Load))
}

func all(ctx context.Context, calls ...func(context.Context) error) error {
	return kube.Each(calls, func(_ int, call func(context.Context) error) error { return call(ctx) })
}

func (c *Cache) observe(o rollout.Object) {
	switch o := o.(type) {
	case *v1alpha1.OSUpgrade:
		c.upgrades.Observe(o)
	case *v1alpha1.OSUpgradeProgress:
		c.progress.Observe(o)
	case *corev1.Node:
		c.nodes.Observe(o)
	}
}
