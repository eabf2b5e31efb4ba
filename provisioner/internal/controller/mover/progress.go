package mover

import (
	"cmp"
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// saveProgressEvery is also how long a pass may take without costing a write.
const saveProgressEvery = 2 * time.Second

// progress adds up the passes that run side by side, and stores the sum in their job's journal.
type progress struct {
	// stop returns once nothing more is written.
	stop func()

	mu     sync.Mutex
	passes []transfer.Progress
}

func showProgress[T any](
	ctx context.Context, job *journal.Running[T], total int64, passes int, waitFor func(ctx context.Context, eventType, cause string),
) *progress {
	stopped := make(chan struct{})
	var saving sync.WaitGroup
	p := &progress{passes: make([]transfer.Progress, passes), stop: func() { close(stopped); saving.Wait() }}
	saving.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(saveProgressEvery):
			}
			sum, waiting := p.sum(total)
			switch e := job.Entry(); {
			case waiting != "":
				waitFor(ctx, v1.EventTypeWarning, waiting)
			case sum != e.Progress && sum.Done > 0:
				if e.Cause != "" {
					waitFor(ctx, v1.EventTypeNormal, "")
				}
				// A write that fails is made up for by the next.
				_ = job.Update(ctx, func(e *journal.Entry[T]) { e.Progress = sum })
			}
		}
	})
	return p
}

func (p *progress) set(pass int, now transfer.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passes[pass] = now
}

func (p *progress) sum(total int64) (sum journal.Progress, waiting string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pass := range p.passes {
		sum.Done += pass.Seen.Bytes
		sum.Rate += pass.BytesPerSecond
		waiting = cmp.Or(waiting, pass.Waiting)
	}
	sum.Total = max(total, sum.Done)
	return sum, waiting
}
