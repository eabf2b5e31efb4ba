//go:build linux

package quota

import (
	"encoding/binary"
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/btrfs"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/ioctl"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// From linux/btrfs.h.
const (
	btrfsIoctls = 0x94
	searchTree  = 17 // BTRFS_IOC_TREE_SEARCH
	lookUpInode = 18 // BTRFS_IOC_INO_LOOKUP
	limitQgroup = 43 // BTRFS_IOC_QGROUP_LIMIT, which is declared as a read

	limitReferenced = 1 << 0 // BTRFS_QGROUP_LIMIT_MAX_RFER
	subvolumeInode  = 256
	quotaTree       = 8   // BTRFS_QUOTA_TREE_OBJECTID
	qgroupInfo      = 242 // BTRFS_QGROUP_INFO_KEY
)

// limitArgs is struct btrfs_ioctl_qgroup_limit_args, for the subvolume that the descriptor is in.
type limitArgs struct {
	_                 uint64
	flags, referenced uint64
	_                 [3]uint64
}

// lookupArgs is struct btrfs_ioctl_ino_lookup_args.
type lookupArgs struct {
	subvolume, inode uint64
	_                [4080]byte
}

// searchArgs is struct btrfs_ioctl_search_args, with one struct btrfs_qgroup_info_item as its result.
type searchArgs struct {
	tree                 uint64
	_                    [2]uint64 // The range of object ids, which is 0 for a qgroup.
	minOffset, maxOffset uint64
	_, maxTransaction    uint64
	minType, maxType     uint32
	items                uint32
	_                    [36]byte

	_          [40]byte // The result's header, and its generation.
	referenced [8]byte  // Little-endian, as on the disk.
	_          [3944]byte
}

// subvolumes limits directories on btrfs.
type subvolumes struct {
	base *tree.Dir
}

func (s subvolumes) check() error {
	// The tree exists only while quotas are enabled, and can be searched through a read-only mount.
	err := ioctl.Call(s.base.Fd(), ioctl.Read|ioctl.Write, btrfsIoctls, searchTree, &searchArgs{tree: quotaTree, items: 1})
	if errors.Is(err, unix.ENOENT) {
		return notEnforced(s.base, "run btrfs quota enable on it")
	}
	return s.base.Wrap("read the quota state of", ".", err)
}

func (subvolumes) NewProject() (uint32, error) {
	return 0, nil
}

func (s subvolumes) EnsureDir(rel string, _ uint32) error {
	return btrfs.EnsureSubvolume(s.base, rel)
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

// Used lags behind writes until the next commit, which by default comes every 30 seconds.
func (s subvolumes) Used(dir *tree.Dir, _ uint32) (int64, *int64, error) {
	if err := s.CheckDir(dir, 0); err != nil {
		return 0, nil, err
	}
	lookup := lookupArgs{inode: subvolumeInode}
	if err := ioctl.Call(dir.Fd(), ioctl.Read|ioctl.Write, btrfsIoctls, lookUpInode, &lookup); err != nil {
		return 0, nil, dir.Wrap("find the subvolume of", ".", err)
	}
	search := searchArgs{
		tree: quotaTree, minOffset: lookup.subvolume, maxOffset: lookup.subvolume,
		maxTransaction: math.MaxUint64, minType: qgroupInfo, maxType: qgroupInfo, items: 1,
	}
	err := ioctl.Call(dir.Fd(), ioctl.Read|ioctl.Write, btrfsIoctls, searchTree, &search)
	if err == nil && search.items == 0 {
		err = ErrLost
	}
	return int64(binary.LittleEndian.Uint64(search.referenced[:])), nil, dir.Wrap("read the quota of", ".", err)
}

func (s subvolumes) set(dir *tree.Dir, bytes uint64) error {
	if err := s.CheckDir(dir, 0); err != nil {
		return err
	}
	return dir.Change("set the quota of", ".", func() error {
		return ioctl.Call(dir.Fd(), ioctl.Read, btrfsIoctls, limitQgroup, &limitArgs{flags: limitReferenced, referenced: bytes})
	})
}
