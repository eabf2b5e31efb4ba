//go:build linux

package instant

import (
	"errors"
	"hash/maphash"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

func isRegular(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFREG }

// withFile opens a regular file for use. It passes over one that has vanished or
// turned into something else, which shows in the ctime of its directory.
func withFile(parent *tree.Dir, name string, use func(fd int) error) error {
	// O_PATH opens no device and waits for no pipe.
	pinned, err := parent.OpenFd(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = unix.Close(pinned) }()
	var stat unix.Stat_t
	if err := unix.Fstat(pinned, &stat); err != nil || !isRegular(&stat) {
		return parent.Wrap("stat", name, err)
	}
	fd, err := unix.Open(tree.ProcPath(pinned), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return parent.Wrap("open", name, err)
	}
	defer func() { _ = unix.Close(fd) }()
	return parent.Wrap("read", name, use(fd))
}

// sumOfContent stops at the size that the file had, and skips holes, which may be far larger than the disk.
func sumOfContent(parent *tree.Dir, name string, size int64) (uint64, error) {
	var sum maphash.Hash
	sum.SetSeed(seed)
	buffer := make([]byte, min(size, 1<<20))
	err := withFile(parent, name, func(fd int) error {
		for offset := int64(0); offset < size; {
			data, err := unix.Seek(fd, offset, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) {
				return nil
			} else if err != nil {
				return err
			}
			n, err := unix.Pread(fd, buffer, data)
			if n <= 0 {
				return err
			}
			maphash.WriteComparable(&sum, data)
			_, _ = sum.Write(buffer[:n]) // A hash takes all.
			offset = data + int64(n)
		}
		return nil
	})
	return sum.Sum64(), err
}
