//go:build linux

package disk

import (
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// evictionThresholds are the percentages of its system disk below which a kubelet evicts pods, highest first: Kubernetes' defaults for
// images and for everything else, and that of k3s. A kubelet's own setting is out of a helper's sight. But a node that runs pods
// with less than one of these free must have a lower threshold, so the highest that the disk is still above is taken.
var evictionThresholds = []int64{15, 10, 5}

// checkClearOfEviction fails if writing so many bytes would have the node evict its pods, among them the one that the copy is for.
func (b *base) checkClearOfEviction(bytes int64) error {
	if !b.fs.System {
		return nil
	}
	for _, percent := range evictionThresholds {
		threshold := b.fs.Size / 100 * percent
		if b.fs.Free < threshold {
			continue
		}
		if b.fs.Free-bytes >= threshold {
			return nil
		}
		return refuse(task.NoRoom, "%s is on the system disk, where the copy would leave %s free, and a kubelet evicts pods below %d%% (%s)",
			b.path, placement.Human(max(b.fs.Free-bytes, 0)), percent, placement.Human(threshold)).advise("free some room, or add a disk")
	}
	return nil
}
