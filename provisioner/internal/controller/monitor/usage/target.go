package usage

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// target is a volume to measure.
type target struct {
	task.Location
	pv *v1.PersistentVolume
}

// Measures says whether the node gets a helper in each interval.
func (m *Monitor) Measures(node *v1.Node) bool {
	return len(m.targetsOn(node)) > 0
}

func (m *Monitor) targetsOn(node *v1.Node) (targets []target) {
	var replaced []*v1.PersistentVolume
	for _, pv := range m.cluster.VolumesOn(node) {
		if volume.IsShared(pv) {
			continue
		}
		if v, err := volume.Read(pv); err == nil {
			targets = append(targets, target{Location: v.Location, pv: pv})
		} else if m.isReplaced(pv) {
			replaced = append(replaced, pv)
		}
	}
	if len(replaced) == 0 {
		return targets
	}
	// A helper mounts nothing but base paths, so a volume outside them cannot be measured.
	bases := m.inventories.Of(node).UsedBases()
	for _, pv := range replaced {
		for _, base := range bases {
			if dir, below := strings.CutPrefix(volume.PathOf(pv), base.Path+"/"); below {
				targets = append(targets, target{Location: task.Location{Volume: pv.Name, Base: base.Path, Dir: dir}, pv: pv})
				break
			}
		}
	}
	return targets
}

// isReplaced leaves out a PV without an affinity, which could be on any node.
func (m *Monitor) isReplaced(pv *v1.PersistentVolume) bool {
	return m.Takeover != "" && pv.Annotations[storagehelpers.AnnDynamicallyProvisioned] == m.Takeover && pv.Spec.NodeAffinity != nil
}

// inBatches splits the targets so that each batch leaves half of a request for the base paths.
// There is always one, though it may be empty.
func inBatches(targets []target) [][]target {
	const keysAndID, batchBytes = 128, task.MaxRequestBytes / 2
	batches, room := [][]target{nil}, batchBytes
	for _, t := range targets {
		size := keysAndID + len(t.Volume) + len(t.Base) + len(t.Dir) + len(t.Disk.Root)
		if size > room {
			batches, room = append(batches, nil), batchBytes
		}
		room -= size
		batches[len(batches)-1] = append(batches[len(batches)-1], t)
	}
	return batches
}
