// Package loop runs a reconciling function over a work queue, retrying for ever.
package loop

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Backoff paces every retry in the controller. Its ceiling is also the longest
// that a claim goes on waiting after its problem has been mended.
func Backoff[K comparable]() workqueue.TypedRateLimiter[K] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[K](time.Second, 30*time.Second)
}

// Loop calls its function for each key that is added, never twice at once for one key.
type Loop[K comparable] struct {
	name      string
	reconcile func(context.Context, K) error
	queue     workqueue.TypedRateLimitingInterface[K]
}

// New returns a loop that takes keys at once, and works on them during Run.
// The name labels its log lines and the metrics of its queue.
func New[K comparable](name string, reconcile func(context.Context, K) error) *Loop[K] {
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(Backoff[K](), workqueue.TypedRateLimitingQueueConfig[K]{Name: name})
	return &Loop[K]{name: name, reconcile: reconcile, queue: queue}
}

// Add asks for the key to be reconciled.
func (l *Loop[K]) Add(key K) { l.queue.Add(key) }

// AddAfter asks for the key to be reconciled within the delay.
func (l *Loop[K]) AddAfter(key K, delay time.Duration) { l.queue.AddAfter(key, delay) }

// Run works until ctx ends and its workers have returned.
func (l *Loop[K]) Run(ctx context.Context, workers int) {
	context.AfterFunc(ctx, l.queue.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() { l.work(ctx) })
	}
	running.Wait()
}

func (l *Loop[K]) work(ctx context.Context) {
	for {
		key, shutDown := l.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		if err := l.reconcile(ctx, key); err != nil {
			klog.FromContext(ctx).Info("Will retry", "loop", l.name, "key", key, "cause", err)
			l.queue.AddRateLimited(key)
		} else {
			l.queue.Forget(key)
		}
		l.queue.Done(key)
	}
}

// OnChange calls handle with each object of the informer that is added or updated.
func OnChange[T any](informer cache.SharedInformer, handle func(T)) error {
	added := func(object any) {
		if typed, ok := object.(T); ok {
			handle(typed)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    added,
		UpdateFunc: func(_, object any) { added(object) },
	})
	return err
}

// OnDelete calls handle with the last known state of each object that is deleted.
func OnDelete[T any](informer cache.SharedInformer, handle func(T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if typed, ok := object.(T); ok {
			handle(typed)
		}
	}})
	return err
}
