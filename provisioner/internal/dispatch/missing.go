package dispatch

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// The kubelet makes a base path only once a helper has asked for it. Only the hostPath type Directory prevents that: without
// a type, the container runtime makes the path. Where the kubelet then finds no directory, the next helper mounts
// the parent. From there it tells a missing path from a dead disk, and judges the filesystem that the path would be on.

// promptEventInterval is for a person or a pod that waits. Each missing level of a path costs one such interval.
const promptEventInterval = 500 * time.Millisecond

// missingPaths remembers what to mount in place of each base path that has been looked for, or "" if it exists.
// A path that a pool lists and a node lacks would otherwise cost each of its helpers a failed pod.
type missingPaths struct {
	mu    sync.Mutex
	above map[pathOnNode]string
}

type pathOnNode struct{ node, path string }

func (m *missingPaths) note(node string, request task.Request, answer task.Answer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.above == nil {
		m.above = map[pathOnNode]string{}
	}
	for i, base := range request.Bases {
		if !answer.Disks[i].Missing {
			base.Above = ""
		}
		m.above[pathOnNode{node, base.Path}] = base.Above
	}
}

func (m *missingPaths) lookUp(node, path string) (above string, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	above, known = m.above[pathOnNode{node, path}]
	return above, known
}

func (m *missingPaths) forget(node string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.above, func(key pathOnNode, _ string) bool { return key.node == node })
}

// isSpared says whether the kubelet must not make the base path. One that has PVs is made
// even for a look, so that a disk which is gone is judged in the same way by every helper.
func (b *batch) isSpared(base task.Base) bool {
	needsIt := func(t *ticket) bool {
		return slices.Contains(t.Task.BasePaths(), base.Path) && (t.MakesPath || !t.Task.CanJudgeFromAbove(base.Path))
	}
	return len(base.Known) == 0 && !slices.Contains(b.wanted, base.Path) && !slices.ContainsFunc(b.tickets, needsIt)
}

// eventInterval is short where a mount may well fail. The controller's own looks can wait, and may be on all nodes at once.
func (b *batch) eventInterval() time.Duration {
	d := b.dispatcher
	isUntried := func(base task.Base) bool {
		_, known := d.missing.lookUp(b.lane.node, base.Path)
		return !known && b.isSpared(base)
	}
	mayFail := func(t *ticket) bool { return b.view == task.WideView || slices.ContainsFunc(t.Bases, isUntried) }
	if d.config.StartedBy == names.ByPlugin || !b.lane.work.IsReadOnly() && slices.ContainsFunc(b.tickets, mayFail) {
		return promptEventInterval
	}
	return 0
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
	if base.Shared || !b.isSpared(base) {
		return ""
	}
	base.Above = ""
	// A scan asks the kubelet anew, which also sees a path that has come back as a symlink.
	if b.lane.work != WorkScan {
		base.Above, _ = b.dispatcher.missing.lookUp(b.lane.node, base.Path)
	}
	for _, dir := range b.missing {
		if task.Within(base.Mounted(), dir) {
			base.Above = path.Dir(dir)
		}
	}
	return base.Above
}
