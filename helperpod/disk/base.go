//go:build linux

package disk

import (
	"cmp"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// base is one base path of the request.
type base struct {
	*store
	path     string
	known    []task.Identity
	sighting *task.Sighting
	// fromAbove says that a directory above is mounted in the path's place, in which nothing may be written.
	fromAbove bool

	// A Scan with Probe sets these.
	probeErr      error
	enforcesQuota bool
}

// disksOfTasks returns the disks that the tasks expect at a base path.
func disksOfTasks(tasks []task.Task, path string) []task.Identity {
	var disks []task.Identity
	for _, t := range tasks {
		for _, l := range t.Volumes() {
			if l.Base == path {
				disks = append(disks, l.Disk)
			}
		}
	}
	return disks
}

func (b *base) identity() task.Identity {
	if b.missing {
		return task.Identity{Root: b.fs.Root}
	}
	return task.Identity{ID: b.ledger.ID(), Root: b.fs.Root}
}

func (b *base) is(disk task.Identity) bool {
	return disk.ID != "" && disk.ID == b.ledger.ID()
}

// checkPresent fails if the base path is dead, or is what an unmounted disk leaves behind.
func (b *base) checkPresent() error {
	if b.err != nil || slices.ContainsFunc(b.known, b.is) {
		return b.err
	}
	return b.checkSamePlace(b.known...)
}

// checkSamePlace tells an unmounted disk from a wiped or swapped one. Without its mount, a path belongs to the
// filesystem above, and has another place there. So does a new disk that is laid out differently, which only a person can know.
func (b *base) checkSamePlace(disks ...task.Identity) error {
	for _, disk := range disks {
		if disk.Root != "" && disk.Root != b.fs.Root {
			now := b.fs.Root + " within another"
			if b.fs.System {
				now = "on the system disk"
			}
			refusal := refuse(task.Unmounted, "the disk of %s is not mounted: the path was %s within that disk, and is now %s", b.path, disk.Root, now)
			refusal.MissingDisk = disk.ID
			return refusal
		}
	}
	return nil
}

// locate locks the node and returns the volume's base path, if that has the volume's disk.
func (n *node) locate(l *task.Location) (*base, error) {
	if err := (ledger.Record{Volume: l.Volume, Dir: l.Dir}).Check(); err != nil {
		return nil, refuse(task.Invalid, "%v", err)
	}
	if l.Disk.ID == "" {
		return nil, refuse(task.Invalid, "the volume %s comes without a disk id", l.Volume)
	}
	b := n.base(l.Base)
	if b == nil {
		return nil, notMounted(l.Base)
	}
	n.lock()
	if b.err != nil {
		return nil, b.err
	}
	if b.share != nil && !b.is(l.Disk) {
		return nil, b.lacksShare(l.Disk)
	}
	if err := cmp.Or(n.checkNotMisplaced(b, l.Disk), b.checkPresent()); err != nil {
		return nil, err
	}
	if b.is(l.Disk) {
		return b, nil
	}
	if err := b.checkSamePlace(l.Disk); err != nil {
		return nil, err
	}
	return nil, refuse(task.OtherDisk, "%s does not have the disk id %s", b.path, l.Disk.ID).
		advise("put the volume's disk back; kubectl anynode disks says if it is mounted elsewhere")
}
