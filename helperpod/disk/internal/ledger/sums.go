//go:build linux

package ledger

import (
	"errors"
	"io/fs"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// The sums of a copy's large files are a directory, which a pass changes in place. It has another name
// meanwhile, since a power cut could leave it out of step with the copy. No volume can have either name.
func keptSumsPath(record Record) string  { return proofsDir + "/+" + record.Volume }
func takenSumsPath(record Record) string { return proofsDir + "/~" + record.Volume }

// HasSums says whether the last pass has left any.
func (l *Ledger) HasSums(record Record) (bool, error) { return l.base.Has(keptSumsPath(record)) }

// TakeSums returns the directory for a pass to use, which is empty unless the last pass was finished. The caller closes it.
func (l *Ledger) TakeSums(record Record) (*tree.Dir, error) {
	if err := errors.Join(l.ensureDir(proofsDir), l.removeDir(takenSumsPath(record))); err != nil {
		return nil, err
	}
	err := l.base.Move(keptSumsPath(record), takenSumsPath(record))
	if errors.Is(err, fs.ErrNotExist) {
		err = l.base.EnsureDir(takenSumsPath(record), 0o700)
	}
	if err != nil {
		return nil, err
	}
	return l.base.Sub(takenSumsPath(record))
}

// KeepSums leaves them to the next pass. The filesystem must have been synced since the pass has ended.
func (l *Ledger) KeepSums(record Record) error {
	return l.base.Move(takenSumsPath(record), keptSumsPath(record))
}

// forgetSums renames them first, so that a crash leaves no sums without their key.
func (l *Ledger) forgetSums(record Record) error {
	if err := l.removeDir(takenSumsPath(record)); err != nil {
		return err
	}
	if has, err := l.HasSums(record); !has {
		return err
	}
	if err := l.base.Move(keptSumsPath(record), takenSumsPath(record)); err != nil {
		return err
	}
	return l.removeDir(takenSumsPath(record))
}

func (l *Ledger) removeDir(rel string) error {
	dir, err := l.base.Sub(rel)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Clear(); err != nil {
		return err
	}
	return l.base.Rmdir(rel)
}
