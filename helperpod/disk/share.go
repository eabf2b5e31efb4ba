//go:build linux

package disk

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

var nodeOnlyTypes = []string{"tmpfs", "ramfs", "autofs"}

// lockAcrossNodes follows the lock on the store's directory, which on NFS holds on this node alone.
// It fails for a share that this node lacks, and has then written nothing.
func (n *node) lockAcrossNodes(s *store) error {
	if s.share != nil {
		return s.share.explainDenial(s.share.lockShare(n.tasks))
	}
	// A class that is not shared may have its base path in common with one that is.
	if isShare, _ := s.dir.Has(ledger.LockPath); isShare && !s.fs.ReadOnly {
		return s.dir.LockFile(ledger.LockPath, false, lockPatience)
	}
	return nil
}

// changesLedgers is false for the tasks that make no ledger, and so no lock file either.
func changesLedgers(t task.Task) bool { return t.Scan == nil && t.Measure == nil }

func (b *base) lockShare(tasks []task.Task) error {
	hasLock, err := b.dir.Has(ledger.LockPath)
	if err != nil && !errors.Is(err, tree.ErrNotDir) {
		return err
	}
	if err := b.checkIsTheShare(hasLock, tasks); err != nil {
		return err
	}
	switch {
	case b.fs.LocksStayLocal:
		return refuse(task.BadShare, "%s is mounted with nolock or local_lock, so helpers on two nodes could change its ledger at once", b.path).
			advise("mount the share without that option")
	case b.fs.ReadOnly, !hasLock && !slices.ContainsFunc(tasks, changesLedgers):
		return nil
	case !hasLock:
		if err := b.makeLedgerDir(); err != nil {
			return err
		}
	}
	return b.dir.LockFile(ledger.LockPath, !hasLock, lockPatience)
}

// checkIsTheShare goes by the disk ids of the share's PVs. Before there is one, it goes by the lock file or by the mount.
func (b *base) checkIsTheShare(hasLock bool, tasks []task.Task) error {
	if len(b.known) == 0 {
		if hasLock || b.looksLikeAShare(tasks) {
			return nil
		}
		return refuse(task.NoShare, "%s seems to be on one of the node's own disks, not a share", b.path).
			advise("mount the share there, or, if this very directory is what the nodes share, make the empty file " + b.dir.Path(ledger.LockPath))
	}
	found, err := ledger.Open(b.dir)
	if err != nil || slices.ContainsFunc(b.known, func(disk task.Identity) bool { return disk.ID == found.ID() }) {
		return err
	}
	return b.lacksShare(b.known[0])
}

// looksLikeAShare is false for what a missing share leaves behind: a directory in whichever local filesystem holds its mount point.
func (b *base) looksLikeAShare(tasks []task.Task) bool {
	switch {
	case b.fs.System, slices.Contains(nodeOnlyTypes, b.fs.Type):
		return false
	case task.IsNetworkType(b.fs.Type):
		return true
	}
	// A filesystem that is mounted on the path itself may still be the node's own. So it cannot show that an old volume has gone.
	return b.fs.Root == "/" && slices.ContainsFunc(tasks, func(t task.Task) bool {
		if t.DeleteForeign == nil {
			return true
		}
		isThere, _ := b.dir.Has(t.DeleteForeign.Dir)
		return isThere
	})
}

func (b *base) lacksShare(disk task.Identity) error {
	refusal := refuse(task.NoShare, "the share of %s is not mounted: the path does not have the disk id %s", b.path, disk.ID)
	refusal.MissingDisk = disk.ID
	return refusal
}

// makeLedgerDir finds out whether the server takes this process for root. Where everybody may write, nothing else would show that it does not.
func (b *base) makeLedgerDir() error {
	if err := b.dir.EnsureDir(task.LedgerDir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := b.dir.Sub(task.LedgerDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(dir.Fd(), &stat); err != nil || int(stat.Uid) == os.Geteuid() {
		return dir.Wrap("stat", ".", err)
	}
	if err = dir.Chown(uint32(os.Geteuid()), stat.Gid); err != nil {
		_ = b.dir.Rmdir(task.LedgerDir)
	}
	return err
}

// explainDenial names the usual reason why a share turns root away.
func (b *base) explainDenial(err error) error {
	if b.share == nil || !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return refuse(task.BadShare, "the server of %s does not let root be root, as with the export option root_squash (%v)", b.path, err).
		advise("export the share to the nodes with no_root_squash; if it is, and the node has SELinux, set helper.seLinuxType")
}
