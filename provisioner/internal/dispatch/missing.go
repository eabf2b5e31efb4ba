package dispatch

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// A helper that only looks must not make a base path that has no volume. Only the hostPath type Directory prevents that: without
// a type, the container runtime makes the path. Where the kubelet then finds no directory, the next helper mounts
// the parent. From there it tells a missing path from a dead disk, and measures the filesystem that the path would be on.

// promptEventInterval is for a person who waits. Each missing level of a path costs one such interval.
const promptEventInterval = 500 * time.Millisecond

// isSpared says whether the kubelet must not make the base path. One that has PVs is mounted
// as for a delete, so that a disk which is gone is judged in the same way by every helper.
func isSpared(base task.Base, request task.Request) bool {
	onlyLooks := !slices.ContainsFunc(request.Tasks, func(t task.Task) bool { return t.Scan == nil && t.Measure == nil })
	return onlyLooks && len(base.Known) == 0
}

// makeReadOnly covers the filesystems below the mount too, except with CRI-O, which refuses that for a directory above its own storage.
func makeReadOnly(mount *v1.VolumeMount, node *v1.Node) {
	mount.ReadOnly = true
	if !strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "cri-o:") {
		mount.RecursiveReadOnly = new(v1.RecursiveReadOnlyIfPossible)
	}
}

// mountAboveMissing says whether err tells of missing paths that the next helper can get around.
func (b *batch) mountAboveMissing(err error) bool {
	failure, ok := errors.AsType[*helperpod.MissingPathsError](err)
	if !ok {
		return false
	}
	b.missing = append(b.missing, failure.Paths...)
	return slices.ContainsFunc(b.request.Bases, func(base task.Base) bool { return b.above(base) != base.Above })
}

// above returns the directory to mount in place of a base path, or "". A share that is missing is a fault.
func (b *batch) above(base task.Base) string {
	if base.Shared || !isSpared(base, b.request) {
		return ""
	}
	base.Above = ""
	for _, dir := range b.missing {
		if task.Within(base.Mounted(), dir) {
			base.Above = path.Dir(dir)
		}
	}
	return base.Above
}
