//go:build linux

package tree

import (
	"errors"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Place is where a file is, whichever mount it is reached through.
type Place struct {
	// Device is the same for all of a filesystem, unlike st_dev on btrfs.
	Device string
	Type   string
	// Root is the file's path from the top of its filesystem.
	Root string
	// LocksStayLocal says that an NFS mount does not send its locks to the server.
	LocksStayLocal bool
	// Server is the address that an NFS or SMB mount talks to. It is a loopback address if the mount shows that to be the client's own.
	Server netip.Addr
	// ReadOnly is about the filesystem itself, whatever this mount of it allows.
	ReadOnly bool
}

// PlaceOf looks up an open file in the mount table.
func PlaceOf(fd int) (Place, error) {
	var stat unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat); err != nil {
		return Place{}, err
	}
	if stat.Mask&unix.STATX_MNT_ID == 0 {
		return Place{}, ErrOldKernel
	}
	here, err := os.Readlink(ProcPath(fd))
	if err != nil {
		return Place{}, err
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		found := uint64(m.ID) == stat.Mnt_id
		return !found, found
	})
	if err != nil {
		return Place{}, err
	}
	if len(mounts) == 0 {
		return Place{}, errors.New("it is not in the mount table")
	}
	m := mounts[0]
	return Place{
		Device: deviceOf(m),
		Type:   m.FSType,
		Root:   path.Join(m.Root, strings.TrimPrefix(here, m.Mountpoint)),
		// The kernel shows nolock as local_lock=all too.
		LocksStayLocal: strings.Contains(m.VFSOptions, "local_lock=all") || strings.Contains(m.VFSOptions, "local_lock=flock"),
		Server:         serverIn(m.VFSOptions),
		ReadOnly:       slices.Contains(strings.Split(m.VFSOptions, ","), "ro"),
	}, nil
}

func serverIn(options string) netip.Addr {
	var server, client netip.Addr
	isUsualPort := true
	for option := range strings.SplitSeq(options, ",") {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "addr":
			server, _ = netip.ParseAddr(value)
		case "clientaddr":
			client, _ = netip.ParseAddr(value)
		case "port":
			isUsualPort = slices.Contains([]string{"0", "445", "2049"}, value)
		}
	}
	switch {
	case server.IsLoopback() && !isUsualPort:
		// This is the near end of a tunnel, as with EFS and TLS.
		return netip.Addr{}
	case server.IsValid() && server == client:
		return netip.IPv6Loopback()
	}
	return server
}

// Mount shows the directory Root of the filesystem Device at Point.
type Mount struct{ Point, Device, Root string }

// LocalMounts returns the mounts at or below top that show one of these places of a filesystem on the node's own devices.
func LocalMounts(top string, places []string) (found []Mount, _ error) {
	all, err := mountinfo.GetMounts(nil)
	for _, m := range all {
		// These two make up device numbers, as filesystems without a device do.
		isLocal := m.Major != 0 || m.FSType == "btrfs" || m.FSType == "zfs"
		showsOne := slices.ContainsFunc(places, func(place string) bool { return task.Within(place, m.Root) })
		if isLocal && showsOne && task.Within(m.Mountpoint, top) {
			found = append(found, Mount{Point: m.Mountpoint, Device: deviceOf(m), Root: m.Root})
		}
	}
	return found, err
}

// CheckNoMounts fails with ErrMount if anything is mounted at d or below it. It reads
// the mount table, so it takes no longer for a large tree.
func (d *Dir) CheckNoMounts() error { return d.checkMounts(false) }

// CheckNoMountsBelow is CheckNoMounts for a directory that is mounted itself.
func (d *Dir) CheckNoMountsBelow() error { return d.checkMounts(true) }

func (d *Dir) checkMounts(onlyBelow bool) error {
	here, err := os.Readlink(ProcPath(d.fd))
	if err != nil {
		return d.Wrap("look for mounts in", ".", err)
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		found := task.Within(m.Mountpoint, here) && (!onlyBelow || m.Mountpoint != here)
		return !found, found
	})
	if err != nil || len(mounts) == 0 {
		return d.Wrap("look for mounts in", ".", err)
	}
	return d.Wrap("remove", strings.TrimPrefix(mounts[0].Mountpoint, here), ErrMount)
}

// ProcPath returns a path that leads to an open file, wherever it has moved.
func ProcPath(fd int) string {
	return "/proc/self/fd/" + strconv.Itoa(fd)
}
