package kube

import (
	"time"

	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// cacheStore adapts a Cache to the store interface that a reflector needs.
type cacheStore[T client.Object] struct{ *Cache[T] }

func (s cacheStore[T]) Add(o any) error { return s.Update(o) }

func (s cacheStore[T]) Update(o any) error {
	s.event(o.(T), s.put)
	return nil
}

func (s cacheStore[T]) Delete(o any) error {
	s.event(o.(T), func(gone T) {
		if old, ok := s.objects[gone.GetName()]; ok && old.GetUID() == gone.GetUID() {
			delete(s.objects, gone.GetName())
		}
	})
	return nil
}

// event applies a watch event, unless the cache already reflects it, as can happen after a Refresh.
//
// It also raises s.floor to the event's resource version. Events arrive in order, so the cache now reflects every change up to that
// version. Raising s.floor keeps a stale response from re-adding a deleted object, because Cache.Observe accepts only objects that are
// newer than s.floor.
func (s cacheStore[T]) event(o T, apply func(T)) {
	s.update(func() {
		if before(s.floor, o.GetResourceVersion()) {
			s.floor = o.GetResourceVersion()
			apply(o)
		}
	})
}

// Replace replaces all cached objects with items. It does so even if resourceVersion is older than the version that the cache has already
// reached, because versions go backward when etcd is restored from a backup.
func (s cacheStore[T]) Replace(items []any, resourceVersion string) error {
	s.update(func() {
		s.objects, s.floor, s.listedAt = make(map[string]T, len(items)), resourceVersion, time.Now()
		for _, item := range items {
			s.put(item.(T))
		}
	})
	return nil
}

func (cacheStore[T]) Resync() error { return nil }

// Transformer returns the function with which the reflector trims each object of a streamed list as it arrives. Without it, the reflector
// would keep the full objects in memory until the whole list had arrived.
func (s cacheStore[T]) Transformer() cache.TransformFunc {
	return func(o any) (any, error) { return s.trim(o.(T)), nil }
}
