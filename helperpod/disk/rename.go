//go:build linux

package disk

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// rename finds the volume by its directory, since a helper that was cut short may have left it with any name, or with two.
func (n *node) rename(r *task.Rename) error {
	if err := (ledger.Record{Volume: r.To, Claim: r.Claim, Dir: r.Dir, Bytes: r.Bytes}).Check(); err != nil {
		return refuse(task.Invalid, "%v", err)
	}
	b, err := n.locateHeld(&r.Held)
	if err != nil {
		return err
	}
	if n.load(); b.err != nil {
		return b.err
	}
	if r.Trial {
		return n.tryRename(b, r)
	}
	records := b.recordsOf(r.Dir)
	switch {
	case len(records) == 0:
		return unrecorded(b, r.Volume)
	case len(records) == 1 && records[0].Volume == r.To && !records[0].Foreign:
		// The helper that renamed it may have died before it synced.
		return b.ledger.Sync()
	}
	for _, record := range records {
		if record.Attempt != r.Attempt {
			return refuse(task.Superseded, "%s is not held by attempt %d of the job %s", b.dir.Path(r.Dir), r.Attempt.Number, r.Attempt.Job)
		}
	}
	// From here on no late helper fences or fills a directory under its former name.
	if err := b.ledger.End(r.Attempt); err != nil {
		return err
	}
	if err := b.freeName(r); err != nil {
		return err
	}
	return b.renameAll(records, r.To, func(record *ledger.Record) {
		record.Claim = r.Claim
		if record.Foreign {
			record.Foreign, record.Bytes = false, r.Bytes
		}
	})
}

func (n *node) tryRename(b *base, r *task.Rename) error {
	if other, isTaken, err := b.otherNamed(r.To, r.Dir); err != nil {
		return err
	} else if isTaken {
		return nameTaken(b, other)
	}
	if record, err := b.ledger.Read(r.Volume); err == nil && record.Kind == task.Incoming && record.Attempt == r.Attempt {
		return nil
	}
	v, err := n.openForJob(&r.Held)
	if err == nil {
		v.close()
	}
	return err
}

func (b *base) recordsOf(dir string) (found []ledger.Record) {
	for record := range b.ledger.Records() {
		if record.Dir == dir {
			found = append(found, record)
		}
	}
	return found
}

// otherNamed returns the record of this name, unless that is of this directory.
func (b *base) otherNamed(name, dir string) (other ledger.Record, found bool, err error) {
	other, err = b.ledger.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return other, false, nil
	}
	return other, err == nil && other.Dir != dir, err
}

func nameTaken(b *base, other ledger.Record) error {
	if other.Kind == "" {
		return refuse(task.Occupied, "%s has the volume %s already, and that is its live data if the nodes share this filesystem", b.path, other.Volume).
			advise(`kubectl anynode orphans lists it only if it is not; for volumes that any node can use, give a class shared: "true"`)
	}
	return refuse(task.Occupied, "%s has another copy of the volume %s", b.path, other.Volume).
		advise("wait until the move that left it has ended, or purge it if it is an orphan")
}

// freeName takes the wanted name from the attempt's other directory, if that has it.
func (b *base) freeName(r *task.Rename) error {
	other, found, err := b.otherNamed(r.To, r.Dir)
	if !found {
		return err
	}
	if other.Attempt != r.Attempt {
		return nameTaken(b, other)
	}
	if b.heldRecord(other).Unused {
		// A helper reserved it without being heard, and the copy went to another disk.
		return (&volume{Record: other, base: b}).forget()
	}
	sum := sha256.Sum256([]byte(other.Dir))
	return b.renameAll([]ledger.Record{other}, fmt.Sprintf("aside-%s-%x", r.Attempt.Job, sum[:8]), func(*ledger.Record) {})
}

// renameAll leaves one record, of this name, in place of those that one directory has. The directory goes to its place first, where its path does not
// depend on its name. The new record comes before the old one goes, so the directory is never without one, and no task removes it under either.
func (b *base) renameAll(records []ledger.Record, name string, edit func(*ledger.Record)) error {
	for _, old := range records {
		if err := b.place(old); err != nil {
			return err
		}
		renamed := old
		renamed.Volume, renamed.Kind = name, task.Fenced
		edit(&renamed)
		if err := b.ledger.Write(renamed); err != nil {
			return err
		}
		if old.Volume == name {
			continue
		}
		if err := b.ledger.Forget(old); err != nil {
			return err
		}
	}
	return nil
}

func (b *base) place(record ledger.Record) error {
	v, err := b.openVolume(record.Volume, record.Dir)
	if err != nil {
		return err
	}
	defer v.close()
	return v.leaveHeld()
}
