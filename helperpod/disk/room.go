//go:build linux

package disk

import (
	"sync"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// roomInterval is how often a copy looks at the free space. Little can be written in that time.
const roomInterval = time.Millisecond

// headroom is what a copy must leave free, so that the workloads on its disk can go on writing.
func headroom(fs Filesystem) int64 { return min(fs.Size/20, 1<<30) }

// roomGuard returns the check that ends a copy before the disk is full. That the copy fitted at its start
// is not enough: other copies and workloads write meanwhile, and only trying shows whether reflinks work.
// The check is safe for concurrent use.
func (b *base) roomGuard() func() error {
	var mu sync.Mutex
	var next time.Time
	// A copy that takes no room, or gives some back, may run on a disk that was short of it already.
	floor := min(headroom(b.fs), b.fs.Free) / 2
	return func() error {
		mu.Lock()
		defer mu.Unlock()
		if time.Now().Before(next) {
			return nil
		}
		fs, err := b.measure()
		if err == nil && fs.Free < floor {
			return refuse(task.NoRoom, "%s has only %s free, so the copy was stopped before it filled the disk", b.path, placement.Human(fs.Free)).
				advise("free some space, or add a disk")
		}
		next = time.Now().Add(roomInterval)
		return err
	}
}
