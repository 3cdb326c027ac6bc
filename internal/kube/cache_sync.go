package kube

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	markAnnotation = "monok8s.io/mark"
	// markTimeout is how long Sync waits for the watch to deliver the change of markAnnotation, before Sync falls back to Refresh.
	markTimeout = 2 * time.Second
)

// Sync brings the cache up to date like Refresh, but its traffic does not grow with the number of objects. It picks one object for which
// the eligible callback returns true. Through the client `writer`, it adds an annotation (the mark) to that object, and removes the mark
// again. It then waits for the watch to deliver the removal. Events arrive in order, so every earlier change has then arrived too.
//
// Sync falls back to Refresh in each of these cases:
//   - All objects fit in one page of a list, so Refresh is cheap.
//   - No object is eligible.
//   - The mark cannot be added or removed.
//   - etcd was restored from a backup.
//   - The watch does not deliver the removal within markTimeout.
func (c *Cache[T]) Sync(ctx context.Context, writer *Client, eligible func(T) bool) error {
	objects, name := c.Snapshot(), ""
	for _, o := range objects {
		if (name == "" || o.GetName() < name) && eligible(o) {
			name = o.GetName()
		}
	}
	if len(objects) <= pageSize || name == "" {
		return c.Refresh(ctx)
	}
	floor := c.floorNow()
	marked, markErr := c.mark(ctx, writer, name, fmt.Sprintf("%q", time.Now().UTC().Format(time.RFC3339Nano)))
	at, err := c.mark(ctx, writer, name, "null")
	if markErr != nil || err != nil {
		return c.Refresh(ctx)
	}
	etcdRestored := !before(floor, at)
	// An admission webhook may have stripped markAnnotation from the patch that adds it. Removing the annotation then changes nothing, so
	// the resource version stays the same, and the watch has no event for Sync to wait for.
	markDropped := !before(marked, at)
	if etcdRestored || markDropped {
		return c.Refresh(ctx)
	}
	markArrived := func(context.Context) (bool, error) { return !before(c.floorNow(), at), nil }
	if wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, markTimeout, true, markArrived) != nil {
		return c.Refresh(ctx)
	}
	return nil
}

// mark sets markAnnotation on the named object, and returns the object's new resource version. The value is JSON, and null removes the
// annotation.
func (c *Cache[T]) mark(ctx context.Context, writer *Client, name, value string) (string, error) {
	o := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
	o.SetGroupVersionKind(Ref{Kind: c.Kind}.GroupVersionKind())
	err := writer.Patch(ctx, o, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, markAnnotation, value)))
	return o.ResourceVersion, err
}

func (c *Cache[T]) floorNow() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.floor
}
