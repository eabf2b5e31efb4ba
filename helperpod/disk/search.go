//go:build linux

package disk

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// foundLedger is a disk id, with the directory on the node that has it, and that directory's filesystem.
type foundLedger struct{ id, path, device string }

// rootsOf returns the places in their filesystems at which the request's base paths have had a ledger.
func rootsOf(request task.Request) (roots []string) {
	for _, b := range slices.Concat(request.Bases, request.Unseen) {
		for _, disk := range b.Known {
			if disk.Root != "" && !slices.Contains(roots, disk.Root) {
				roots = append(roots, disk.Root)
			}
		}
	}
	return roots
}

// findLedgers looks at those places on each of the node's local filesystems. So it finds a disk wherever that is mounted, unless it cannot be read.
func (n *node) findLedgers() (found []foundLedger) {
	top := n.readOnlyPath(task.NodeRoot)
	// Without the mount table, every base path fails by itself.
	mounts, _ := tree.LocalMounts(top, n.roots)
	hung := probeAll(len(mounts), func(i int) bool { return tree.Hangs(mounts[i].Point, ledger.IDPath, hangLimit) })
	for i, m := range mounts {
		if hung[i] {
			continue
		}
		if dir, err := tree.Open(m.Point, path.Join("/", strings.TrimPrefix(m.Point, top)), tree.Hooks{}); err == nil {
			// Another mount may cover this one.
			if place, err := tree.PlaceOf(dir.Fd()); err == nil && place.Device == m.Device {
				found = append(found, n.ledgersBelow(dir, m.Device, m.Root)...)
			}
			dir.Close()
		}
	}
	// A disk also shows in the root directories of containers, this one's too. The shortest path is the one that an admin knows.
	slices.SortStableFunc(found, func(a, b foundLedger) int { return cmp.Compare(len(a.path), len(b.path)) })
	return found
}

// ledgersOn returns those that are in sight on the filesystem which b is on, or would be made on.
func (n *node) ledgersOn(b *base) (found []foundLedger) {
	if b.missing {
		toBeMade := strings.TrimPrefix(b.path, b.dir.Path("."))
		return n.ledgersBelow(b.dir, b.fs.Device, path.Join("/", strings.TrimSuffix(b.fs.Root, toBeMade)))
	}
	if id := b.ledger.ID(); id != "" {
		found = append(found, foundLedger{id: id, path: b.path, device: b.fs.Device})
	}
	for _, other := range n.ledgers {
		if other.device == b.fs.Device {
			found = append(found, other)
		}
	}
	return found
}

// ledgersBelow is given the directory's filesystem, and its place in that.
func (n *node) ledgersBelow(dir *tree.Dir, device, place string) (found []foundLedger) {
	for _, root := range n.roots {
		if !task.Within(root, place) {
			continue
		}
		if base, err := dir.Sub(path.Join(".", strings.TrimPrefix(root, place))); err == nil {
			if l, _ := ledger.Open(base); l.ID() != "" {
				found = append(found, foundLedger{id: l.ID(), path: base.Path("."), device: device})
			}
			base.Close()
		}
	}
	return found
}
