//go:build linux

// Package tree works on directories through file descriptors. No path that it
// is given can follow a symlink or leave its directory, and only Enter crosses a mount point.
package tree

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"
)

var (
	// ErrMount says that a path is, or passes through, a mount point.
	ErrMount = errors.New("a filesystem is mounted there")
	// ErrNotDir says that a path is, or passes through, a symlink or a file.
	ErrNotDir = errors.New("a symlink or a file is in the way")
	// ErrOldKernel says that a system call is missing, or is filtered out.
	ErrOldKernel = errors.New("the helper needs Linux 5.8 or later, and a container runtime that allows openat2")
)

// Hooks let tests watch and speed up the work. Every Dir inherits them.
type Hooks struct {
	// Step is called before each change.
	Step   func(step string)
	NoSync bool

	gate *gate
}

// Dir is an open directory.
type Dir struct {
	fd    int
	path  string
	hooks Hooks
	// share is nil unless the directory is a base path that several nodes use.
	share *share
}

// ID tells one file from all others, for as long as it is open.
type ID struct {
	Device, Inode uint64
}

// Open opens the directory at where. Errors call it name, which is its path on the node.
func Open(where, name string, hooks Hooks) (*Dir, error) {
	hooks.gate = &gate{}
	d := &Dir{path: name, hooks: hooks}
	var err error
	d.fd, err = unix.Openat2(unix.AT_FDCWD, where, &unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC})
	if errors.Is(err, unix.ENOSYS) {
		err = ErrOldKernel
	}
	if err != nil {
		return nil, d.Wrap("open", ".", err)
	}
	return d, nil
}

// Enter opens a directory below d as Open would, so it may lie on another filesystem. It follows no symlink.
func (d *Dir) Enter(rel string) (*Dir, error) {
	how := unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(d.fd, rel, &how)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		err = ErrNotDir
	}
	if err != nil {
		return nil, d.Wrap("open", rel, err)
	}
	return &Dir{fd: fd, path: d.Path(rel), hooks: d.hooks}, nil
}

// Sub opens a directory below d.
func (d *Dir) Sub(rel string) (*Dir, error) {
	fd, err := d.OpenFd(rel, unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &Dir{fd: fd, path: d.Path(rel), hooks: d.hooks}, nil
}

// OpenFd opens a file below d. The caller closes it.
func (d *Dir) OpenFd(rel string, flags, mode uint64) (int, error) {
	if d.share != nil && filepath.IsLocal(rel) {
		if err := d.refresh(path.Dir(path.Clean(rel))); err != nil {
			return -1, d.Wrap("open", rel, err)
		}
	}
	fd, err := d.openFd(rel, flags, mode)
	return fd, d.Wrap("open", rel, err)
}

func (d *Dir) openFd(rel string, flags, mode uint64) (int, error) {
	how := unix.OpenHow{
		Flags:   flags | unix.O_CLOEXEC,
		Mode:    mode,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	}
	fd, err := unix.Openat2(d.fd, rel, &how)
	switch {
	case errors.Is(err, unix.EXDEV):
		err = ErrMount
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
		err = ErrNotDir
	}
	return fd, err
}

// Close closes the directory, which also releases its lock.
func (d *Dir) Close() {
	if d.share != nil && d.share.lockFd >= 0 {
		_ = unix.Close(d.share.lockFd)
	}
	_ = unix.Close(d.fd) // Nothing is buffered, so there is no error to act on.
}

// Fd returns the descriptor, which is valid until Close.
func (d *Dir) Fd() int {
	return d.fd
}

// Path returns the path of rel on the node, for messages.
func (d *Dir) Path(rel string) string {
	// A tree can be deeper than any message should be long.
	const longest = 2048
	if len(d.path) > longest {
		return d.path
	}
	return path.Join(d.path, rel)
}

// Wrap adds the operation and the path on the node to an error. Nil stays nil.
func (d *Dir) Wrap(op, rel string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: d.Path(rel), Err: err}
}

// Change makes one change to rel, as a step that the hooks see.
func (d *Dir) Change(op, rel string, change func() error) error {
	if d.hooks.Step != nil {
		d.hooks.Step(op + " " + d.Path(rel))
	}
	return d.Wrap(op, rel, d.hooks.gate.pass(change))
}

// ID returns the identity of the directory.
func (d *Dir) ID() (ID, error) {
	var stat unix.Stat_t
	err := unix.Fstat(d.fd, &stat)
	return ID{Device: stat.Dev, Inode: stat.Ino}, d.Wrap("stat", ".", err)
}

// Has says whether there is anything at rel, a symlink included.
func (d *Dir) Has(rel string) (bool, error) {
	fd, err := d.OpenFd(rel, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, unix.Close(fd)
}

// Holds says whether rel is still the open directory other.
func (d *Dir) Holds(rel string, other *Dir) (bool, error) {
	current, err := d.Sub(rel)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer current.Close()
	currentID, err := current.ID()
	if err != nil {
		return false, err
	}
	otherID, err := other.ID()
	return currentID == otherID, err
}
