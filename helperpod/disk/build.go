//go:build linux

package disk

import (
	"errors"
	"io/fs"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/btrfs"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/quota"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// buildOnFirst makes the volume on the first base path that can take it, and returns that, or nil.
func (c *creation) buildOnFirst(order []*base) *base {
	for i, b := range order {
		if b.missing {
			// The others that could take the volume are made too, or a burst of claims would need a helper for each.
			c.faults = wantPaths(order[i:], func(b *base) bool { return b.missing })
			return nil
		}
		if err := c.node.checkSeesEnough(b); err != nil {
			return c.failOn(b, err)
		}
		err := c.build(b)
		if err == nil {
			return b
		}
		if causeOf(err) == task.Occupied {
			return c.failOn(b, err)
		}
		c.passOver(b, err)
	}
	return nil
}

func (c *creation) build(b *base) error {
	v, err := c.stage(b)
	if err != nil {
		return err
	}
	defer v.close()
	if c.Reserve != nil {
		// The copy brings the owner and the mode.
		err = v.limit()
	} else if err = c.setAttributes(v); err == nil {
		err = v.moveTo(ledger.Placed)
	}
	if err != nil {
		c.node.abandon(v)
	}
	return err
}

func (c *creation) setAttributes(v *volume) error {
	if err := v.limit(); err != nil {
		return err
	}
	if err := v.dir.Chown(c.Owner, c.Group); err != nil {
		return err
	}
	if err := v.dir.Chmod(c.Mode); err != nil {
		return err
	}
	return v.dir.Sync(".")
}

// stage gives the volume a directory in tmp, and then its record. The caller closes it.
func (c *creation) stage(b *base) (*volume, error) {
	record, err := b.ledger.Read(c.Volume)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		record = c.record()
	} else if err != nil {
		return nil, err
	}
	record.Needs = c.needs()
	if err = b.ensureStagedDir(&record, c.Subvolume); err == nil {
		if isNew && c.needsPrivateDir(b) {
			record.Dir = c.privateDir()
		}
		c.dir = record.Dir
		err = b.ledger.Write(record)
	}
	if err != nil {
		b.ledger.Sweep()
		return nil, err
	}
	dir, err := b.dir.Sub(ledger.Staged.Path(record))
	return &volume{Record: record, base: b, stage: ledger.Staged, dir: dir}, err
}

func (b *base) ensureStagedDir(record *ledger.Record, subvolume bool) error {
	rel := ledger.Staged.Path(*record)
	if !record.Quota {
		if err := b.ledger.Ensure(); err != nil {
			return err
		}
		if subvolume && b.fs.Type == "btrfs" {
			return btrfs.EnsureSubvolume(b.dir, rel)
		}
		return b.dir.EnsureDir(rel, 0o700)
	}
	limiter, err := quota.For(b.dir)
	if err == nil && record.Project == 0 {
		record.Project, err = limiter.NewProject()
	}
	if err == nil {
		err = b.ledger.Ensure()
	}
	if err != nil {
		return err
	}
	return limiter.EnsureDir(rel, record.Project)
}

// abandon takes back a volume that has not left tmp, unless another helper is copying to it.
// If that fails too, the record stays, for the next Create or a Prune.
func (n *node) abandon(v *volume) {
	if stayed, _ := n.relock(v); stayed && v.lockForCopy(0) == nil {
		_ = n.discard(v)
	}
	n.load()
}
