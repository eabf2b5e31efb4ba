//go:build linux

package disk

import (
	"errors"
	"iter"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/quota"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// entriesPerTurn is how far one walk goes before the next has its turn.
const entriesPerTurn = 256

var errOutOfTime = errors.New("the time budget is spent")

// measureVolumes always succeeds: what is wrong with a volume is told with its usage.
func (n *node) measureVolumes(measure *task.Measure) task.Result {
	usages := make([]task.Usage, len(measure.Volumes))
	var walks []iter.Seq[struct{}]
	for i, location := range measure.Volumes {
		usage := &usages[i]
		usage.Volume = location.Volume
		v, err := n.openToMeasure(&location)
		if err != nil {
			usage.Fault = faultOf(location.Base, err)
			continue
		}
		defer v.close()
		if !v.readCounters(usage) {
			walks = append(walks, v.walk(usage))
		}
	}
	n.unlock()
	atIdlePriority(func() { takeTurns(walks, time.Now().Add(measure.Budget)) })
	return task.Result{Done: true, Usages: usages}
}

func (n *node) openToMeasure(l *task.Location) (*volume, error) {
	if l.Disk.ID != "" {
		return n.openPlaced(l)
	}
	b := n.base(l.Base)
	if b == nil {
		return nil, notMounted(l.Base)
	}
	n.lock()
	if err := b.checkPresent(); err != nil {
		return nil, err
	}
	dir, err := b.dir.Sub(l.Dir)
	return &volume{base: b, stage: ledger.Placed, dir: dir}, err
}

// readCounters says whether a quota had the figures. One that was lost or switched off has none.
func (v *volume) readCounters(usage *task.Usage) bool {
	if !v.Quota {
		return false
	}
	bytes, inodes, err := v.counters()
	if err == nil {
		usage.Counted, usage.Bytes, usage.Inodes = true, bytes, inodes
	} else if isNotEnforced(err) {
		usage.Unlimited = faultOf(v.base.path, err).Detail
	}
	return usage.Counted
}

func (v *volume) counters() (bytes int64, inodes *int64, err error) {
	limiter, err := quota.For(v.base.dir)
	if err != nil {
		return 0, nil, err
	}
	return limiter.Used(v.dir, v.Project)
}

// walk counts the volume's tree, and yields after each turn.
func (v *volume) walk(usage *task.Usage) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		entries := 0
		bytes, inodes, err := v.dir.Count(func() error {
			if entries++; entries%entriesPerTurn == 0 && !yield(struct{}{}) {
				return errOutOfTime
			}
			return nil
		})
		if err == nil {
			// The volume's own directory counts, as it does for a quota.
			usage.Counted, usage.Bytes, usage.Inodes = true, bytes, new(inodes+1)
		}
	}
}

// takeTurns advances the walks in turn, so that one huge volume cannot use up the time of
// the small ones. They share one thread, so the disk never has more than one request of ours.
func takeTurns(walks []iter.Seq[struct{}], deadline time.Time) {
	var queue []func() (struct{}, bool)
	for _, walk := range walks {
		next, stop := iter.Pull(walk)
		defer stop()
		queue = append(queue, next)
	}
	for ; len(queue) > 0 && time.Now().Before(deadline); queue = queue[1:] {
		if _, more := queue[0](); more {
			queue = append(queue, queue[0])
		}
	}
}

// atIdlePriority runs do on a thread that gets the disk only when nothing else wants it.
// Where the kernel refuses that, the budget still bounds the work.
func atIdlePriority(do func()) {
	// From linux/ioprio.h.
	const thisThread, classNone, classIdle = 1, 0, 3 << 13
	set := func(priority uintptr) { _, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, thisThread, 0, priority) }
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	set(classIdle)
	defer set(classNone)
	do()
}
