//go:build linux

package ledger

import (
	"path"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Stage says which directory is a recorded volume's own.
//
// A volume's directory is made in tmp before its record is written, and stays
// in the trash until its record is gone. So a single rename both moves it and
// changes its stage, and at no moment does a record lay claim to a directory
// that somebody else put in its place.
type Stage int

// The stages, in the order that a volume passes through them.
const (
	Staged Stage = iota
	Placed
	// Held is only for records that have a Kind. No pod can mount the directory there.
	Held
	Trashed
)

// Path returns where the volume's directory is at this stage, below the base path.
func (s Stage) Path(record Record) string {
	if record.Unwritten && s >= Held {
		return unwrittenPath(s, record)
	}
	switch s {
	case Placed:
		return record.Dir
	case Staged:
		return stagingDir + "/" + record.Volume
	case Held:
		return heldDir + "/" + record.Volume
	}
	return trashDir + "/" + record.Volume
}

// Stage returns the stage of a volume. A Placed one may have been removed by hand.
func (l *Ledger) Stage(record Record) (Stage, error) {
	elsewhere := []Stage{Staged, Trashed}
	if record.Kind != "" {
		elsewhere = append(elsewhere, Held)
	}
	for _, stage := range elsewhere {
		if has, err := l.base.Has(stage.Path(record)); has || err != nil {
			return stage, err
		}
	}
	if record.Kind == task.SnapshotRecord {
		// A snapshot has no place outside the ledger, so a directory of its name there is somebody else's.
		return Held, nil
	}
	return Placed, nil
}

// Move takes a volume from one stage to another. It fails with fs.ErrExist if the way is taken.
func (l *Ledger) Move(record Record, from, to Stage) error {
	var err error
	if to == Placed {
		err = l.base.EnsureParents(record.Dir)
	} else {
		err = l.ensureDir(path.Dir(to.Path(record)))
	}
	if err == nil {
		err = l.base.Move(from.Path(record), to.Path(record))
	}
	if err == nil && to == Trashed {
		l.trashed[record.Volume] = true
	}
	if err == nil && record.Unwritten {
		return l.readAgain()
	}
	return err
}

// Restore moves a Trashed volume back into its place.
func (l *Ledger) Restore(record Record) error {
	delete(l.trashed, record.Volume)
	return l.base.Move(Trashed.Path(record), record.Dir)
}

// Sweep removes the empty directories that a crash has left in tmp and the
// trash without a record, and its scratch files on a share. What it cannot remove does no harm.
func (l *Ledger) Sweep() {
	l.base.SweepScratch(scratchPath)
	for _, dir := range []string{stagingDir, trashDir} {
		names, _ := l.list(dir)
		for _, name := range names {
			volume, _ := parseUnwritten(name)
			if recorded, err := l.base.Has(recordsDir + "/" + volume); !recorded && err == nil && l.Sync() == nil {
				_ = l.base.Rmdir(dir + "/" + name)
			}
		}
	}
}
