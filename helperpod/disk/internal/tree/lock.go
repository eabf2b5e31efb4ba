package tree

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLocked says that the wait for a lock ran out.
var ErrLocked = errors.New("another process holds the lock")

// Lock takes the directory's advisory lock. It writes nothing, and the kernel
// releases it when its holder dies.
func (d *Dir) Lock(patience time.Duration) error {
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := unix.Flock(d.fd, unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return d.Wrap("lock", ".", err)
		}
		if time.Since(start) >= patience {
			return d.Wrap("lock", ".", ErrLocked)
		}
		time.Sleep(pause)
	}
}

// Unlock releases the lock, if this Dir holds it.
func (d *Dir) Unlock() {
	_ = unix.Flock(d.fd, unix.LOCK_UN) // It fails only on a closed descriptor.
}
