//go:build linux

package disk

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/quota"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// wayDown leads from the directory that is mounted for a base path to the base path.
func wayDown(b task.Base) string {
	return path.Join(".", strings.TrimPrefix(b.Path, b.Mounted()))
}

// openNearest opens the base path or, if that is missing, the nearest directory above it. The path may exist
// though the kubelet did not find it: it was made a moment later, or the kubelet runs in a container.
func openNearest(mountPath string, b task.Base, hooks tree.Hooks) (*tree.Dir, error) {
	mounted, err := tree.Open(mountPath, b.Mounted(), hooks)
	if err != nil {
		return nil, err
	}
	for rel := wayDown(b); rel != "."; rel = path.Dir(rel) {
		if dir, err := mounted.Enter(rel); !errors.Is(err, fs.ErrNotExist) {
			mounted.Close()
			return dir, err
		}
	}
	return mounted, nil
}

// hangsAt also probes the base path itself, where a directory above is mounted, since it may be on another disk.
func hangsAt(mountPath string, b task.Base) bool {
	if tree.Hangs(mountPath, ledger.IDPath, hangLimit) {
		return true
	}
	return b.Above != "" && tree.Hangs(path.Join(mountPath, wayDown(b)), ledger.IDPath, hangLimit)
}

// markMissing keeps the figures of the filesystem, and puts the store out of use.
func (s *store) markMissing(b task.Base) {
	// A dead disk may say "not found" from the cache.
	if _, s.err = s.dir.IsEmpty("."); s.err != nil {
		return
	}
	if s.fs, s.err = s.measure(); s.err != nil {
		return
	}
	s.missing, s.err = true, refuse(task.OtherDisk, "%s does not exist", b.Path)
}

// wantExistingPaths asks for the task's base paths that are mounted from above, and are not missing after all.
func (n *node) wantExistingPaths(t task.Task) []task.Fault {
	return wantPaths(n.bases, func(b *base) bool {
		return b.fromAbove && !b.missing && causeOf(b.err) != task.Hung && slices.Contains(t.BasePaths(), b.path)
	})
}

func wantPaths(bases []*base, isWanted func(*base) bool) (faults []task.Fault) {
	for _, b := range bases {
		if isWanted(b) {
			faults = append(faults, *faultOf(b.path, refuse(task.NeedsPath, "%s is not mounted into the helper for writing", b.path)))
		}
	}
	return faults
}

// checkWouldEnforceQuota is for a missing base path, and names that in place of the directory above.
func (b *base) checkWouldEnforceQuota() error {
	_, err := quota.For(b.dir)
	if notEnforced, ok := errors.AsType[*quota.NotEnforcedError](err); ok {
		return &quota.NotEnforcedError{Base: b.path, Reason: notEnforced.Reason}
	}
	return err
}
