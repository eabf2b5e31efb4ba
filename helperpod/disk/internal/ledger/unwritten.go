//go:build linux

package ledger

import (
	"fmt"
	"path"
	"regexp"
	"strconv"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// A disk that is full has no room for the record of a fence, and may have no ledger at all. A rename still
// works there. So the directory gets a name that says what the record would have said.
var unwrittenName = regexp.MustCompile(`^` + regexp.QuoteMeta(task.LedgerDir) + `-(?:fenced|trash)\.([a-z0-9-]+)\.([0-9]+)\.(.+)$`)

// unwrittenDir is tmp, which is closed to the node's users and nearly empty. A replaced provisioner's volume cannot count on a ledger.
func unwrittenDir(record Record) string {
	if record.Foreign {
		return "."
	}
	return stagingDir
}

func unwrittenPath(stage Stage, record Record) string {
	word := "fenced"
	if stage == Trashed {
		word = "trash"
	}
	name := fmt.Sprintf("%s-%s.%s.%d.%s", task.LedgerDir, word, record.Attempt.Job, record.Attempt.Number, record.Volume)
	return path.Join(unwrittenDir(record), name)
}

// FenceUnwritten fences a volume without taking a block or an inode, and returns its record.
func (l *Ledger) FenceUnwritten(record Record, from Stage, attempt task.Attempt) (Record, error) {
	fenced := record
	fenced.Kind, fenced.Attempt, fenced.Unwritten = task.Fenced, attempt, true
	if from.Path(record) == Held.Path(fenced) {
		// The helper that moved it may have died before it synced.
		return fenced, l.base.Sync(unwrittenDir(fenced))
	}
	if err := l.base.Move(from.Path(record), Held.Path(fenced)); err != nil {
		return record, err
	}
	return fenced, l.readAgain()
}

// parseUnwritten returns any other name as it is, without an attempt.
func parseUnwritten(name string) (volume string, attempt task.Attempt) {
	parts := unwrittenName.FindStringSubmatch(name)
	if parts == nil || !volumeName.MatchString(parts[3]) {
		return name, task.Attempt{}
	}
	number, _ := strconv.Atoi(parts[2])
	return parts[3], task.Attempt{Job: parts[1], Number: number}
}

// unwrittenFences returns the attempts of these fences in a directory, by volume.
func (l *Ledger) unwrittenFences(dir string) (map[string]task.Attempt, error) {
	if fences, isListed := l.unwritten[dir]; isListed {
		return fences, nil
	}
	names, err := l.list(dir)
	if err != nil {
		return nil, err
	}
	fences := map[string]task.Attempt{}
	for _, name := range names {
		if volume, attempt := parseUnwritten(name); attempt.Job != "" {
			fences[volume] = attempt
		}
	}
	l.unwritten[dir] = fences
	return fences, nil
}

// readAgain follows a change to an unwritten fence.
func (l *Ledger) readAgain() error {
	clear(l.unwritten)
	if l.records == nil {
		return nil
	}
	l.records = nil
	return l.Load()
}
