//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// remove does what Delete and Prune share, and leaves the volume's directory to how.
func (n *node) remove(l *task.Location, how func(*volume) error) error {
	b, err := n.locate(l)
	if err != nil {
		return err
	}
	v, err := b.openVolume(l.Volume, l.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return n.checkNothingLeft(b, l)
	} else if err != nil {
		return err
	}
	defer v.close()
	if err := v.checkPlain(); err != nil {
		return err
	}
	if v.dir == nil {
		return v.forget()
	}
	if err := v.dir.CheckNoMounts(); err != nil {
		return err
	}
	if v.stage != ledger.Staged {
		return how(v)
	}
	// The volume was never finished, so nobody has used it, and whatever is in its place is not ours.
	if err := v.dir.Lock(0); errors.Is(err, tree.ErrLocked) {
		return refuse(task.NotEmpty, "another helper is still copying to %s", v.path()).
			advise("wait until it has finished")
	} else if err != nil {
		return err
	}
	return n.discard(v)
}

// checkNothingLeft decides on a volume that has no record, and removes no data.
func (n *node) checkNothingLeft(b *base, l *task.Location) error {
	if n.load(); b.err != nil {
		return b.err
	}
	b.ledger.Sweep()
	for _, stage := range []ledger.Stage{ledger.Trashed, ledger.Placed} {
		rel := stage.Path(ledger.Record{Volume: l.Volume, Dir: l.Dir})
		there, err := b.dir.Has(rel)
		if err != nil && !isBlocked(err) {
			return err
		}
		if (there || isBlocked(err)) && (stage == ledger.Trashed || !n.isReused(b, l.Dir)) {
			return refuse(task.NoRecord, "%s exists, and no record says that it is the volume %s", b.dir.Path(rel), l.Volume)
		}
	}
	return nil
}

// isReused says whether the directory has gone to a later volume.
func (n *node) isReused(b *base, dir string) bool {
	return causeOf(n.checkUnclaimed(b, dir, "")) == task.Occupied
}

func (n *node) delete(v *volume) error {
	if v.stage == ledger.Placed {
		if err := n.trashIfAllowed(v); err != nil {
			return err
		}
	}
	return n.discard(v)
}

// trashAhead moves every volume that is to be deleted out of its place, before the first is emptied. That may
// take minutes, in which a person would still see the others in place, and take them for safe.
// A volume that it cannot move is left to its own task, which says why.
func (n *node) trashAhead(tasks []task.Task) {
	for _, t := range tasks {
		if t.Delete == nil || len(tasks) == 1 {
			continue
		}
		if v, err := n.openPlaced(t.Delete); err == nil {
			if v.dir.CheckNoMounts() == nil {
				_ = n.trashIfAllowed(v)
			}
			v.close()
		}
	}
}

func (n *node) trashIfAllowed(v *volume) error {
	if err := cmp.Or(n.checkHoldsNoLedger(v), n.checkInTime(v)); err != nil {
		return err
	}
	return v.trash()
}

// checkInTime keeps a helper that is late from acting on a decision that may no longer hold.
func (n *node) checkInTime(v *volume) error {
	if n.notAfter.IsZero() || !time.Now().After(n.notAfter) {
		return nil
	}
	return refuse(task.Postponed, "the helper reached %s too long after the PV was checked", v.path())
}

// checkHoldsNoLedger spares a base path in the volume that has been used all
// the same, by a helper that did not know of this one.
func (n *node) checkHoldsNoLedger(v *volume) error {
	for _, s := range n.sightings(v.base, v.Dir) {
		if s.dir == "" && !s.from.missing && (s.from.err != nil || s.from.ledger.ID() != "") {
			return refuse(task.Occupied, "%s holds the base path %s", v.path(), s.from.path).
				advise("delete the volumes there, and then remove that base path's .anynode")
		}
	}
	return nil
}

func (v *volume) trash() error {
	return v.moveTo(ledger.Trashed)
}

// discard removes a volume that is in tmp or the trash, and holds up no other helper meanwhile.
func (n *node) discard(v *volume) error {
	if empty, _ := v.dir.IsEmpty("."); empty {
		return v.forget()
	}
	n.unlock()
	if err := v.clear(); err != nil {
		return err
	}
	// If it has not stayed, another helper was faster, and a record would be that of a new volume.
	if stayed, err := n.relock(v); !stayed {
		return err
	}
	return v.forget()
}

func (v *volume) clear() error {
	// At its limit, a btrfs subvolume refuses even to have files removed.
	if err := v.liftLimit(); err != nil {
		return err
	}
	return v.dir.Clear()
}

// forget removes the last traces of an empty volume.
func (v *volume) forget() error {
	// A project's limit would outlive its directory.
	if err := v.liftLimit(); err != nil {
		return err
	}
	err := v.base.ledger.Forget(v.Record)
	if errors.Is(err, unix.ENOTEMPTY) {
		// A pod that was deleted by force has written once more. Without its record, no later delete would touch the directory.
		return errors.Join(v.dir.Wrap("remove", ".", tree.ErrStillWritten), v.base.ledger.Write(v.Record))
	}
	return err
}
