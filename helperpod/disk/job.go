//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// locateHeld is locate for a job's task, which may come without a disk id.
func (n *node) locateHeld(h *task.Held) (*base, error) {
	if err := h.Attempt.Check(); err != nil {
		return nil, refuse(task.Invalid, "%v", err)
	}
	if h.Disk.ID != "" {
		return n.locate(&h.Location)
	}
	if err := (ledger.Record{Volume: h.Volume, Dir: cmp.Or(h.Dir, "any")}).Check(); err != nil {
		return nil, refuse(task.Invalid, "%v", err)
	}
	b := n.base(h.Base)
	if b == nil {
		return nil, notMounted(h.Base)
	}
	n.lock()
	return b, b.checkPresent()
}

// checkNotEnded is for a task that would begin something. A task of no job passes.
func (b *base) checkNotEnded(attempt task.Attempt) error {
	if attempt.Job == "" {
		return nil
	}
	if ended, err := b.ledger.HasEnded(attempt); !ended {
		return err
	}
	return refuse(task.Superseded, "attempt %d of the job %s has ended on %s", attempt.Number, attempt.Job, b.path)
}

// checkPlain keeps other tasks off a job's record.
func (v *volume) checkPlain() error {
	if v.Kind == "" {
		return nil
	}
	return refuse(task.Busy, "%s is held by the job %s", v.base.dir.Path(v.Dir), v.Attempt.Job).advise("wait until that job has ended")
}

// checkOwner fails unless the record is of this attempt or an earlier one.
func (v *volume) checkOwner(attempt task.Attempt) error {
	if v.Attempt.Job == attempt.Job && v.Attempt.Number <= attempt.Number {
		return nil
	}
	return refuse(task.Superseded, "%s belongs to attempt %d of the job %s", v.base.dir.Path(v.Dir), v.Attempt.Number, v.Attempt.Job)
}

// takeOver fails unless the attempt may fill the volume. Without an attempt, that must be a plain one.
func (v *volume) takeOver(attempt task.Attempt) error {
	if attempt.Job == "" {
		return v.checkPlain()
	}
	if v.Kind != task.Incoming || v.Attempt.Job != attempt.Job {
		return nameTaken(v.base, v.Record)
	}
	if err := v.checkOwner(attempt); err != nil || v.Attempt == attempt {
		return err
	}
	// Being in place means "complete", and for the new attempt it is not.
	if v.isPlaced() {
		if err := v.moveTo(ledger.Staged); err != nil {
			return err
		}
	}
	v.Attempt = attempt
	return v.base.ledger.Write(v.Record)
}

// makePlain gives a volume that is in its place the record that every release reads.
func (v *volume) makePlain() error {
	v.Kind, v.Attempt, v.Privileges, v.Unwritten = "", task.Attempt{}, 0, false
	return v.base.ledger.Write(v.Record)
}

// ending ends the attempt around a step. That comes first, to shut late helpers out, unless only the step can make room for it.
func (n *node) ending(b *base, attempt task.Attempt, step func() error) error {
	err := b.ledger.End(attempt)
	if err == nil {
		return step()
	} else if causeOf(err) != task.NoRoom {
		return err
	}
	if err := step(); err != nil {
		return err
	}
	if n.lock(); b.err != nil {
		return b.err
	}
	if err := b.ledger.End(attempt); causeOf(err) != task.NoRoom {
		return err
	}
	// The disk may stay full for good, and the pods must not wait for that.
	return nil
}

func (n *node) commit(h *task.Held) error {
	b, err := n.locateHeld(h)
	if err != nil {
		return err
	}
	v, err := b.openVolume(h.Volume, h.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return unrecorded(b, h.Volume)
	} else if err != nil {
		return err
	}
	defer v.close()
	if v.Kind == "" {
		// A move asks again before it removes the old copy. The helper that committed it may have died before it synced.
		return cmp.Or(v.checkPlaced(), b.ledger.Sync())
	}
	if v.Kind != task.Incoming || v.Attempt != h.Attempt {
		return refuse(task.Superseded, "%s is not the copy of attempt %d of the job %s", v.path(), h.Attempt.Number, h.Attempt.Job)
	}
	if err := v.checkPlaced(); err != nil {
		return err
	}
	if err := cmp.Or(b.ledger.End(h.Attempt), b.ledger.ForgetProofs(v.Record)); err != nil {
		return err
	}
	return v.makePlain()
}

func (n *node) discardHeld(h *task.Held) error {
	if b := n.base(h.Base); b != nil && b.missing && h.Disk.ID == "" {
		// Nothing is reserved there. A reservation that is still on its way stays unused, and a scan frees it.
		return nil
	}
	b, err := n.locateHeld(h)
	if err != nil {
		return err
	}
	n.load()
	if err := n.checkAvailable(b); err != nil {
		return err
	}
	return n.ending(b, h.Attempt, func() error {
		v, err := b.openToDiscard(h)
		if v == nil {
			return err
		}
		defer v.close()
		return n.discardVolume(v)
	})
}

// openToDiscard returns nil if the base path has nothing that the Discard may remove.
func (b *base) openToDiscard(h *task.Held) (*volume, error) {
	record, err := b.ledger.Read(h.Volume)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && (record.Attempt.Job != h.Attempt.Job || record.Attempt.Number > h.Attempt.Number):
		return nil, nil
	case err == nil && record.Kind != task.Incoming && h.Dir == "":
		// It is meant for a copy, and a move between two disks of one node has its source among the base paths.
		return nil, nil
	}
	return b.openVolume(h.Volume, cmp.Or(h.Dir, record.Dir))
}

func (n *node) discardVolume(v *volume) error {
	if v.dir == nil {
		return v.forget()
	}
	if v.Kind == task.Fenced && v.stage == ledger.Placed {
		return refuse(task.Superseded, "%s is not fenced", v.path())
	}
	if err := cmp.Or(v.dir.CheckNoMounts(), v.lockForCopy(0)); err != nil {
		return err
	}
	if v.stage != ledger.Trashed {
		if err := v.trash(); err != nil {
			return err
		}
	}
	return n.discard(v)
}
