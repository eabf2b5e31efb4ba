//go:build linux

package tree

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLocked says that the wait for a lock ran out.
var ErrLocked = errors.New("another process holds the lock")

// Lock takes the directory's advisory lock. It writes nothing, and the kernel
// releases it when its holder dies.
func (d *Dir) Lock(patience time.Duration) error {
	return d.lock(d.fd, ".", patience)
}

func (d *Dir) lock(fd int, rel string, patience time.Duration) error {
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := d.hooks.gate.pass(func() error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return d.Wrap("lock", rel, err)
		}
		if time.Since(start) >= patience {
			return d.Wrap("lock", rel, ErrLocked)
		}
		time.Sleep(pause)
	}
}

// Unlock releases the lock, if this Dir holds it.
func (d *Dir) Unlock() {
	_ = unix.Flock(d.fd, unix.LOCK_UN) // It fails only on a closed descriptor.
	if d.share != nil && d.share.lockFd >= 0 {
		_ = unix.Flock(d.share.lockFd, unix.LOCK_UN)
	}
}

// Withdraw waits for the changes that are under way in d and below, refuses all later ones, and releases
// d's lock. Any goroutine may call it. It is for a process that may fail to exit, and so to release its locks.
func (d *Dir) Withdraw() {
	g := d.hooks.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = true
	d.Unlock()
}

// gate is what each change passes through. A Dir shares it with all that are opened below it.
type gate struct {
	mu   sync.RWMutex
	shut bool
}

func (g *gate) pass(change func() error) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.shut {
		return errors.New("the helper is stopping")
	}
	return change()
}
