//go:build linux

package tree

import (
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is longer than a tick of any kernel's clock. An NFSv3 client tells that a directory has changed
// by its ctime alone, so it would miss a change in the same tick as the last one that it has seen.
const clockTick = 20 * time.Millisecond

// share is what a directory needs to be used from several nodes.
//
// NFS sends a lock to the server only for a regular file that is open for writing. And a lock renews the cache of
// that file alone: for up to a minute, a client still believes what it once learned of the names in any directory.
type share struct {
	// lockFd is negative until LockFile has opened it.
	lockFd int
	// fresh are the directories whose cached names have been checked since the lock was taken.
	fresh map[string]bool
}

// Share has d ask the server about each name, in place of the node's cache. The directories that are opened below it do not.
func (d *Dir) Share() {
	if d.share == nil {
		d.share = &share{lockFd: -1, fresh: map[string]bool{}}
	}
}

// IsShared says whether Share or LockFile has been called.
func (d *Dir) IsShared() bool { return d.share != nil }

// LockFile extends the lock that d holds to other nodes, by way of a file below it. Unlock releases both.
func (d *Dir) LockFile(rel string, create bool, patience time.Duration) error {
	if d.share == nil || d.share.lockFd < 0 {
		if err := d.openLockFile(rel, create); err != nil {
			return err
		}
	}
	if err := d.lock(d.share.lockFd, rel, patience); err != nil {
		return err
	}
	clear(d.share.fresh)
	if !d.hooks.NoSync {
		time.Sleep(clockTick)
	}
	return nil
}

func (d *Dir) openLockFile(rel string, create bool) error {
	flags, mode := uint64(unix.O_RDWR|unix.O_NONBLOCK), uint64(0)
	if create {
		flags, mode = flags|unix.O_CREAT, 0o600
	}
	fd, err := d.OpenFd(rel, flags, mode)
	if err != nil {
		return err
	}
	err = d.hooks.gate.pass(func() error {
		d.Share()
		d.share.lockFd = fd
		return nil
	})
	if err != nil {
		_ = unix.Close(fd)
	}
	return d.Wrap("lock", rel, err)
}

// refresh has the client fetch the attributes of a directory and of those above it. It forgets the names in any that has changed.
func (d *Dir) refresh(dir string) error {
	if d.share.fresh[dir] {
		return nil
	}
	if dir != "." {
		if err := d.refresh(path.Dir(dir)); err != nil {
			return err
		}
	}
	fd, err := d.openFd(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, new(unix.Statx_t))
	d.share.fresh[dir] = err == nil
	return err
}
