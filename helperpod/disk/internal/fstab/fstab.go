// Package fstab tells from a node's /etc/fstab that a filesystem is not mounted.
package fstab

import (
	"path"
	"slices"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Table is the entries that a base path can lie in.
type Table []entry

type entry struct {
	mountPoint string
	// subvolume and bindSource say which directory of its filesystem is mounted, if that is not the top.
	subvolume, bindSource string
}

// systemMounts hold the kubelet's directory, so they are mounted on a node that runs pods.
var systemMounts = []string{"/", "/var", "/var/lib"}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`)

// Parse skips the lines that it does not understand, as mount does.
func Parse(text string) Table {
	var table Table
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		e := entry{mountPoint: path.Clean(unescape.Replace(fields[1]))}
		if len(fields) > 3 {
			e.readOptions(unescape.Replace(fields[0]), unescape.Replace(fields[3]))
		}
		if path.IsAbs(e.mountPoint) && !slices.Contains(systemMounts, e.mountPoint) {
			table = append(table, e)
		}
	}
	return table
}

func (e *entry) readOptions(source, options string) {
	for option := range strings.SplitSeq(options, ",") {
		if name, isSubvolume := strings.CutPrefix(option, "subvol="); isSubvolume {
			e.subvolume = path.Join("/", name)
		} else if option == "bind" || option == "rbind" {
			e.bindSource = path.Clean(source)
		}
	}
}

// Unmounted returns a mount point at or above the base path that lacks its mount, or "".
// Root is the base path's place in its filesystem.
func (t Table) Unmounted(base, root string) string {
	var nearest entry
	for _, e := range t {
		if task.Within(base, e.mountPoint) && len(e.mountPoint) >= len(nearest.mountPoint) {
			nearest = e
		}
	}
	if nearest.mountPoint == "" || nearest.isMountedFor(base, root) {
		return ""
	}
	return nearest.mountPoint
}

// isMountedFor goes by the mount point's own name, which a mount hides from the path's place in its filesystem.
// Even the system disk can be mounted there, as a subvolume or by a bind mount, and under the same name.
func (e entry) isMountedFor(base, root string) bool {
	below := strings.TrimPrefix(base, e.mountPoint)
	switch {
	case e.subvolume != "":
		return root == path.Join(e.subvolume, below)
	case e.bindSource != "" && strings.HasSuffix(root, path.Join(e.bindSource, below)):
		return true
	}
	return !strings.HasSuffix(root, path.Join("/", path.Base(e.mountPoint), below))
}
