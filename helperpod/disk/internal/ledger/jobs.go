//go:build linux

package ledger

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// These are made when a job first needs them.
const (
	heldDir = task.LedgerDir + "/held"
	// endedDir has an empty file for each attempt that has ended. Being empty, it fits on a disk that is full.
	endedDir  = task.LedgerDir + "/ended"
	proofsDir = task.LedgerDir + "/verified"
)

// rememberEnded is far longer than a helper can be late.
const rememberEnded = 30 * 24 * time.Hour

func (l *Ledger) ensureDir(dir string) error {
	if has, err := l.base.Has(dir); has || err != nil {
		return err
	}
	if err := l.base.EnsureDir(dir, 0o700); err != nil {
		return err
	}
	return l.base.Sync(path.Dir(dir))
}

// End records that an attempt, and so every earlier one of its job, is over.
func (l *Ledger) End(attempt task.Attempt) error {
	if err := l.ensureWithoutNewID(); err != nil {
		return err
	}
	if err := l.ensureDir(endedDir); err != nil {
		return err
	}
	l.forgetLongEnded()
	rel := endedDir + "/" + attempt.Job + "." + strconv.Itoa(attempt.Number)
	has, err := l.base.Has(rel)
	if err == nil && !has {
		err = l.base.WriteFile(rel, nil)
	}
	if err != nil {
		return err
	}
	return l.base.Sync(endedDir)
}

// ensureWithoutNewID keeps the directory under a missing mount from passing for one that has been chosen for volumes.
func (l *Ledger) ensureWithoutNewID() error {
	if l.id != "" {
		return l.Ensure()
	}
	if err := l.closeUnusedBase(); err != nil {
		return err
	}
	return l.ensureDir(task.LedgerDir)
}

// HasEnded says whether this attempt or a later one has ended.
func (l *Ledger) HasEnded(attempt task.Attempt) (bool, error) {
	names, err := l.list(endedDir)
	return slices.ContainsFunc(names, func(name string) bool {
		job, digits, _ := strings.Cut(name, ".")
		number, _ := strconv.Atoi(digits)
		return job == attempt.Job && number >= attempt.Number
	}), err
}

// forgetLongEnded leaves what it cannot remove, which does no harm.
func (l *Ledger) forgetLongEnded() {
	names, _ := l.list(endedDir)
	for _, name := range names {
		var stat unix.Stat_t
		err := unix.Fstatat(l.base.Fd(), endedDir+"/"+name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && time.Since(time.Unix(stat.Mtim.Unix())) > rememberEnded {
			_ = l.base.Unlink(endedDir + "/" + name)
		}
	}
}

// The proofs of an Incoming copy say which of its files have been verified. A pass writes new
// ones beside those that it reads, under a name that no volume can have.
func proofsPath(record Record) string    { return proofsDir + "/" + record.Volume }
func newProofsPath(record Record) string { return proofsDir + "/." + record.Volume }

// OpenProofs fails with fs.ErrNotExist if no pass has left any. The caller closes the file.
func (l *Ledger) OpenProofs(record Record) (*os.File, error) {
	return l.openFile(proofsPath(record), unix.O_RDONLY|unix.O_NONBLOCK, 0)
}

// CreateProofs returns the file for a pass to write. The caller closes it.
func (l *Ledger) CreateProofs(record Record) (*os.File, error) {
	if err := errors.Join(l.ensureDir(proofsDir), l.base.Unlink(newProofsPath(record))); err != nil {
		return nil, err
	}
	return l.openFile(newProofsPath(record), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
}

// KeepProofs makes the new proofs count. The filesystem must have been synced since they were written.
func (l *Ledger) KeepProofs(record Record) error {
	if err := l.base.Unlink(proofsPath(record)); err != nil {
		return err
	}
	return l.base.Move(newProofsPath(record), proofsPath(record))
}

// ForgetProofs has the next pass read every file.
func (l *Ledger) ForgetProofs(record Record) error {
	return errors.Join(l.base.Unlink(proofsPath(record)), l.base.Unlink(newProofsPath(record)), l.forgetSums(record))
}

func (l *Ledger) openFile(rel string, flags, mode uint64) (*os.File, error) {
	fd, err := l.base.OpenFd(rel, flags, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), l.base.Path(rel)), nil
}
