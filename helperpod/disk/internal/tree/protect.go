//go:build linux

package tree

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ioctl"
)

// Flags are those that chattr sets on a regular file or a directory.
type Flags uint32

// From linux/fs.h.
const (
	Sync       Flags = 0x8
	Immutable  Flags = 0x10
	AppendOnly Flags = 0x20
	NoDump     Flags = 0x40
	NoAtime    Flags = 0x80
	DirSync    Flags = 0x10000
	NoCOW      Flags = 0x800000

	// Protective flags keep even root from changing a file. Setting or clearing them takes CAP_LINUX_IMMUTABLE.
	Protective = Immutable | AppendOnly
)

// From linux/btrfs.h.
const (
	btrfsIoctls       = 0x94
	getSubvolumeFlags = 25
	setSubvolumeFlags = 26
	readOnlySubvolume = 1 << 1
)

// changingFlags keeps one worker from putting back a flag that another has cleared, under another name of the file.
var changingFlags sync.Mutex

// IsUnsupported says whether an error only tells that the filesystem has no such flags.
func IsUnsupported(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{unix.ENOTTY, unix.ENOTSUP, unix.ENOSYS, unix.EINVAL}, errno)
}

// FlagsOf returns no flags on a filesystem that has none.
func FlagsOf(fd int) (Flags, error) {
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if IsUnsupported(err) {
		return 0, nil
	}
	return Flags(flags), err
}

// ChangeFlags sets some flags of an open file, and clears others.
func ChangeFlags(fd int, set, unset Flags) error {
	changingFlags.Lock()
	defer changingFlags.Unlock()
	_, err := changeFlags(fd, set, unset)
	return err
}

func changeFlags(fd int, set, unset Flags) (before Flags, err error) {
	before, err = FlagsOf(fd)
	after := before&^unset | set
	if err != nil || after == before {
		return before, err
	}
	return before, unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(after))
}

// setReadOnly changes the top of a btrfs subvolume, and no other file. It says whether that was read-only.
func setReadOnly(fd int, readOnly bool) (before bool, err error) {
	var flags uint64
	if err := ioctl.Call(fd, ioctl.Read, btrfsIoctls, getSubvolumeFlags, &flags); IsUnsupported(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	before = flags&readOnlySubvolume != 0
	if before == readOnly {
		return before, nil
	}
	flags ^= readOnlySubvolume
	return before, ioctl.Call(fd, ioctl.Write, btrfsIoctls, setSubvolumeFlags, &flags)
}

// protection is what keeps root from changing a file.
type protection struct {
	flags    Flags
	readOnly bool
}

// liftProtection returns what it has lifted, also after an error.
func liftProtection(fd int) (protection, error) {
	readOnly, err := setReadOnly(fd, false)
	if err != nil {
		return protection{}, err
	}
	flags, err := changeFlags(fd, 0, Protective)
	if err != nil {
		flags = 0
	}
	return protection{flags: flags & Protective, readOnly: readOnly}, err
}

// restore passes over a file whose last name is gone.
func (p protection) restore(fd int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Nlink == 0 {
		return err
	}
	if _, err := changeFlags(fd, p.flags, 0); err != nil || !p.readOnly {
		return err
	}
	_, err := setReadOnly(fd, true)
	return err
}

func mayBeProtected(err error) bool { return errors.Is(err, unix.EPERM) || errors.Is(err, unix.EROFS) }

// unprotect lets the directory's entries be removed.
func (d *Dir) unprotect() error {
	return d.Change("unprotect", ".", func() error {
		changingFlags.Lock()
		defer changingFlags.Unlock()
		_, err := liftProtection(d.fd)
		return err
	})
}

// DespiteProtection removes, renames or links a file, even if that is immutable, append-only or a read-only subvolume.
// The file is as protected afterwards as it was before, since it may have other names.
func DespiteProtection(parent int, name string, change func() error) error {
	refusal := change()
	if !mayBeProtected(refusal) {
		return refusal
	}
	fd, ok := openForFlags(parent, name)
	if !ok {
		return refusal
	}
	defer func() { _ = unix.Close(fd) }()
	changingFlags.Lock()
	defer changingFlags.Unlock()
	lifted, err := liftProtection(fd)
	if err == nil {
		err = change()
	}
	if restoreErr := lifted.restore(fd); restoreErr != nil {
		return restoreErr
	}
	return err
}

// openForFlags opens only a regular file or a directory. On a device, an ioctl would go to its driver.
func openForFlags(parent int, name string) (fd int, ok bool) {
	pinned, err := (&Dir{fd: parent}).OpenFd(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return -1, false
	}
	defer func() { _ = unix.Close(pinned) }()
	var stat unix.Stat_t
	if unix.Fstat(pinned, &stat) != nil || !slices.Contains([]uint32{unix.S_IFREG, unix.S_IFDIR}, stat.Mode&unix.S_IFMT) {
		return -1, false
	}
	fd, err = unix.Open(ProcPath(pinned), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return fd, err == nil
}
