package metrics

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
)

var (
	diskSize     = diskDesc("anynode_disk_size_bytes", "Size of the base path's filesystem")
	diskFree     = diskDesc("anynode_disk_free_bytes", "Free space of the base path's filesystem")
	diskReserved = diskDesc("anynode_disk_reserved_bytes", "Sum of the sizes of the base path's volumes")
	diskHealthy  = diskDesc("anynode_disk_healthy", "Whether the base path could take a volume")
	diskFault    = diskDesc("anynode_disk_fault", "Why the base path could take no volume", "cause")
	diskAge      = prometheus.NewDesc("anynode_disk_age_seconds", "Time since a helper last saw the base path.", []string{"node", "path"}, nil)
	orphans      = prometheus.NewDesc("anynode_orphans", "Volume directories without a PV, at the node's last scan.", []string{"node"}, nil)
)

func diskDesc(name, help string, moreLabels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help+", when a helper last saw it.", slices.Concat([]string{"node", "path"}, moreLabels), nil)
}

// basePath is what the cluster says of a base path.
type basePath struct {
	// mountRules say whether a data disk belongs at the path, so that finding none mounted there is a fault.
	mountRules []task.MountRule
	// maxAge, unless zero, is how long the path's series are exported after
	// a helper saw it. It is set for nodes that monitoring does not visit.
	maxAge time.Duration
}

// observation is a base path as a helper saw it.
type observation struct {
	task.Disk
	at time.Time
}

// nodes reports what helpers last saw on each node. It starts none of its own.
type nodes struct {
	// basePaths returns those that a class or a PV has on the node; none if the node is gone.
	basePaths func(node string) map[string]basePath
	orphans   func() map[string]int

	mu    sync.Mutex
	disks map[string]map[string]observation
}

func newNodes(basePaths func(string) map[string]basePath, orphans func() map[string]int) *nodes {
	return &nodes{basePaths: basePaths, orphans: orphans, disks: map[string]map[string]observation{}}
}

func (n *nodes) noteDisks(report dispatch.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for path, disk := range report.Disks {
		switch {
		case !disk.Shared:
			n.disksOf(report.Node)[path] = observation{Disk: disk, at: time.Now()}
		// A share is shown once. That one node lacks it says little, but monitoring goes on to others.
		case disk.ID != "" || report.Work == dispatch.WorkMeasure:
			n.disksOf(share.AnyNode)[path] = observation{Disk: disk, at: time.Now()}
		}
	}
}

// noteFaults records a disk that the kubelet could not even mount into a helper, so that no report describes it.
func (n *nodes) noteFaults(job dispatch.Finished) {
	var failed *dispatch.FaultError
	if !errors.As(job.Err, &failed) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	disks := n.disksOf(job.Node)
	for _, fault := range failed.Faults {
		if disk := disks[fault.Base]; dispatch.DiskBroken.Of(&fault) {
			disk.Fault, disk.at = &fault, time.Now()
			disks[fault.Base] = disk
		}
	}
}

// disksOf needs the mutex held.
func (n *nodes) disksOf(node string) map[string]observation {
	if n.disks[node] == nil {
		n.disks[node] = map[string]observation{}
	}
	return n.disks[node]
}

func (n *nodes) forget(node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.disks, node)
}

// copyOfDisks lets a scrape work without the mutex, which in a large cluster would hold up helpers' answers.
func (n *nodes) copyOfDisks() map[string]map[string]observation {
	n.mu.Lock()
	defer n.mu.Unlock()
	copied := make(map[string]map[string]observation, len(n.disks))
	for node, disks := range n.disks {
		copied[node] = maps.Clone(disks)
	}
	return copied
}

func (n *nodes) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{diskSize, diskFree, diskReserved, diskHealthy, diskFault, diskAge, orphans} {
		descs <- desc
	}
}

func (n *nodes) Collect(metrics chan<- prometheus.Metric) {
	for node, count := range n.orphans() {
		metrics <- gauge(orphans, int64(count), node)
	}
	for node, disks := range n.copyOfDisks() {
		// A path that is no longer in use is left out. No helper visits it, so its last state would be exported for ever.
		inUse, seen := n.basePaths(node), map[string]task.Disk{}
		for path, disk := range disks {
			seen[path] = disk.Disk
		}
		for path, disk := range disks {
			if base, isInUse := inUse[path]; isInUse && (base.maxAge == 0 || time.Since(disk.at) < base.maxAge) {
				if slices.ContainsFunc(base.mountRules, func(rule task.MountRule) bool { return rule.Refusal(path, seen) != nil }) {
					disk.Fault = &task.Fault{Cause: task.Unmounted}
				}
				collectDisk(metrics, disk, node, path)
			}
		}
	}
}

func collectDisk(metrics chan<- prometheus.Metric, disk observation, node, path string) {
	metrics <- gauge(diskAge, int64(time.Since(disk.at).Seconds()), node, path)
	metrics <- gauge(diskHealthy, oneIf(disk.Fault == nil), node, path)
	if disk.Fault != nil {
		metrics <- gauge(diskFault, 1, node, path, causeOf(&dispatch.FaultError{Faults: []task.Fault{*disk.Fault}}))
	}
	// A dead disk has no figures, and an unmounted one has those of the filesystem above it.
	if disk.Size == 0 || disk.Fault != nil && disk.Fault.Cause == task.Unmounted {
		return
	}
	metrics <- gauge(diskSize, disk.Size, node, path)
	metrics <- gauge(diskFree, disk.Free, node, path)
	metrics <- gauge(diskReserved, disk.Reserved, node, path)
}
