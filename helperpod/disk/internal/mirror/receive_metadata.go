//go:build linux

package mirror

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// compressionAttribute only tells btrfs how to store a file, so a copy can do without it.
const compressionAttribute = "btrfs.compression"

// ErrCannotKeep says that the target's filesystem cannot hold something without which a file is not the same.
var ErrCannotKeep = errors.New("the target cannot hold")

// UnprivilegedError says that a file needs what the receiver was not given.
type UnprivilegedError struct {
	Needs task.Privileges
}

func (e *UnprivilegedError) Error() string {
	return "its attributes or flags take a helper with more capabilities"
}

// copied is an open file of the target.
type copied struct {
	handle
	// parent and name are for messages.
	parent *tree.Dir
	name   string
}

func (r *Receiver) checkPrivileges(m *metadata) error {
	if missing := m.needs() & r.Withheld; missing != 0 {
		return &UnprivilegedError{Needs: missing}
	}
	return nil
}

// apply gives the metadata to a file of its kind that is not protected, and has no attributes but those it names.
func (r *Receiver) apply(m *metadata, file copied) error {
	// The owner comes first, because chown drops capabilities and the setuid bit.
	if err := unix.Fchownat(file.fd, "", int(m.Owner), int(m.Group), unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	for _, a := range m.Attributes {
		if err := r.setAttribute(a, file); err != nil {
			return err
		}
	}
	if err := m.applyMode(file.handle); err != nil {
		return err
	}
	if err := unix.UtimesNanoAt(file.fd, "", []unix.Timespec{m.Accessed, m.Modified}, unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	if m.Subvolume {
		r.losses.add("a nested subvolume, which became a plain directory", file)
	}
	// The flags come last, because they forbid all of the above.
	return r.setFlags(m.Flags, file)
}

func (m *metadata) applyMode(h handle) error {
	switch {
	case kindOf(m.Mode) == unix.S_IFLNK:
		return nil
	case h.onlyPins:
		return unix.Chmod(tree.ProcPath(h.fd), m.Mode&0o7777)
	}
	return unix.Fchmod(h.fd, m.Mode&0o7777)
}

func (r *Receiver) setAttribute(a attribute, file copied) error {
	if isNodesOwn(a.Name) {
		return violation("the attribute %.300q is the node's to set", a.Name)
	}
	err := unix.Setxattr(tree.ProcPath(file.fd), a.Name, a.Value, 0)
	switch {
	case err == nil:
		return nil
	case !refusesAttribute(file.fd, err):
		return fmt.Errorf("set the attribute %.300q: %w", a.Name, err)
	case a.Name == compressionAttribute:
		r.losses.add("the choice of compression", file)
		return nil
	}
	return fmt.Errorf("%w the attribute %.300q, of %d bytes (%s)", ErrCannotKeep, a.Name, len(a.Value), err.Error())
}

// refusesAttribute tells what a filesystem will never take from a disk that is full or failing.
func refusesAttribute(fd int, err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	if errno != unix.ENOSPC {
		return slices.Contains([]unix.Errno{unix.ENOTSUP, unix.E2BIG, unix.ERANGE, unix.EINVAL, unix.EPERM}, errno)
	}
	// That is also what ext4 says if a file's attributes do not fit into one block.
	const plenty = 1 << 20
	var stat unix.Statfs_t
	return unix.Fstatfs(fd, &stat) == nil && stat.Bavail*uint64(stat.Frsize) > plenty
}

// strayFlags are those that a copy may have from its directory or from an earlier pass, and loses unless its source has them.
// NOCOW is not among them, so a base path that an admin has made NOCOW passes that on.
const strayFlags = tree.NoDump | tree.NoAtime | tree.Sync | tree.DirSync

func (r *Receiver) setFlags(flags tree.Flags, file copied) error {
	if flags != 0 && file.onlyPins {
		return violation("only a regular file or a directory has flags")
	} else if file.onlyPins {
		return nil
	}
	if err := tree.ChangeFlags(file.fd, 0, strayFlags&^flags); err != nil && !refusesFlags(err) {
		return fmt.Errorf("clear the flags that its source lacks: %w", err)
	}
	for _, wanted := range copiedFlags {
		if flags&wanted.flag == 0 {
			continue
		}
		if kept, err := trySetFlag(file.fd, wanted.flag); err != nil {
			return fmt.Errorf("set %s: %w", wanted.name, err)
		} else if !kept {
			r.losses.add(wanted.name, file)
		}
	}
	return nil
}

func refusesFlags(err error) bool { return tree.IsUnsupported(err) || errors.Is(err, unix.EPERM) }

// trySetFlag reads the flag back, since some filesystems ignore one that they do not have.
func trySetFlag(fd int, flag tree.Flags) (kept bool, err error) {
	if err := tree.ChangeFlags(fd, flag, 0); refusesFlags(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	flags, err := tree.FlagsOf(fd)
	return flags&flag != 0, err
}

// reapply is apply for a file that may have the attributes of an earlier pass.
func (r *Receiver) reapply(m *metadata, file copied) error {
	names, err := file.attributeNames()
	if err != nil {
		return err
	}
	for _, name := range names {
		if slices.ContainsFunc(m.Attributes, func(a attribute) bool { return a.Name == name }) {
			continue
		}
		if err := removeAttribute(file.fd, name); err != nil {
			return err
		}
	}
	return r.apply(m, file)
}

func (r *Receiver) applyToDir(m *metadata, dir *tree.Dir) error {
	return dir.Change("copy metadata to", ".", func() error {
		if err := r.checkPrivileges(m); err != nil {
			return err
		}
		return r.reapply(m, copied{handle: handle{fd: dir.Fd()}, parent: dir, name: "."})
	})
}

func removeAttribute(fd int, name string) error {
	if err := unix.Fremovexattr(fd, name); err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("remove the attribute %q: %w", name, err)
	}
	return nil
}
