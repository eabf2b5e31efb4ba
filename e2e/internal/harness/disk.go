package harness

import "path"

// Disk is a filesystem on a node. It is unmounted and destroyed when the scenario ends.
type Disk struct {
	// Path is its mount point, below the scenario's Root.
	Path string
	// Image is the file behind a loop disk: `mount -o loop Image Path` brings an unmounted one back.
	Image string
}

// Tmpfs mounts a disk in memory at Root/name, with mount options such as "size=8m" or "ro".
func (s *Scenario) Tmpfs(node, name, options string) Disk {
	s.T.Helper()
	disk := Disk{Path: path.Join(s.Root, name)}
	s.Sh(node, `mkdir -p "$1" && mount -t tmpfs -o "$2" tmpfs "$1"`, disk.Path, options)
	return disk
}

// makeLoopDisk leaves ext4's tables unwritten, so that even a 900G disk takes a few megabytes.
const makeLoopDisk = `
mkdir -p "$1" "${2%/*}"
image=$(mktemp "$2.XXXX") && truncate -s "$4" "$image"
case $3 in
  ext4) mkfs.ext4 -q -m0 -i $(( $(stat -c %s "$image") > 1<<34 ? 1<<22 : 1<<14 )) -E lazy_itable_init=1,lazy_journal_init=1 "$image"
        options=loop,noinit_itable ;;
  *)    "mkfs.$3" -q "$image"
        options=loop ;;
esac
mv "$image" "$2"
mount -o $options "$2" "$1"`

// LoopDisk mounts a new, sparse disk at Root/name. The filesystem is ext4, xfs
// (300M or more) or btrfs (128M or more), and the size is such as "64M" or "900G".
// To swap a disk, unmount it and ask for the same name again.
func (s *Scenario) LoopDisk(node, name, filesystem, size string) Disk {
	s.T.Helper()
	disk := Disk{Path: path.Join(s.Root, name), Image: path.Join(s.Root, "images", path.Base(name))}
	s.Sh(node, makeLoopDisk, disk.Path, disk.Image, filesystem, size)
	return disk
}

// Share mounts one new filesystem at Root/name on all these nodes. They have one kernel, so its locks and caches are the same on each.
func (s *Scenario) Share(name string, nodes ...string) Disk {
	s.T.Helper()
	share := s.LoopDisk(nodes[0], name, "ext4", "20G")
	for _, node := range nodes[1:] {
		s.MountShare(share, nodes[0], node)
	}
	return share
}

// MountShare gives a node the share that another has.
func (s *Scenario) MountShare(share Disk, from, to string) {
	s.T.Helper()
	device := s.Sh(from, `findmnt -n -o source "$1"`, share.Path)
	s.Sh(to, `[[ -e $2 ]] || mknod "$2" b 7 "${2#/dev/loop}"; mkdir -p "$1" && mount -o noinit_itable "$2" "$1"`, share.Path, device)
}

// holdLock locks the directory $1 and hands the lock to a process that lives as long as the file $2.
const holdLock = `
touch "$2"
exec 9<"$1"
flock 9
while [[ -e $2 ]]; do sleep 0.1; done </dev/null >/dev/null 2>&1 &`

// HoldLock takes the lock of an existing base path, so that the node's helpers
// stall until it is released or the scenario ends. They give up after a minute.
func (s Exclusive) HoldLock(node, base string) (release func()) {
	s.T.Helper()
	held := s.Sh(node, "mktemp")
	s.Sh(node, holdLock, base, held)
	return s.Defer(func() { s.Sh(node, `rm "$1"`, held) })
}
