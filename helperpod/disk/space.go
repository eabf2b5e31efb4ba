package disk

import (
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// candidate adds up the records of all base paths on b's filesystem, leaving
// out b's own of this volume. The node must be loaded.
func (n *node) candidate(b *base, volume, siblings string) placement.Candidate {
	c := b.figures()
	for _, s := range n.stores {
		if s.err != nil || s.fs.Device != b.fs.Device {
			continue
		}
		for record := range s.ledger.Records() {
			if s == b.store && record.Volume == volume {
				continue
			}
			c.Reserved = placement.Add(c.Reserved, record.Bytes)
			if siblings != "" && record.Siblings == siblings && record.Volume != volume && !s.ledger.IsTrashed(record.Volume) {
				c.Siblings++
			}
		}
	}
	return c
}

func (b *base) figures() placement.Candidate {
	return placement.Candidate{Path: b.path, System: b.fs.System, Size: b.fs.Size, Free: b.fs.Free, NoInodes: b.fs.NoInodes}
}

// checkCountable fails if some of the records on b's filesystem are out of
// reach, so that no promise about its space or its siblings could be kept.
func (n *node) checkCountable(b *base) error {
	for _, other := range n.bases {
		if other.err != nil && other.fs.Device == b.fs.Device {
			return refuse(task.DiskError, "%s shares a filesystem with %s, whose records cannot be read: %v", b.path, other.path, other.err)
		}
	}
	return nil
}
