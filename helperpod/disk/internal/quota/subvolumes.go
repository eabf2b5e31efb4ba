package quota

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// From linux/btrfs.h.
const (
	btrfsIoctls     = 0x94
	createSubvolume = 14 // BTRFS_IOC_SUBVOL_CREATE
	limitQgroup     = 43 // BTRFS_IOC_QGROUP_LIMIT, which is declared as a read

	limitReferenced = 1 << 0 // BTRFS_QGROUP_LIMIT_MAX_RFER
	subvolumeInode  = 256
)

// volumeArgs is struct btrfs_ioctl_vol_args.
type volumeArgs struct {
	_    int64
	name [4088]byte
}

// limitArgs is struct btrfs_ioctl_qgroup_limit_args, for the subvolume that the descriptor is in.
type limitArgs struct {
	_                 uint64
	flags, referenced uint64
	_                 [3]uint64
}

// subvolumes limits directories on btrfs.
type subvolumes struct {
	base *tree.Dir
}

func (s subvolumes) check() error {
	// With no flags, the call changes no limit.
	err := ioctl(s.base.Fd(), ioctlRead, btrfsIoctls, limitQgroup, &limitArgs{})
	if errors.Is(err, unix.ENOTCONN) {
		return notEnforced(s.base, "run btrfs quota enable on it")
	}
	return s.base.Wrap("read the quota state of", ".", err)
}

func (subvolumes) NewProject() (uint32, error) {
	return 0, nil
}

func (s subvolumes) EnsureDir(rel string, _ uint32) error {
	if has, err := s.base.Has(rel); has || err != nil {
		return err
	}
	return s.base.InParent("make the subvolume", rel, func(parent int, name string) error {
		var args volumeArgs
		copy(args.name[:], name)
		return ioctl(parent, ioctlWrite, btrfsIoctls, createSubvolume, &args)
	})
}

func (subvolumes) CheckDir(dir *tree.Dir, _ uint32) error {
	id, err := dir.ID()
	// On a plain directory, the limit would go to the subvolume around it.
	if err == nil && id.Inode != subvolumeInode {
		return dir.Wrap("limit", ".", ErrLost)
	}
	return err
}

func (s subvolumes) Limit(dir *tree.Dir, _ uint32, bytes int64) error {
	return s.set(dir, max(uint64(bytes), 1))
}

func (s subvolumes) Lift(dir *tree.Dir, _ uint32) error {
	if dir == nil {
		return nil
	}
	return s.set(dir, math.MaxUint64)
}

func (s subvolumes) set(dir *tree.Dir, bytes uint64) error {
	if err := s.CheckDir(dir, 0); err != nil {
		return err
	}
	return dir.Change("set the quota of", ".", func() error {
		return ioctl(dir.Fd(), ioctlRead, btrfsIoctls, limitQgroup, &limitArgs{flags: limitReferenced, referenced: bytes})
	})
}
