//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const byHand = "set the PV's reclaim policy to Retain, delete it, and remove by hand only what is its own"

// deleteForeign empties the directory in its place, because the base path may have no trash.
func (n *node) deleteForeign(foreign *task.DeleteForeign) error {
	if err := task.CheckDir(foreign.Dir); err != nil {
		return refuse(task.Invalid, "%q cannot be a volume's directory: %v", foreign.Dir, err)
	}
	b := n.base(foreign.Base)
	if b == nil {
		return notMounted(foreign.Base)
	}
	n.load()
	if err := b.checkPresent(); err != nil {
		return err
	}
	dir, err := b.dir.Sub(foreign.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return cmp.Or(b.checkNoneHidden(foreign.Dir, n.whyExpected(b)), b.checkNotBare(foreign.Dir))
	case errors.Is(err, tree.ErrNotDir):
		return refuse(task.Occupied, "%s is, or lies behind, a symlink or a file", b.dir.Path(foreign.Dir)).advise(byHand)
	case err != nil:
		return err
	}
	// To the steps that follow, it is a volume that stays in its place.
	v := &volume{Record: ledger.Record{Dir: foreign.Dir}, base: b, stage: ledger.Placed, dir: dir}
	defer v.close()
	if err := cmp.Or(n.checkForeign(v), n.checkInTime(v)); err != nil {
		return err
	}

	n.unlock()
	if err := dir.Clear(); err != nil {
		return err
	}
	if stayed, err := n.relock(v); !stayed {
		return err
	}
	if err := b.dir.Rmdir(v.Dir); err != nil {
		return err
	}
	err = b.dir.Sync(path.Dir(v.Dir))
	b.dir.RemoveEmptyParents(v.Dir)
	return cmp.Or(err, b.checkNoneHidden(v.Dir, n.whyExpectedHere(b)))
}

// mayLackDisk says whether a sign that a disk belongs at the base path counts. None does against a ledger, which shows that the place was meant.
func (b *base) mayLackDisk(sign string) bool {
	return sign != "" && b.ledger.ID() == ""
}

// checkNoneHidden keeps a delete from counting as done while there is a sign that the volume's disk is not mounted.
// That the directory was there proves nothing: the kubelet makes it anew for a PV of the type DirectoryOrCreate.
func (b *base) checkNoneHidden(dir, sign string) error {
	if !b.mayLackDisk(sign) {
		return nil
	}
	return refuse(task.Unmounted, "nothing is left of %s on the system disk, but it may be on a disk that is not mounted, since %s", b.dir.Path(dir), sign)
}

// checkNoStandIn keeps a job from taking a directory that the kubelet has made under a mount point for the volume's data.
func (n *node) checkNoStandIn(b *base, dir string) error {
	sign := n.whyExpectedHere(b)
	if !b.mayLackDisk(sign) {
		return nil
	}
	return refuse(task.Unmounted, "%s is on the system disk, though %s", b.dir.Path(dir), sign).
		advise("mount the disk again, or, if the data is in this directory, copy it with: kubectl anynode import")
}

// checkNotBare judges a missing directory that has no disk id to go by. An empty base path
// is what the kubelet makes in place of an unmounted disk, unless it is the top of a filesystem.
func (b *base) checkNotBare(dir string) error {
	empty, err := b.dir.IsEmpty(".")
	if err != nil || !empty || b.fs.Root == "/" {
		return err
	}
	return refuse(task.Unmounted, "%s is missing and %s is empty, so its disk may not be mounted", b.dir.Path(dir), b.path)
}

// checkForeign fails if the directory may hold anything of ours.
func (n *node) checkForeign(v *volume) error {
	if err := n.checkUnclaimed(v.base, v.Dir, ""); causeOf(err) == task.Occupied {
		return refuse(task.Occupied, "%v", err).advise(byHand)
	} else if err != nil {
		return err
	}
	if damaged := v.base.ledger.Damaged(); len(damaged) > 0 {
		return refuse(task.NoRecord, "%s may overlap the volume %s, whose record is damaged", v.path(), damaged[0]).advise(mendRecord)
	}
	if isBase, err := v.dir.Has(task.LedgerDir); err != nil {
		return err
	} else if isBase {
		return refuse(task.Occupied, "%s holds a ledger", v.path()).advise(byHand)
	}
	return v.dir.CheckNoMounts()
}
