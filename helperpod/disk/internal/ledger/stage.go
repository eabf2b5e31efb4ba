package ledger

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
	Trashed
)

// Path returns where the volume's directory is at this stage, below the base path.
func (s Stage) Path(record Record) string {
	if s == Placed {
		return record.Dir
	}
	if s == Staged {
		return stagingDir + "/" + record.Volume
	}
	return trashDir + "/" + record.Volume
}

// Stage returns the stage of a volume. A Placed one may have been removed by hand.
func (l *Ledger) Stage(record Record) (Stage, error) {
	for _, stage := range []Stage{Staged, Trashed} {
		if has, err := l.base.Has(stage.Path(record)); has || err != nil {
			return stage, err
		}
	}
	return Placed, nil
}

// Place moves a Staged volume into its place, and fails with fs.ErrExist if that is taken.
func (l *Ledger) Place(record Record) error {
	if err := l.base.EnsureParents(record.Dir); err != nil {
		return err
	}
	return l.base.Move(Staged.Path(record), record.Dir)
}

// Trash moves a Placed volume to the trash.
func (l *Ledger) Trash(record Record) error {
	if err := l.base.EnsureDir(trashDir, 0o700); err != nil {
		return err
	}
	if err := l.base.Move(record.Dir, Trashed.Path(record)); err != nil {
		return err
	}
	l.trashed[record.Volume] = true
	return nil
}

// Restore moves a Trashed volume back into its place.
func (l *Ledger) Restore(record Record) error {
	delete(l.trashed, record.Volume)
	return l.base.Move(Trashed.Path(record), record.Dir)
}

// Sweep removes the empty directories that a crash has left in tmp and the
// trash without a record. What it cannot remove does no harm.
func (l *Ledger) Sweep() {
	for _, dir := range []string{stagingDir, trashDir} {
		volumes, _ := l.list(dir)
		for _, volume := range volumes {
			if recorded, err := l.base.Has(recordsDir + "/" + volume); !recorded && err == nil && l.Sync() == nil {
				_ = l.base.Rmdir(dir + "/" + volume)
			}
		}
	}
}
