//go:build linux

package ledger

import "github.com/anynode-storage/anynode/helperpod/task"

// IsBeingFilled says whether the record is that of a copy which is not yet complete. In doubt it says yes.
func (l *Ledger) IsBeingFilled(record Record) bool {
	if record.Needs == (task.Size{}) {
		return false
	}
	isStaged, err := l.base.Has(Staged.Path(record))
	return isStaged || err != nil
}

// Unwritten returns what a copy that is being filled still needs. What cannot be read, as the copy goes on, counts as unwritten.
func (l *Ledger) Unwritten(record Record) task.Size {
	dir, err := l.base.Sub(Staged.Path(record))
	if err != nil {
		return record.Needs
	}
	defer dir.Close()
	bytes, files, _ := dir.Count(func() error { return nil })
	return task.Size{Bytes: max(record.Needs.Bytes-bytes, 0), Files: max(record.Needs.Files-files, 0)}
}
