package clone

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// copyFile makes a copy of anything but a directory.
func copyFile(pinned int, meta metadata, parent int, name string) error {
	var err error
	switch meta.kind() {
	case unix.S_IFREG:
		err = copyRegular(pinned, meta.stat.Size, parent, name)
	case unix.S_IFLNK:
		err = copySymlink(pinned, parent, name)
	default:
		err = unix.Mknodat(parent, name, meta.kind(), int(meta.stat.Rdev))
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err // Its path means nothing on the node.
	} else if err != nil {
		return err
	}
	return meta.apply(parent, name)
}

func copySymlink(pinned, parent int, name string) error {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(pinned, "", target[:])
	if err != nil {
		return err
	}
	return unix.Symlinkat(string(target[:n]), parent, name)
}

func copyRegular(pinned int, size int64, parent int, name string) (err error) {
	from, err := os.OpenFile(tree.ProcPath(pinned), os.O_RDONLY|unix.O_NOATIME, 0)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), name)
	defer func() { err = errors.Join(err, to.Close()) }()

	if unix.IoctlFileClone(fd, int(from.Fd())) == nil {
		return nil
	}
	if err := copyAroundHoles(from, to, size); err != nil {
		return err
	}
	return to.Truncate(size)
}

// copyAroundHoles stops at size, so a file that keeps growing cannot hold it up.
func copyAroundHoles(from, to *os.File, size int64) error {
	for end := int64(0); end < size; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if err == nil {
			end, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) {
			return nil // Only a hole is left.
		} else if err != nil {
			return err
		}
		for _, file := range []*os.File{from, to} {
			if _, err := file.Seek(start, io.SeekStart); err != nil {
				return err
			}
		}
		if _, err := io.Copy(to, io.LimitReader(from, min(end, size)-start)); err != nil {
			return err
		}
	}
	return nil
}
