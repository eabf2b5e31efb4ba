//go:build linux

package tree

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"
)

// Digest stands for one state of a tree that nothing has mounted, wherever its top is renamed to, and reads no content.
// It rests on each inode's ctime, which no program can set. Records store it, so the way it is made must not change.
func (d *Dir) Digest() (string, error) {
	var sum uint64
	add := func(facts ...uint64) {
		data, _ := binary.Append(nil, binary.LittleEndian, facts) // Numbers always encode.
		hash := sha256.Sum256(data)
		// A sum does not depend on the order of a directory's names.
		sum += binary.LittleEndian.Uint64(hash[:])
	}
	var stat unix.Stat_t
	if err := unix.Fstat(d.fd, &stat); err != nil {
		return "", d.Wrap("stat", ".", err)
	}
	// A rename changes the ctime of the top.
	add(uint64(stat.Mode), uint64(stat.Uid), uint64(stat.Gid), uint64(stat.Mtim.Nano()))
	err := d.Walk(Visitor{Entry: func(parent *Dir, name string) (bool, error) {
		if err := unix.Fstatat(parent.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT); err != nil {
			return false, parent.Wrap("stat", name, err)
		}
		add(stat.Ino, uint64(stat.Size), uint64(stat.Ctim.Nano()))
		return stat.Mode&unix.S_IFMT == unix.S_IFDIR, nil
	}})
	return strconv.FormatUint(sum, 16), err
}
