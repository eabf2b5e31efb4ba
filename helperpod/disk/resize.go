//go:build linux

package disk

import (
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

func (n *node) resize(resize *task.Resize) error {
	if resize.Bytes < 0 || resize.Overcommit < 0 {
		return refuse(task.Invalid, "the size or the overcommit ratio is negative")
	}
	n.load()
	v, err := n.openPlaced(&resize.Location)
	if err != nil {
		return err
	}
	defer v.close()
	if resize.Bytes > v.Bytes {
		if err := n.checkGrowth(v, resize); err != nil {
			return err
		}
		// The record comes first, so that a limit never exceeds its reservation.
		v.Bytes = resize.Bytes
		if err := v.base.ledger.Write(v.Record); err != nil {
			return err
		}
	}
	if !v.Quota {
		return v.base.ledger.Sync()
	}
	if err := v.limit(); err != nil {
		return err
	}
	// No file has the limit, so no narrower sync covers it, and this one may take long.
	n.unlock()
	return v.dir.SyncFilesystem()
}

func (n *node) checkGrowth(v *volume, resize *task.Resize) error {
	if err := v.checkLimitable(); err != nil {
		return err
	}
	if resize.WithinFilesystem && v.wouldOutgrowFilesystem(resize.Bytes) {
		return refuse(task.NoRoom, "the whole filesystem of %s has only %s, which is %s too little",
			v.base.path, placement.Human(v.base.fs.Size), placement.Human(resize.Bytes-v.base.fs.Size)).
			advise("ask for less, enlarge the filesystem, or allow any size with the class's annotation parameters.anynode.io/overcommit=unlimited")
	}
	if resize.Overcommit == 0 {
		return nil
	}
	if err := n.checkCountable(v.base); err != nil {
		return err
	}
	fault := n.reservations(v.base, v.Volume).CheckReservation(resize.Bytes, resize.Overcommit)
	if fault != nil {
		fault.Remedy = "delete other volumes on that disk, enlarge it, or move the volume with kubectl anynode move"
	}
	return asError(fault)
}

// wouldOutgrowFilesystem is false for a volume that is as large as its filesystem already, as any is where that reports no size.
// A claim must ask for more than it has, so no lower request would end its refusal.
func (v *volume) wouldOutgrowFilesystem(bytes int64) bool {
	return v.Bytes < v.base.fs.Size && bytes > v.base.fs.Size
}
