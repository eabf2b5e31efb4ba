//go:build linux

package disk

import (
	"cmp"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// describe returns the state of every base path.
func (n *node) describe() []task.Disk {
	n.load()
	for _, s := range n.stores {
		if s.err == nil {
			s.fs, s.err = s.measure()
		}
	}
	disks := make([]task.Disk, len(n.bases))
	for i, b := range n.bases {
		disks[i] = n.describeBase(b)
		err := cmp.Or(n.checkPlace(b), b.checkWritable(), asError(b.figures().CheckNotFull()), b.explainDenial(b.probeErr))
		if err != nil {
			disks[i].Fault = faultOf(b.path, err)
		}
	}
	return disks
}

// describeBase returns, for a missing base path, what that would be once it is made.
func (n *node) describeBase(b *base) task.Disk {
	if b.hidesRecords() {
		return task.Disk{Server: b.fs.Server}
	}
	disk := n.mountOf(b)
	disk.Size, disk.Free, disk.Server, disk.EnforcesQuota, disk.Missing = b.fs.Size, b.fs.Free, b.fs.Server, b.enforcesQuota, b.missing
	if b.missing {
		return disk
	}
	disk.Damaged = b.ledger.Damaged()
	for record := range b.ledger.Records() {
		disk.Reserved = placement.Add(disk.Reserved, record.Reserved())
	}
	return disk
}

// checkAvailable fails for a base path that nothing may be written to. The node must be loaded.
func (n *node) checkAvailable(b *base) error {
	if err := cmp.Or(n.checkNotTraded(b), b.checkPresent()); err != nil {
		return err
	}
	return n.checkOutsideVolumes(b)
}

// checkPlace is checkAvailable, but passes a missing base path that may be made.
func (n *node) checkPlace(b *base) error {
	if b.missing {
		return cmp.Or(n.checkNotOnAnothersDisk(b), n.checkOutsideVolumes(b))
	}
	return n.checkAvailable(b)
}

func (b *base) checkWritable() error {
	if b.fs.ReadOnly {
		return refuse(task.DiskError, "%s is read-only", b.path)
	}
	return nil
}
