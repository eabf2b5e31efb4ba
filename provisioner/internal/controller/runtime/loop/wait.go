package loop

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
)

// LookEvery is how often work that waits looks into the caches.
const LookEvery = 500 * time.Millisecond

// Sleep returns early if ctx ends.
func Sleep(ctx context.Context, period time.Duration) {
	select {
	case <-time.After(period):
	case <-ctx.Done():
	}
}

// Until returns a context that ends once the condition holds. The condition should read only caches.
func Until(ctx context.Context, holds func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, LookEvery, true, func(context.Context) (bool, error) { return holds(), nil })
	}()
	return ctx, cancel
}

// Each runs do for all items at once, so that their tasks share a helper, and returns the first error.
func Each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}
