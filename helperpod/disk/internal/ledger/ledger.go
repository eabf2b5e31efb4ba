//go:build linux

// Package ledger keeps the id and the records in a base path. docs/reference/format.md
// describes the files.
package ledger

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// IDPath is the file with the disk id.
const IDPath = task.LedgerDir + "/id"

// LockPath is the file that helpers on different nodes lock. Only a share has it.
const LockPath = task.LedgerDir + "/lock"

const (
	scratchPath = task.LedgerDir + "/writing"
	recordsDir  = task.LedgerDir + "/volumes"
	stagingDir  = task.LedgerDir + "/tmp"
	trashDir    = task.LedgerDir + "/trash"
)

// Ledger is the ledger of one base path. It remembers what it has read, so it
// is valid only while the base path stays locked.
type Ledger struct {
	base   *tree.Dir
	id     string
	ready  bool
	buffer []byte

	// unwritten is what unwrittenFences has found, by directory.
	unwritten map[string]map[string]task.Attempt

	// Load fills these.
	records map[string]Record
	trashed map[string]bool
	damaged []string
}

// Open reads the id of a base path, which need not have a ledger. It writes nothing.
func Open(base *tree.Dir) (*Ledger, error) {
	l := &Ledger{base: base, buffer: make([]byte, maxFileBytes), trashed: map[string]bool{}, unwritten: map[string]map[string]task.Attempt{}}
	data, err := l.readFile(IDPath)
	if errors.Is(err, fs.ErrNotExist) {
		// A dead disk may say "not found" from the cache, and must not pass for a wiped one.
		_, err = base.IsEmpty(".")
	} else if err == nil {
		l.id, err = decodeID(data)
		err = base.Wrap("read", IDPath, err)
	}
	return l, err
}

// ID returns the disk id, which is empty before the first use.
func (l *Ledger) ID() string {
	return l.id
}

// Ensure makes whatever is missing of the ledger, and clears what a crash has left in it.
func (l *Ledger) Ensure() error {
	if l.ready {
		return nil
	}
	if err := l.closeUnusedBase(); err != nil {
		return err
	}
	for _, dir := range []string{task.LedgerDir, recordsDir, stagingDir, trashDir} {
		if err := l.base.EnsureDir(dir, 0o700); err != nil {
			return err
		}
	}
	if l.id == "" {
		id := strings.ToLower(rand.Text())
		if err := l.base.CreateFile(IDPath, scratchPath, encode(idFile{Version: version, ID: id})); err != nil {
			return err
		}
		l.id = id
	}
	l.Sweep()
	err := errors.Join(l.base.Sync(task.LedgerDir), l.base.Sync("."))
	l.ready = err == nil
	return err
}

// closeUnusedBase keeps the node's users out of volumes that are open to
// everybody. A base path with other things in it is somebody else's too.
func (l *Ledger) closeUnusedBase() error {
	names, err := l.base.Names(".", 2)
	if err != nil || slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" }) {
		return err
	}
	return l.base.Chmod(0o700)
}

func (l *Ledger) readFile(rel string) ([]byte, error) {
	data, err := l.base.ReadFile(rel, l.buffer)
	if errors.Is(err, tree.ErrNotDir) || errors.Is(err, tree.ErrMount) || errors.Is(err, unix.EISDIR) || errors.Is(err, unix.ENXIO) {
		return nil, l.base.Wrap("read", rel, ErrDamaged)
	}
	return data, err
}
