//go:build linux

package disk

import (
	"path"
	"slices"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// foundLedger is a disk id, and the directory on the node that has it.
type foundLedger struct{ id, path string }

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
	hung := probeAll(len(mounts), func(i int) bool { return tree.Hangs(mounts[i].Mountpoint, ledger.IDPath, hangLimit) })
	for i, m := range mounts {
		if hung[i] {
			continue
		}
		if dir, err := tree.Open(m.Mountpoint, path.Join("/", strings.TrimPrefix(m.Mountpoint, top)), tree.Hooks{}); err == nil {
			found = append(found, n.ledgersBelow(dir, m.Root)...)
			dir.Close()
		}
	}
	return found
}

// ledgersBeside looks on the filesystem that a missing base path would be made on.
func (n *node) ledgersBeside(b *base) []foundLedger {
	toBeMade := strings.TrimPrefix(b.path, b.dir.Path("."))
	return n.ledgersBelow(b.dir, path.Join("/", strings.TrimSuffix(b.fs.Root, toBeMade)))
}

// ledgersBelow is given the directory's own place in its filesystem.
func (n *node) ledgersBelow(dir *tree.Dir, place string) (found []foundLedger) {
	for _, root := range n.roots {
		if !task.Within(root, place) {
			continue
		}
		if base, err := dir.Sub(path.Join(".", strings.TrimPrefix(root, place))); err == nil {
			if l, _ := ledger.Open(base); l.ID() != "" {
				found = append(found, foundLedger{id: l.ID(), path: base.Path(".")})
			}
			base.Close()
		}
	}
	return found
}
