//go:build linux

package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// A disk that is full has no room for the record of a fence, and may have no ledger at all. A rename still
// works there. So the directory gets a name in the base path that says what the record would have said.
var unwrittenName = regexp.MustCompile(`^` + regexp.QuoteMeta(task.LedgerDir) + `-(?:fenced|trash)\.([a-z0-9-]+)\.([0-9]+)\.(.+)$`)

func unwrittenPath(stage Stage, record Record) string {
	word := "fenced"
	if stage == Trashed {
		word = "trash"
	}
	return fmt.Sprintf("%s-%s.%s.%d.%s", task.LedgerDir, word, record.Attempt.Job, record.Attempt.Number, record.Volume)
}

// FenceUnwritten fences a volume without taking a block or an inode, and returns its record.
func (l *Ledger) FenceUnwritten(record Record, from Stage, attempt task.Attempt) (Record, error) {
	fenced := record
	fenced.Kind, fenced.Attempt, fenced.Unwritten = task.Fenced, attempt, true
	if from.Path(record) == Held.Path(fenced) {
		// The helper that moved it may have died before it synced.
		return fenced, l.base.Sync(".")
	}
	if err := l.base.Move(from.Path(record), Held.Path(fenced)); err != nil {
		return record, err
	}
	return fenced, l.readAgain()
}

// unwrittenFences returns the attempts of these fences, by volume.
func (l *Ledger) unwrittenFences() (map[string]task.Attempt, error) {
	if l.unwritten != nil {
		return l.unwritten, nil
	}
	names, err := l.list(".")
	if err != nil {
		return nil, err
	}
	l.unwritten = map[string]task.Attempt{}
	for _, name := range names {
		if parts := unwrittenName.FindStringSubmatch(name); parts != nil && volumeName.MatchString(parts[3]) {
			number, _ := strconv.Atoi(parts[2])
			l.unwritten[parts[3]] = task.Attempt{Job: parts[1], Number: number}
		}
	}
	return l.unwritten, nil
}

// readFenced returns the record of a volume that has an unwritten fence.
func (l *Ledger) readFenced(volume string, attempt task.Attempt) (Record, error) {
	record, err := l.readWritten(volume)
	if errors.Is(err, fs.ErrNotExist) {
		// Only its job knows where a replaced provisioner's volume came from.
		record = Record{Volume: volume, Dir: volume, Foreign: true}
	} else if err != nil {
		return Record{}, err
	}
	record.Kind, record.Attempt, record.Unwritten = task.Fenced, attempt, true
	return record, nil
}

// readAgain follows a change to an unwritten fence.
func (l *Ledger) readAgain() error {
	l.unwritten = nil
	if l.records == nil {
		return nil
	}
	l.records = nil
	return l.Load()
}
