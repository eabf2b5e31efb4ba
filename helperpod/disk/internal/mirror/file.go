//go:build linux

package mirror

import (
	"errors"
	"io/fs"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// pinned is a file of any kind that stays the same, whatever happens to its name.
type pinned struct {
	fd   int
	stat unix.Stat_t
}

// pin opens no device, waits for no pipe and follows no symlink. The caller closes the file.
func pin(parent *tree.Dir, name string) (*pinned, error) {
	fd, err := parent.OpenFd(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	p := &pinned{fd: fd}
	if err := unix.Fstat(fd, &p.stat); err != nil {
		p.close()
		return nil, parent.Wrap("stat", name, err)
	}
	return p, nil
}

func (p *pinned) close() { _ = unix.Close(p.fd) }

func kindOf(mode uint32) uint32 { return mode & unix.S_IFMT }

// descriptors is /proc/self/fd, kept open to spare every file the walk there.
var descriptors = sync.OnceValues(func() (int, error) {
	return unix.Open("/proc/self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
})

// open gives access to the content of a regular file.
func (p *pinned) open(access int) (int, error) {
	dir, err := descriptors()
	if err != nil {
		return -1, err
	}
	fd, err := unix.Openat(dir, strconv.Itoa(p.fd), access|unix.O_CLOEXEC|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		// On NFS even root may not spare the access time of another user's file.
		return unix.Openat(dir, strconv.Itoa(p.fd), access|unix.O_CLOEXEC, 0)
	}
	return fd, err
}

// lstat returns a mode of zero if there is nothing of that name.
func lstat(parent *tree.Dir, name string) (stat unix.Stat_t, err error) {
	err = unix.Fstatat(parent.Fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT)
	if errors.Is(err, fs.ErrNotExist) {
		return unix.Stat_t{}, nil
	}
	return stat, parent.Wrap("stat", name, err)
}
