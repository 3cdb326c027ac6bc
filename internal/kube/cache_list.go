package kube

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pageSize limits the number of objects in one response. Without paging, listing the nodes would take more memory than anything else that
// the controller does.
const pageSize = 250

// list lists the cache's objects from the API server, and applies c.trim to each object to remove the fields that are not cached.
func (c *Cache[T]) list(ctx context.Context) (list *internalversion.List, err error) {
	list = &internalversion.List{}
	list.ResourceVersion, err = c.scan(ctx, c.empty("List"), func(o client.Object) { list.Items = append(list.Items, c.trim(o.(T))) })
	return list, err
}

// listVersions lists only the metadata of the cache's objects. It returns a map from each object's name to its resource version, and the
// resource version of the list itself.
func (c *Cache[T]) listVersions(ctx context.Context) (versions map[string]string, at string, err error) {
	blank := &metav1.PartialObjectMetadataList{}
	blank.SetGroupVersionKind(Ref{Kind: c.Kind}.GroupVersionKind())
	versions = map[string]string{}
	at, err = c.scan(ctx, blank, func(o client.Object) { versions[o.GetName()] = o.GetResourceVersion() })
	return versions, at, err
}

// scan lists the objects page by page, and calls the function visit for each object. All pages come from one consistent snapshot, whose
// resource version is returned. The argument blank is an empty list of the type to decode each page into.
func (c *Cache[T]) scan(ctx context.Context, blank runtime.Object, visit func(client.Object)) (at string, err error) {
	// The pager reads pages in another goroutine, which may outlast a canceled scan.
	var version atomic.Value
	version.Store("")
	readPage := func(ctx context.Context, options metav1.ListOptions) (client.ObjectList, error) {
		page := blank.DeepCopyObject().(client.ObjectList)
		err := c.client.List(ctx, page, c.listOptions(options))
		version.Store(page.GetResourceVersion())
		return page, err
	}
	err = EachListed(ctx, readPage, metav1.ListOptions{Limit: pageSize}, func(o client.Object) error {
		visit(o)
		return nil
	})
	return version.Load().(string), err
}

func (c *Cache[T]) listOptions(raw metav1.ListOptions) *client.ListOptions {
	raw.FieldSelector, raw.LabelSelector = c.FieldSelector, c.LabelSelector
	return &client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}
}
