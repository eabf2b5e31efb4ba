package tree

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Usage returns the bytes that the tree below d takes on its own filesystem.
func (d *Dir) Usage() (int64, error) {
	var total int64
	err := d.Walk(Visitor{Entry: func(parent *Dir, name string) (bool, error) {
		var stat unix.Statx_t
		err := unix.Statx(parent.fd, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &stat)
		if errors.Is(err, fs.ErrNotExist) || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			return false, nil
		} else if err != nil {
			return false, parent.Wrap("stat", name, err)
		}
		isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
		bytes := int64(stat.Blocks) * 512
		if !isDir && stat.Nlink > 1 {
			// Each link counts its share, so that no list of seen files is needed.
			bytes /= int64(stat.Nlink)
		}
		total += bytes
		return isDir, nil
	}})
	return total, err
}
