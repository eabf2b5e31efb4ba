//go:build linux

package disk

import (
	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// needs is what the copy takes. It is zero for a volume that starts empty.
func (c *creation) needs() task.Size {
	if c.Reserve == nil {
		return task.Size{}
	}
	return c.Reserve.Needs
}

// promised returns what the other copies on b's filesystem have yet to write. That room is free, and is not to be had.
// It reads their trees only if the new copy would not fit beside all that they need, since the node is locked meanwhile.
func (c *creation) promised(b *base) task.Size {
	if size, known := c.promises[b.fs.Device]; known {
		return size
	}
	size := c.sumOfNeeds(b, func(_ *ledger.Ledger, record ledger.Record) task.Size { return record.Needs })
	if !c.hasBytesBeside(b, size) || !c.hasInodesBeside(b, size) {
		size = c.sumOfNeeds(b, (*ledger.Ledger).Unwritten)
	}
	if c.promises == nil {
		c.promises = map[string]task.Size{}
	}
	c.promises[b.fs.Device] = size
	return size
}

func (c *creation) sumOfNeeds(b *base, needsOf func(*ledger.Ledger, ledger.Record) task.Size) (sum task.Size) {
	for in, record := range c.node.neighbours(b) {
		isOwn := in == b.ledger && record.Volume == c.Volume
		if !isOwn && in.IsBeingFilled(record) {
			needs := needsOf(in, record)
			sum = task.Size{Bytes: placement.Add(sum.Bytes, needs.Bytes), Files: placement.Add(sum.Files, needs.Files)}
		}
	}
	return sum
}

func (c *creation) hasBytesBeside(b *base, promised task.Size) bool {
	return c.needs().Bytes <= max(b.fs.Free-promised.Bytes-headroom(b.fs), 0)
}

// hasInodesBeside holds also where the number of inodes is not fixed.
func (c *creation) hasInodesBeside(b *base, promised task.Size) bool {
	return b.fs.FreeInodes == 0 || c.needs().Files < b.fs.FreeInodes-promised.Files
}
