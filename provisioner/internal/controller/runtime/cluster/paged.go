package cluster

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// source is the client of one resource, whose list has the type L.
type source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// pagedInformer returns the constructor of an informer that lists in pages, and shrinks each page before it reads the next.
//
// Where the API server cannot stream a list, a stock informer gets every object whole in one response.
// In a large cluster, that one moment takes several times the memory of the caches.
func pagedInformer[L runtime.Object](example runtime.Object, api source[L], shrink func(runtime.Object),
) func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := api.List(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(object runtime.Object) error {
			shrink(object)
			return nil
		})
	})
	listWatch := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			// The informer's own options have a resource version, with which the API server ignores the page size.
			all, _, err := pages.ListWithAlloc(ctx, metav1.ListOptions{})
			return all, err
		},
		WatchFuncWithContext: api.Watch,
	}
	return func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(listWatch, client), example, resync,
			cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	}
}
