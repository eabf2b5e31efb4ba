//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// A volume is often open to every user, since a pod may run as any. So a parent has to keep the node's own users out.
// That is the base path, unless others use it too, and then it is task.PrivateDir.

func (c *creation) privateDir() string { return path.Join(task.PrivateDir, c.Dir) }

// needsPrivateDir may still be true before the first use of the base path, which closes an empty one.
func (c *creation) needsPrivateDir(b *base) bool {
	if !c.Private {
		return false
	}
	var stat unix.Stat_t
	return unix.Fstat(b.dir.Fd(), &stat) != nil || stat.Mode&unix.S_IXOTH != 0
}

// recordedDir is where an earlier try on the base path has put the volume.
func (c *creation) recordedDir(b *base) string {
	if record, err := b.ledger.Read(c.Volume); err == nil && record.Dir == c.privateDir() {
		return record.Dir
	}
	return c.Dir
}

// checkVacant looks in both places, so that a claim never starts empty beside the directory that it asks for.
func (c *creation) checkVacant(b *base) error {
	if b.missing {
		return nil
	}
	err := c.node.checkVacant(b, c.Dir, c.Volume)
	if err != nil || !c.needsPrivateDir(b) {
		return err
	}
	if err := task.CheckDir(c.privateDir()); err != nil {
		return refuse(task.Occupied, "%s cannot be a volume's directory: %v", b.dir.Path(c.privateDir()), err).advise("shorten the class's pathPattern")
	}
	return cmp.Or(c.node.checkVacant(b, c.privateDir(), c.Volume), b.checkOwnsPrivateDir())
}

// checkOwnsPrivateDir leaves the mode alone, since an admin may have opened the directory to a backup's user.
func (b *base) checkOwnsPrivateDir() error {
	var stat unix.Stat_t
	switch err := unix.Fstatat(b.dir.Fd(), task.PrivateDir, &stat, unix.AT_SYMLINK_NOFOLLOW); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return b.dir.Wrap("stat", task.PrivateDir, err)
	case int(stat.Uid) != os.Geteuid():
		return refuse(task.Occupied, "%s belongs to user %d, who could reach the volumes in it", b.dir.Path(task.PrivateDir), stat.Uid).
			advise("move it away, or give it to root")
	}
	return nil
}
