//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/quota"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// rehearsalDir has a reserved name, so it is nobody's volume.
const rehearsalDir = task.LedgerDir + "-rehearsal"

// rehearse tries each kind of change that a create and a delete make, and leaves nothing behind, not even a ledger.
func (b *base) rehearse() {
	_, err := quota.For(b.dir)
	b.enforcesQuota = err == nil
	if b.fromAbove {
		return
	}
	// The first removal is of what a crash may have left.
	if b.probeErr = b.removeRehearsal(); b.probeErr == nil {
		b.probeErr = cmp.Or(b.rehearseCreate(), b.removeRehearsal())
	}
}

func (b *base) rehearseCreate() error {
	const staged, placed = rehearsalDir + "/staged", rehearsalDir + "/placed"
	if err := cmp.Or(b.dir.EnsureDir(rehearsalDir, 0o700), b.dir.EnsureDir(staged, 0o700)); err != nil {
		return err
	}
	dir, err := b.dir.Sub(staged)
	if err != nil {
		return err
	}
	defer dir.Close()
	return cmp.Or(
		dir.ReplaceFile("record", "scratch", []byte("rehearsal\n")),
		dir.Chown(uint32(os.Getuid()), uint32(os.Getgid())),
		dir.Chmod(0o777),
		dir.Sync("."),
		b.dir.Move(staged, placed),
	)
}

func (b *base) removeRehearsal() error {
	dir, err := b.dir.Sub(rehearsalDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	return cmp.Or(dir.Clear(), b.dir.Rmdir(rehearsalDir))
}
