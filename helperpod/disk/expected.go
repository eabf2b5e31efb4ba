//go:build linux

package disk

import (
	"os"
	"path"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/fstab"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// readFstab is empty on the many systems that have none, or only a symlink that leads out of /etc.
func (n *node) readFstab(request task.Request) fstab.Table {
	if !request.NeedsFstab() {
		return nil
	}
	text, _ := os.ReadFile(path.Join(n.readOnlyPath(task.NodeEtc), "fstab"))
	return fstab.Parse(string(text))
}

// whyExpected says why a base path on the system disk should have a disk of its own, or "".
func (n *node) whyExpected(b *base) string {
	if why := n.whyExpectedHere(b); why != "" || !b.wasSighted() {
		return why
	}
	return "it is a disk of its own on node " + b.sighting.Node
}

// whyExpectedHere leaves out what other nodes have, which is the weakest sign.
func (n *node) whyExpectedHere(b *base) string {
	if !b.fs.System {
		return ""
	}
	if mountPoint := n.fstab.Unmounted(b.path, b.fs.Root); mountPoint != "" {
		return "/etc/fstab has a filesystem for " + mountPoint
	}
	if b.wasSighted() && b.sighting.Node == "" {
		return "this node had a disk there before"
	}
	return ""
}

// wasSighted says whether a base path on the system disk has been seen on another filesystem.
func (b *base) wasSighted() bool {
	return b.fs.System && b.sighting != nil && b.sighting.UnlessRoot != b.fs.Root
}

// mounts returns what a task.MountRule goes by. The node must be locked.
func (n *node) mounts() map[string]task.Disk {
	disks := map[string]task.Disk{}
	for _, b := range n.bases {
		if !b.hidesRecords() {
			disks[b.path] = n.mountOf(b)
		}
	}
	return disks
}

func (n *node) mountOf(b *base) task.Disk {
	return task.Disk{Identity: b.identity(), Device: b.fs.Device, Type: b.fs.Type, System: b.fs.System, Expected: n.whyExpected(b)}
}
