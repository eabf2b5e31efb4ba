package snapshotter

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// watched is a cache of one resource.
type watched[T any] struct {
	informer cache.SharedIndexInformer
}

func (w *watched[T]) init(source cache.ListerWatcher, example runtime.Object) error {
	w.informer = cache.NewSharedIndexInformer(source, example, 0, cache.Indexers{cache.NamespaceIndex: namespaceOf})
	return w.informer.SetTransform(func(object any) (any, error) {
		if meta, ok := object.(metav1.Object); ok {
			meta.SetManagedFields(nil)
		}
		return object, nil
	})
}

type resource[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func listWatch[List runtime.Object](api snapshot.Client, of resource[List]) cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return of.List(ctx, options)
		},
		WatchFuncWithContext: of.Watch,
	}, api.SnapshotV1Interface)
}

// namespaceOf files a content under the namespace of its snapshot.
func namespaceOf(object any) ([]string, error) {
	if content, ok := object.(*snapshot.Content); ok {
		return []string{content.Spec.VolumeSnapshotRef.Namespace}, nil
	}
	return cache.MetaNamespaceIndexFunc(object)
}

// get returns nil if there is no such object.
func (w *watched[T]) get(name cache.ObjectName) *T {
	object, _, _ := w.informer.GetStore().GetByKey(name.String()) // A store in memory cannot fail.
	typed, _ := object.(*T)
	return typed
}

func (w *watched[T]) all() []*T { return typed[T](w.informer.GetStore().List()) }

func (w *watched[T]) in(namespace string) []*T {
	objects, _ := w.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // It fails only for an unknown index.
	return typed[T](objects)
}

func typed[T any](objects []any) []*T {
	items := make([]*T, len(objects))
	for i, object := range objects {
		items[i] = object.(*T)
	}
	return items
}
