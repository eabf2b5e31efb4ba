package orphan

import (
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// quietPeriod is far longer than the PVs take to catch up with what a helper has done.
const quietPeriod = 30 * time.Second

// tallies notices orphans without a scan. Every helper reports the bytes that are reserved on its
// disks. Once a node is quiet, any reserved bytes that its PVs do not account for belong to an orphan.
type tallies struct {
	// onQuiet is called when no helper has ended on the node for quietPeriod.
	onQuiet func(node string)

	mu     sync.Mutex
	byNode map[string]*tally
}

// tally holds bytes by disk id.
type tally struct {
	quiet *time.Timer
	// reserved is what helpers have reported since the last comparison. surplus is the excess over the PVs at that comparison.
	reserved, surplus map[string]int64
}

func (t *tallies) note(report dispatch.Report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	node := t.byNode[report.Node]
	if node == nil {
		node = &tally{reserved: map[string]int64{}, surplus: map[string]int64{}}
		node.quiet = time.AfterFunc(quietPeriod, func() { t.onQuiet(report.Node) })
		t.byNode[report.Node] = node
	}
	// A monitoring helper changes no reservation. If it restarted the
	// timer, a short interval would put the comparison off for ever.
	if report.Work != dispatch.WorkMeasure || len(node.reserved) == 0 {
		node.quiet.Reset(quietPeriod)
	}
	for _, disk := range report.Disks {
		if disk.ID != "" {
			node.reserved[disk.ID] = disk.Reserved
		}
	}
}

// compare says whether orphans have come or gone on the node, which has these PVs.
func (t *tallies) compare(nodeName string, pvs []*v1.PersistentVolume) (changed bool) {
	accounted := map[string]int64{}
	for _, pv := range pvs {
		if v, err := volume.Read(pv); err == nil {
			accounted[v.Disk.ID] += pv.Spec.Capacity.Storage().Value()
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	node := t.byNode[nodeName]
	if node == nil {
		return false
	}
	for id, reserved := range node.reserved {
		if surplus := max(0, reserved-accounted[id]); surplus != node.surplus[id] {
			node.surplus[id], changed = surplus, true
		}
	}
	clear(node.reserved)
	return changed
}

// explain takes the orphans that a scan has reported for the surplus of their disks, so that they cause no second scan.
func (t *tallies) explain(nodeName string, orphans []task.Volume) {
	bytes := map[string]int64{}
	for _, orphan := range orphans {
		bytes[orphan.Disk.ID] += orphan.Bytes
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if node := t.byNode[nodeName]; node != nil {
		maps.Copy(node.surplus, bytes)
	}
}

func (t *tallies) forget(node string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byNode, node)
}

func (s *Sweeper) sweepIfTallyChanged(nodeName string) {
	node, err := s.cluster.Nodes.Lister().Get(nodeName)
	if err == nil && s.tallies.compare(nodeName, s.cluster.VolumesOn(node)) {
		s.Sweep(nodeName)
	}
}
