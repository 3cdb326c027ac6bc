package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// EachListed calls visit for each item of a list, which it reads in pages of options.Limit items. It stops at the first error.
func EachListed[List, Item runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	// Pages are used to save memory, so none is kept waiting in a buffer.
	pages.PageBufferSize = 0
	return pages.EachListItemWithAlloc(ctx, options, func(o runtime.Object) error { return visit(o.(Item)) })
}
