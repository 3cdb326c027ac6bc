package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cache holds a copy of the objects of one kind, by name, and keeps the copy current with a watch. Unlike an informer, a Cache can reflect
// the caller's own writes at once (see Observe), and can be brought up to date on demand (see Refresh). Callers must not change the objects
// that a Cache returns.
type Cache[T client.Object] struct {
	CacheOptions[T]

	client *Client

	mu      sync.Mutex
	objects map[string]T
	// snapshot is the copy of c.objects that Snapshot returns. Every update resets it to nil, and Snapshot then makes a new copy.
	snapshot map[string]T
	// floor is a resource version. c.objects is known to reflect every change up to that version.
	floor string
	// listedAt is zero until the first list has arrived.
	listedAt time.Time
	err      error
}

// CacheOptions configures which objects a Cache holds.
type CacheOptions[T client.Object] struct {
	Kind string
	// FieldSelector and LabelSelector, if set, limit the cache to the objects that match them.
	FieldSelector, LabelSelector string
	// Trim, if set, is applied to each object before it is cached, to remove the fields that the caller does not need.
	Trim func(T) T
	// Changed, if set, receives a signal after every update of the cache, even one that changed no object. The signal is dropped if the
	// channel is full.
	Changed chan<- struct{}
}

// NewCache returns an empty cache, which Run fills.
func NewCache[T client.Object](api *Client, options CacheOptions[T]) *Cache[T] {
	return &Cache[T]{CacheOptions: options, client: api, objects: map[string]T{}}
}

// Run keeps the cache current until ctx ends. It reconnects after any outage of the API server.
func (c *Cache[T]) Run(ctx context.Context) error {
	// watchedOver is the number of the connection on which the last watch began, or 0 if there has been none since the last list.
	var watchedOver atomic.Int64
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			// Ignore the options that the reflector passes in. They can set a resource version, such as "0", which allows the API server to
			// return stale objects, and to send all objects in one large response instead of in pages.
			watchedOver.Store(0)
			list, err := c.list(ctx)
			return list, c.note(err)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := c.client.streaming.Watch(ctx, c.empty("List").(client.ObjectList), c.listOptions(options))
			if options.SendInitialEvents != nil && err != nil {
				// This watch request was a streaming list, which the server may not support. Do not store the error in c.err: the reflector
				// falls back to a plain list, and ListWithContextFunc above then sets c.err.
				return nil, err
			}
			if err != nil {
				return nil, c.note(err)
			}
			connection := c.client.link.connections.Load()
			if last := watchedOver.Swap(connection); options.SendInitialEvents == nil && last != 0 && last != connection {
				// A server that has been away may have restored an older datastore, and would then resume the watch in silence.
				w.Stop()
				return nil, errors.New("the connection is new, so the objects are listed again")
			}
			return w, c.note(nil)
		},
	}
	// The reflector's default backoff grows to a minute, which is too long for the cache to be stale while a node is being upgraded.
	backoff := &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt32, Cap: 3 * time.Second}
	options := cache.ReflectorOptions{Name: c.Kind, Backoff: backoff}
	cache.NewReflectorWithOptions(source, c.empty(""), cacheStore[T]{c}, options).RunWithContext(ctx)
	return nil
}

// Err returns the reason why the cache cannot be relied on, or nil if it can.
func (c *Cache[T]) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.err != nil:
		return fmt.Errorf("cannot list %s: %w", Ref{Kind: c.Kind}.Permission("").target(), c.err)
	case c.listedAt.IsZero():
		return fmt.Errorf("the initial list of %s has not been loaded yet", Ref{Kind: c.Kind}.Permission("").target())
	}
	return nil
}

// ListedAt returns when the cache was last filled anew, as it is after an outage of the API server.
func (c *Cache[T]) ListedAt() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listedAt
}

// Snapshot returns the objects by name. Callers share the map, and must not change it.
func (c *Cache[T]) Snapshot() map[string]T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.snapshot == nil {
		c.snapshot = maps.Clone(c.objects)
	}
	return c.snapshot
}

// Observe stores an object that the API server returned, such as the result of a write, without waiting for the watch to deliver it. The
// object is ignored if the cache already reflects that state or a later one.
func (c *Cache[T]) Observe(o T) {
	c.update(func() {
		if before(c.floor, o.GetResourceVersion()) {
			c.put(o)
		}
	})
}

// Load lists all objects, and replaces the content of the cache with them.
func (c *Cache[T]) Load(ctx context.Context) error {
	list, err := c.list(ctx)
	if err != nil {
		return err
	}
	items := make([]any, len(list.Items))
	for i, o := range list.Items {
		items[i] = o
	}
	return cacheStore[T]{c}.Replace(items, list.ResourceVersion)
}

// Refresh brings the cache up to date with the API server. It lists only metadata, and then gets the objects that have changed.
func (c *Cache[T]) Refresh(ctx context.Context) error {
	floor := c.floorNow()
	versions, at, err := c.listVersions(ctx)
	if err != nil {
		return err
	}
	if before(at, floor) {
		// Resource versions have gone backward, which means that etcd was restored from a backup. Reload everything.
		return c.Load(ctx)
	}
	known := c.Snapshot()
	var changed []string
	for name, version := range versions {
		if o, ok := known[name]; !ok || before(o.GetResourceVersion(), version) {
			changed = append(changed, name)
		}
	}
	fetched := make([]T, len(changed))
	if err := Each(changed, func(i int, name string) error {
		fetched[i] = c.empty("").(T)
		return c.client.Get(ctx, client.ObjectKey{Name: name}, fetched[i])
	}); err != nil {
		return err
	}
	c.update(func() {
		if before(at, c.floor) {
			// The watch has already delivered changes that are newer than the result of listVersions, so the cache is up to date.
			return
		}
		for _, o := range fetched {
			c.put(o)
		}
		maps.DeleteFunc(c.objects, func(name string, o T) bool { return versions[name] == "" && !before(at, o.GetResourceVersion()) })
		c.floor = at
	})
	return nil
}

func (c *Cache[T]) put(o T) {
	if old, ok := c.objects[o.GetName()]; !ok || before(old.GetResourceVersion(), o.GetResourceVersion()) {
		c.objects[o.GetName()] = c.trim(o)
	}
}

func (c *Cache[T]) trim(o T) T {
	o.SetManagedFields(nil)
	if c.Trim != nil {
		return c.Trim(o)
	}
	return o
}

func (c *Cache[T]) update(change func()) {
	c.mu.Lock()
	change()
	c.snapshot = nil
	c.mu.Unlock()
	select {
	case c.Changed <- struct{}{}:
	default:
	}
}

func (c *Cache[T]) note(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	return err
}

func (c *Cache[T]) empty(suffix string) runtime.Object {
	kind := Ref{Kind: c.Kind}.GroupVersionKind()
	kind.Kind += suffix
	o, err := c.client.Scheme().New(kind)
	if err != nil {
		panic(err) // c.Kind is always a constant in this program, so an unknown kind is a bug
	}
	return o
}

// before reports whether resource version a is older than b. The empty version is older than all others. If either version is malformed, the
// result is true unless b is empty.
func before(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return b != ""
	}
	return order < 0
}
