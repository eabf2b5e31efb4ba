package leader

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// termLock ends a leader's term by the clock, before another replica can take the
// lease. client-go ends it only after its renewals have failed and it has tried to
// release: ten seconds after a frozen process wakes, and twenty into a partition.
type termLock struct {
	resourcelock.Interface
	term context.Context
	end  context.CancelFunc
	// expiry is nil until the lease is first held.
	expiry *time.Timer
	ends   atomic.Pointer[time.Time]
}

// termContext does not wait for the timer that ends the term. When a frozen process
// wakes, its workers may run before that timer does.
type termContext struct {
	context.Context
	lock *termLock
}

func (c termContext) Err() error {
	if ends := c.lock.ends.Load(); ends != nil && !time.Now().Before(*ends) {
		c.lock.end()
	}
	return c.Context.Err()
}

func (l *termLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.extend(func() error { return l.Interface.Create(ctx, record) })
}

func (l *termLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.extend(func() error { return l.Interface.Update(ctx, record) })
}

func (l *termLock) extend(write func() error) error {
	// No write is allowed after the term has ended. client-go would
	// otherwise release a lease that by now belongs to the next leader.
	if l.term.Err() != nil {
		return ErrLost
	}
	ends := time.Now().Add(termLength)
	if err := write(); err != nil {
		return err
	}
	if l.expiry != nil {
		l.expiry.Stop()
	}
	l.ends.Store(&ends)
	l.expiry = time.AfterFunc(time.Until(ends), l.end)
	return nil
}
