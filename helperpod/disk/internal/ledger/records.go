//go:build linux

package ledger

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Read returns a volume's record. Its errors include fs.ErrNotExist and ErrDamaged.
func (l *Ledger) Read(volume string) (Record, error) {
	record, missing := l.readWritten(volume)
	if errors.Is(missing, fs.ErrNotExist) {
		// It may be a replaced provisioner's volume that is fenced. Only its job knows which directory that had.
		record = Record{Volume: volume, Dir: volume, Foreign: true}
	} else if missing != nil {
		return Record{}, missing
	}
	fences, err := l.unwrittenFences(unwrittenDir(record))
	if err != nil {
		return Record{}, err
	}
	if attempt, isFenced := fences[volume]; isFenced {
		record.Kind, record.Attempt, record.Unwritten = task.Fenced, attempt, true
	} else if missing != nil {
		return Record{}, missing
	}
	return record, nil
}

func (l *Ledger) readWritten(volume string) (Record, error) {
	rel := recordsDir + "/" + volume
	data, err := l.readFile(rel)
	if err != nil {
		return Record{}, err
	}
	record, err := decodeRecord(volume, data)
	return record, l.base.Wrap("read", rel, err)
}

// Write stores a record. The volume's directory must exist by then: see Stage.
func (l *Ledger) Write(record Record) error {
	if err := l.base.Sync(stagingDir); err != nil {
		return err
	}
	rel, data := recordsDir+"/"+record.Volume, encode(recordFile{Version: record.version(), Record: record})
	err := l.base.ReplaceFile(rel, scratchPath, data)
	if errors.Is(err, unix.ENOSPC) && l.overwrite(rel, data) {
		err = nil
	}
	if err != nil {
		return err
	}
	if l.records != nil {
		l.records[record.Volume] = record
	}
	return nil
}

// overwrite lets a fence be lifted on a disk that has filled up since. It succeeds only where a
// power cut cannot tear the file: that keeps its length, and lies within one sector.
func (l *Ledger) overwrite(rel string, data []byte) (done bool) {
	const sector = 512
	stored, err := l.readFile(rel)
	if err != nil || len(data) > len(stored) {
		return false
	}
	padded := slices.Concat(data, bytes.Repeat([]byte{' '}, len(stored)-len(data)))
	if bytes.Equal(padded, stored) {
		return l.Sync() == nil
	}
	return len(stored) <= sector && l.base.OverwriteFile(rel, padded) == nil
}

// Forget removes a volume's record, and then its emptied directory from tmp or
// the trash. In the other order, a crash would leave a record that lays claim
// to whatever appears in the volume's place.
func (l *Ledger) Forget(record Record) error {
	l.base.RemoveEmptyParents(record.Dir)
	if record.Kind != "" {
		if err := l.ForgetProofs(record); err != nil {
			return err
		}
	}
	if err := l.base.Unlink(recordsDir + "/" + record.Volume); err != nil {
		return err
	}
	delete(l.records, record.Volume)
	delete(l.trashed, record.Volume)
	if err := l.Sync(); err != nil {
		return err
	}
	if err := errors.Join(l.base.Rmdir(Staged.Path(record)), l.base.Rmdir(Trashed.Path(record))); err != nil || !record.Unwritten {
		return err
	}
	return l.readAgain()
}

// Sync makes the records durable as they stand: the helper that changed one may have died before it synced.
func (l *Ledger) Sync() error {
	if err := l.base.Sync(recordsDir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The base path of an unwritten fence may have no ledger.
	return nil
}

// Load reads all records, once. Records, IsTrashed and Damaged answer from what it read.
func (l *Ledger) Load() error {
	if l.records != nil {
		return nil
	}
	volumes, err := l.list(recordsDir)
	if err != nil {
		return err
	}
	fences, err := l.unwrittenFences(unwrittenDir(Record{Foreign: true}))
	if err != nil {
		return err
	}
	for volume := range fences {
		if !slices.Contains(volumes, volume) {
			volumes = append(volumes, volume)
		}
	}
	records := make(map[string]Record, len(volumes))
	var damaged []string
	for _, volume := range volumes {
		switch record, err := l.Read(volume); {
		case errors.Is(err, ErrDamaged):
			damaged = append(damaged, volume)
		case err != nil:
			return err
		default:
			records[volume] = record
		}
	}
	trashed, err := l.list(trashDir)
	if err != nil {
		return err
	}
	for _, volume := range trashed {
		l.trashed[volume] = true
	}
	slices.Sort(damaged)
	l.records, l.damaged = records, damaged
	return nil
}

// Records returns the readable records, in no order.
func (l *Ledger) Records() iter.Seq[Record] {
	return maps.Values(l.records)
}

// IsTrashed says whether the volume is being deleted.
func (l *Ledger) IsTrashed(volume string) bool {
	return l.trashed[volume]
}

// Damaged names the records that could not be read.
func (l *Ledger) Damaged() []string {
	return l.damaged
}

func (l *Ledger) list(dir string) ([]string, error) {
	names, err := l.base.Names(dir, math.MaxInt)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}
