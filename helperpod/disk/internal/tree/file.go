//go:build linux

package tree

import (
	"crypto/rand"
	"errors"
	"math"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// abandonedAfter is far longer than a write takes, and than a node's clock is likely to differ from its file server's.
const abandonedAfter = 24 * time.Hour

// ReadFile reads the start of a small file into buffer, and returns the part that it filled.
func (d *Dir) ReadFile(rel string, buffer []byte) ([]byte, error) {
	// Without O_NONBLOCK, a named pipe would stop the helper for ever.
	fd, err := d.OpenFd(rel, unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	n, err := unix.Read(fd, buffer)
	_ = unix.Close(fd)
	return buffer[:max(n, 0)], d.Wrap("read", rel, err)
}

// WriteFile makes a new, durable file in the place of any file at rel.
func (d *Dir) WriteFile(rel string, data []byte) error {
	if err := d.Unlink(rel); err != nil {
		return err
	}
	return d.write(rel, unix.O_CREAT|unix.O_EXCL, 0o600, data)
}

func (d *Dir) write(rel string, flags, mode uint64, data []byte) error {
	fd, err := d.OpenFd(rel, unix.O_WRONLY|flags, mode)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), rel)
	defer func() { _ = file.Close() }() // Sync has reported what Close could.
	return d.Change("write", rel, func() error {
		_, err := file.Write(data)
		if err == nil && !d.hooks.NoSync {
			err = file.Sync()
		}
		return errors.Unwrap(err)
	})
}

// OverwriteFile writes over the start of a file, durably. That takes no room, except on a filesystem that copies on write.
func (d *Dir) OverwriteFile(rel string, data []byte) error {
	return d.write(rel, unix.O_NONBLOCK, 0, data)
}

// ReplaceFile gives rel its new content whole or not at all, by way of the file scratch.
func (d *Dir) ReplaceFile(rel, scratch string, data []byte) error {
	return d.writeThrough(scratch, data, func(scratch string) error {
		if err := d.rename(scratch, rel, 0); err != nil {
			return err
		}
		return d.Sync(path.Dir(rel))
	})
}

// CreateFile is like ReplaceFile, but fails with fs.ErrExist if there is something at rel.
func (d *Dir) CreateFile(rel, scratch string, data []byte) error {
	return d.writeThrough(scratch, data, func(scratch string) error { return d.Move(scratch, rel) })
}

func (d *Dir) writeThrough(scratch string, data []byte, rename func(scratch string) error) error {
	if d.share != nil {
		// virtiofs and many FUSE filesystems keep a lock within one node, and do not say so. Two helpers must not write one file even then.
		scratch += "-" + rand.Text()
	}
	err := d.WriteFile(scratch, data)
	if err == nil {
		err = rename(scratch)
	}
	if err != nil && d.share != nil {
		_ = d.Unlink(scratch)
	}
	return err
}

// SweepScratch removes the files that writes by way of scratch have left on a share, where the next write does not use the same name.
// A recent one stays, since a helper that the lock does not reach may be about to rename it.
func (d *Dir) SweepScratch(scratch string) {
	if d.share == nil {
		return
	}
	names, _ := d.Names(path.Dir(scratch), math.MaxInt)
	for _, name := range names {
		if rel := path.Join(path.Dir(scratch), name); strings.HasPrefix(rel, scratch+"-") && d.isAbandoned(rel) {
			_ = d.Unlink(rel)
		}
	}
}

func (d *Dir) isAbandoned(rel string) bool {
	fd, err := d.OpenFd(rel, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && time.Since(time.Unix(stat.Mtim.Unix())) > abandonedAfter
}
