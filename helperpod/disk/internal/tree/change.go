//go:build linux

package tree

import (
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// InParent makes one change to rel, given its open parent and its last name.
func (d *Dir) InParent(op, rel string, change func(parent int, name string) error) error {
	return d.Change(op, rel, func() error { return d.inParent(rel, change) })
}

func (d *Dir) inParent(rel string, use func(parent int, name string) error) error {
	dir, name := path.Split(rel)
	if dir == "" {
		return use(d.fd, name)
	}
	parent, err := d.Sub(dir)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer parent.Close()
	return use(parent.fd, name)
}

// EnsureDir makes a directory, unless there is something at rel.
func (d *Dir) EnsureDir(rel string, mode uint32) error {
	if has, err := d.Has(rel); has || err != nil {
		return err
	}
	return d.InParent("mkdir", rel, func(parent int, name string) error { return unix.Mkdirat(parent, name, mode) })
}

// EnsureParents makes the missing parents of rel.
func (d *Dir) EnsureParents(rel string) error {
	parent := path.Dir(rel)
	if parent == "." {
		return nil
	}
	if err := d.EnsureParents(parent); err != nil {
		return err
	}
	mode := uint32(0o755)
	if parent == task.PrivateDir {
		mode = 0o700
	}
	if err := d.EnsureDir(parent, mode); err != nil {
		return err
	}
	return d.Sync(path.Dir(parent))
}

// RemoveEmptyParents removes the parents of rel that are empty, up to but without d.
func (d *Dir) RemoveEmptyParents(rel string) {
	for parent := path.Dir(rel); parent != "."; parent = path.Dir(parent) {
		if d.Rmdir(parent) != nil {
			return
		}
	}
}

// Rmdir removes an empty directory, if it exists.
func (d *Dir) Rmdir(rel string) error {
	return d.unlink("rmdir", rel, unix.AT_REMOVEDIR)
}

// Unlink removes a file or a symlink, if it exists.
func (d *Dir) Unlink(rel string) error {
	return d.unlink("unlink", rel, 0)
}

func (d *Dir) unlink(op, rel string, flags int) error {
	err := d.InParent(op, rel, func(parent int, name string) error {
		return DespiteProtection(parent, name, func() error { return unix.Unlinkat(parent, name, flags) })
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, unix.EBUSY):
		return d.Wrap(op, rel, ErrMount)
	}
	return err
}

// Move renames the directory from, and fails with fs.ErrExist rather than replace anything.
// The move is durable when it returns.
func (d *Dir) Move(from, to string) error {
	err := d.rename(from, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		err = d.renameIfVacant(from, to)
	}
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(path.Dir(to)), d.Sync(path.Dir(from)))
}

// renameIfVacant is for filesystems whose rename takes no flags, such as NFS and older OpenZFS. No data can be lost
// between its two steps: other helpers are locked out, and a directory replaces nothing but an empty directory.
func (d *Dir) renameIfVacant(from, to string) error {
	if taken, err := d.Has(to); err != nil {
		return err
	} else if taken {
		return d.Wrap("rename to", to, unix.EEXIST)
	}
	return d.rename(from, to, 0)
}

func (d *Dir) rename(from, to string, flags uint) error {
	return d.InParent("rename to", to, func(toParent int, toName string) error {
		return d.inParent(from, func(fromParent int, fromName string) error {
			return DespiteProtection(fromParent, fromName, func() error { return unix.Renameat2(fromParent, fromName, toParent, toName, flags) })
		})
	})
}

// Chown sets the owner and group of the directory.
func (d *Dir) Chown(owner, group uint32) error {
	return d.Change("chown", ".", func() error { return unix.Fchown(d.fd, int(owner), int(group)) })
}

// Chmod sets the mode of the directory.
func (d *Dir) Chmod(mode uint32) error {
	return d.Change("chmod", ".", func() error { return unix.Fchmod(d.fd, mode) })
}

// Sync makes the directory at rel durable, with its list of names.
func (d *Dir) Sync(rel string) error {
	if d.hooks.NoSync {
		return nil
	}
	dir, err := d.Sub(rel)
	if err != nil {
		return err
	}
	defer dir.Close()
	return d.Wrap("sync", rel, unix.Fsync(dir.fd))
}

// SyncFilesystem makes all of d's filesystem durable, which beats syncing a large tree file by file.
func (d *Dir) SyncFilesystem() error {
	if d.hooks.NoSync {
		return nil
	}
	return d.Wrap("sync", ".", unix.Syncfs(d.fd))
}
