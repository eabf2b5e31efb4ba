//go:build linux

package disk

import (
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// checkNotMisplaced says where the disk is, if another base path of the request has it and b does not. The node must be locked.
func (n *node) checkNotMisplaced(b *base, disk task.Identity) error {
	if b.is(disk) {
		return nil
	}
	for _, other := range n.bases {
		if other.err == nil && other.is(disk) {
			return misplaced(b.path, other.path)
		}
	}
	return nil
}

func misplaced(home, now string) error {
	return refuse(task.OtherDisk, "the disk that belongs at %s is now at %s", home, now).
		advise("mount it at its old place again, and name each drive by its UUID in /etc/fstab")
}

// checkNotTraded keeps new volumes off two disks that have traded mount points.
// Afterwards, no way of mounting them would serve both the old volumes and the new. The node must be locked.
func (n *node) checkNotTraded(b *base) error {
	if !b.hasStrangeDisk() {
		return nil
	}
	for _, disk := range b.known {
		if err := n.checkNotMisplaced(b, disk); err != nil {
			return err
		}
	}
	isInTheWay := len(b.known) > 0
	for _, other := range n.bases {
		// A path that merely lacks its disk can get it back by a bind mount, unless that disk is in the way of b's own.
		isTaken := other.hasStrangeDisk() && other.checkPresent() == nil
		if (isTaken || isInTheWay) && other.store != b.store && slices.ContainsFunc(other.known, b.is) {
			return misplaced(other.path, b.path)
		}
	}
	// A path that could be mounted is seen first, since it may be another name for b.
	if home := n.unseenHomeOf(b); home != "" && isInTheWay && !n.narrow {
		return misplaced(home, b.path)
	}
	return nil
}

// checkSeesEnough asks for the unseen base paths if b's own disk may be at one of them, or b has the disk of one.
// So a helper mounts another class's disk, which may hang, only when something is amiss.
func (n *node) checkSeesEnough(b *base) error {
	if n.narrow && b.hasStrangeDisk() && (len(b.known) > 0 || n.unseenHomeOf(b) != "") {
		return refuse(task.NeedsOthers, "the disk at %s may have traded places with that of another base path", b.path)
	}
	return nil
}

// unseenHomeOf returns the unseen base path at which PVs place b's disk, or "".
func (n *node) unseenHomeOf(b *base) string {
	for _, other := range n.unseen {
		if slices.ContainsFunc(other.Known, b.is) {
			return other.Path
		}
	}
	return ""
}

// hasStrangeDisk says whether the base path can be read, and has none of the disks that its volumes are on.
func (b *base) hasStrangeDisk() bool { return b.err == nil && !slices.ContainsFunc(b.known, b.is) }
