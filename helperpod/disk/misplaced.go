//go:build linux

package disk

import (
	"errors"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// checkNotMisplaced says where the disk is, if the helper sees it elsewhere, and not at b. The node must be locked.
func (n *node) checkNotMisplaced(b *base, disk task.Identity) error {
	if b.is(disk) {
		return nil
	}
	for _, other := range n.bases {
		if other.err == nil && other.is(disk) {
			return misplaced(b.path, other.path)
		}
	}
	if i := slices.IndexFunc(n.ledgers, func(found foundLedger) bool { return found.id == disk.ID }); i >= 0 {
		refusal := misplaced(b.path, n.ledgers[i].path)
		if n.mayBeRetired(n.ledgers[i], b) {
			refusal.MissingDisk = disk.ID
		}
		return refusal
	}
	return nil
}

// mayBeRetired says whether a ledger of b outside the base paths may be a backup, or the source of a bind mount that was
// given up. It is neither if b has another base path's disk, or if it sits in the place of one: then drives have slipped.
func (n *node) mayBeRetired(found foundLedger, b *base) bool {
	isDisplacedByIt := func(other *base) bool {
		return other != b && other.fs.Device == found.device && len(other.known) > 0 && other.hasStrangeDisk()
	}
	return n.checkNotOnAnothersDisk(b) == nil && !slices.ContainsFunc(n.bases, isDisplacedByIt)
}

func misplaced(home, now string) *refusalError {
	refusal := refuse(task.OtherDisk, "the disk that belongs at %s is now at %s", home, now)
	refusal.Remedy = "mount it at its old place again, and name each drive by its UUID in /etc/fstab"
	return refusal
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
	err := n.checkNotOnAnothersDisk(b)
	if refusal, ok := errors.AsType[*refusalError](err); ok && refusal.Cause == task.OtherDisk && len(b.known) > 0 {
		refusal.Detail = "the disk of " + b.path + " was not found, and " + refusal.Detail
	}
	return err
}

// checkNotOnAnothersDisk fails if b's filesystem has a ledger that another base path has lost.
func (n *node) checkNotOnAnothersDisk(b *base) error {
	for _, found := range n.ledgersOn(b) {
		for _, other := range n.bases {
			if hasID(other.known, found.id) && (other.err != nil || other.hasStrangeDisk()) {
				return misplaced(other.path, found.path)
			}
		}
		switch home := n.unseenHomeOf(found.id); {
		case home == "" || home == found.path:
		case n.view == task.NarrowView:
			// The two may be names of one directory.
			return wantWideView(b.path)
		default:
			return misplaced(home, found.path)
		}
	}
	return nil
}

// checkSeesEnough asks for the wide view if b would pass for wiped. So a helper mounts other
// disks, which may hang, only when something is amiss. The system disk trades with none.
func (n *node) checkSeesEnough(b *base) error {
	seemsWiped := len(b.known) > 0 && b.hasStrangeDisk() && b.checkPresent() == nil
	if n.view == task.NarrowView && seemsWiped && b.share == nil && !b.fs.System {
		return wantWideView(b.path)
	}
	return nil
}

func wantWideView(path string) error {
	return refuse(task.NeedsOthers, "the disk at %s may have traded places with another", path)
}

// unseenHomeOf returns the unseen base path at which PVs place a disk, or "".
func (n *node) unseenHomeOf(id string) string {
	for _, other := range n.unseen {
		if hasID(other.Known, id) {
			return other.Path
		}
	}
	return ""
}

func hasID(disks []task.Identity, id string) bool {
	return slices.ContainsFunc(disks, func(disk task.Identity) bool { return disk.ID == id })
}

// hasStrangeDisk says whether the base path can be read, and has none of the disks that its volumes are on.
func (b *base) hasStrangeDisk() bool { return b.err == nil && !slices.ContainsFunc(b.known, b.is) }
