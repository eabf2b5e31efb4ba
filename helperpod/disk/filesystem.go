//go:build linux

package disk

import (
	"math"
	"net/netip"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// Filesystem is what is known of the filesystem that a base path is on.
type Filesystem struct {
	// Device is equal for base paths on one filesystem.
	Device string
	Type   string
	// Root is the base path's place in the filesystem: /vols for /mnt/disk1/vols.
	Root string
	// System marks the node's root filesystem, and the one with the kubelet's directory.
	System bool
	// Free is what users other than root can still write.
	Size, Free int64
	// FreeInodes is zero both if NoInodes is set and where their number is not fixed.
	FreeInodes int64
	NoInodes   bool
	ReadOnly   bool
	// LocksStayLocal says that the mount keeps its locks from other nodes.
	LocksStayLocal bool
	// Server is that of task.Disk.
	Server netip.Addr
}

// kubeletsFile is mounted into every container from the kubelet's directory.
const kubeletsFile = "/dev/termination-log"

// measurer returns a function that asks the kernel about a base path. Dir is that path or, if it is missing, the nearest above it.
func measurer(dir *tree.Dir, b task.Base) func() (Filesystem, error) {
	locate := sync.OnceValues(func() (Filesystem, error) {
		place, err := tree.PlaceOf(dir.Fd())
		missing := strings.TrimPrefix(b.Path, dir.Path("."))
		root := path.Join(place.Root, missing)
		// The node's mount table is out of sight. But only on the filesystem that is
		// mounted at / does the whole path show in the root, behind any subvolume's name.
		system := strings.HasSuffix(root, dir.Path(missing)) || place.Device == kubeletsDevice()
		return Filesystem{
			Device: place.Device, Type: place.Type, Root: root, System: system, ReadOnly: place.ReadOnly, LocksStayLocal: place.LocksStayLocal, Server: place.Server,
		}, dir.Wrap("find the filesystem of", ".", err)
	})
	return func() (Filesystem, error) {
		fs, err := locate()
		if err != nil {
			return Filesystem{}, err
		}
		var stat unix.Statfs_t
		if err := unix.Fstatfs(dir.Fd(), &stat); err != nil {
			return fs, dir.Wrap("statfs", ".", err)
		}
		fs.Size = int64(stat.Blocks * uint64(stat.Frsize))
		fs.Free = int64(stat.Bavail * uint64(stat.Frsize))
		// btrfs has no fixed number of inodes, and reports none at all.
		fs.NoInodes = stat.Files > 0 && stat.Ffree == 0
		fs.FreeInodes = int64(min(stat.Ffree, math.MaxInt64))
		// The mount of a directory above is always read-only.
		if b.Above == "" {
			fs.ReadOnly = stat.Flags&unix.ST_RDONLY != 0
		}
		return fs, nil
	}
}

// kubeletsDevice is empty outside a pod.
func kubeletsDevice() string {
	fd, err := unix.Open(kubeletsFile, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	place, _ := tree.PlaceOf(fd)
	return place.Device
}
