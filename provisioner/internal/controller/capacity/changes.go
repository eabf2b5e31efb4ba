package capacity

import (
	"errors"
	"sync"
	"time"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// reorderWindow is how close together two helpers' answers must be for their order to
// be uncertain. It is longer than an answer takes from the disk to the controller.
const reorderWindow = 3 * time.Second

// changes holds, for each node, what helpers have reported of its disks since its objects were last written.
type changes struct {
	mu     sync.Mutex
	byNode map[string]nodeChanges
}

type nodeChanges struct {
	outdated bool
	// disks has the latest figures. It is nil if they are uncertain, so that the node must be scanned.
	disks map[string]task.Disk
	// work and received describe the last report.
	work     dispatch.Work
	received time.Time
}

// outdatesFigures says whether the node's objects must be written again. A refused
// create counts too, since the scheduler chose the node by figures that may be wrong.
func outdatesFigures(report dispatch.Report) bool {
	if report.Work == dispatch.WorkScan || report.OnlyShares {
		return false
	}
	return report.Changed || errors.Is(report.Err, helperpod.ErrUnknown) || report.Err == nil && !report.Work.FreesRoom()
}

func (n *changes) record(report dispatch.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.byNode[report.Node]
	latest := nodeChanges{outdated: true, disks: report.Disks, work: report.Work, received: time.Now()}
	// Helpers of two kinds run side by side, so the later answer may have the earlier figures.
	if last.work != report.Work && time.Since(last.received) < reorderWindow {
		latest.disks = nil
	}
	n.byNode[report.Node] = latest
}

// markOutdated has the node scanned.
func (n *changes) markOutdated(node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.byNode[node]
	n.byNode[node] = nodeChanges{outdated: true, work: last.work, received: last.received}
}

func (n *changes) take(node string) (disks map[string]task.Disk, outdated bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.byNode[node]
	n.byNode[node] = nodeChanges{work: last.work, received: last.received}
	return last.disks, last.outdated
}

func (n *changes) forget(node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byNode, node)
}
