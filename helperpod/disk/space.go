//go:build linux

package disk

import (
	"iter"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// neighbours are the records of all base paths on b's filesystem, with their ledgers. The node must be loaded.
func (n *node) neighbours(b *base) iter.Seq2[*ledger.Ledger, ledger.Record] {
	return func(yield func(*ledger.Ledger, ledger.Record) bool) {
		for _, s := range n.stores {
			if s.err != nil || s.fs.Device != b.fs.Device {
				continue
			}
			for record := range s.ledger.Records() {
				if !yield(s.ledger, record) {
					return
				}
			}
		}
	}
}

// reservations returns b's figures with all that is reserved on its filesystem, but for b's own record of this volume.
func (n *node) reservations(b *base, volume string) placement.Candidate {
	c := b.figures()
	for in, record := range n.neighbours(b) {
		if in == b.ledger && record.Volume == volume {
			continue
		}
		c.Reserved = placement.Add(c.Reserved, record.Reserved())
		if record.Kind == task.SnapshotRecord {
			c.BySnapshots = placement.Add(c.BySnapshots, record.Reserved())
		}
	}
	return c
}

// siblingsOn counts the new volume's siblings on b's filesystem, leaving out those that are being deleted.
func (c *creation) siblingsOn(b *base) (count int) {
	if c.Siblings == "" {
		return 0
	}
	for in, record := range c.node.neighbours(b) {
		isSibling := record.Siblings == c.Siblings && record.Volume != c.Volume && record.Kind != task.Fenced
		if isSibling && !slices.Contains(c.Leaving, record.Volume) && !in.IsTrashed(record.Volume) {
			count++
		}
	}
	return count
}

// usedWithOn counts the volumes on b's filesystem that a pod uses together with the new one.
func (c *creation) usedWithOn(b *base) (count int) {
	if len(c.UsedWith) == 0 {
		return 0
	}
	for _, record := range c.node.neighbours(b) {
		if record.Kind != task.Fenced && slices.Contains(c.UsedWith, record.Volume) {
			count++
		}
	}
	return count
}

func (b *base) figures() placement.Candidate {
	return placement.Candidate{Path: b.path, Size: b.fs.Size, Free: b.fs.Free, NoInodes: b.fs.NoInodes}
}

// checkCountable fails if some of the records on b's filesystem are out of
// reach, so that no promise about its space or its siblings could be kept.
func (n *node) checkCountable(b *base) error {
	for _, other := range n.bases {
		if other.hidesRecords() && other.fs.Device == b.fs.Device {
			return refuse(task.DiskError, "%s shares a filesystem with %s, whose records cannot be read: %v", b.path, other.path, other.err).advise(remedyFor(other.err))
		}
	}
	return nil
}
