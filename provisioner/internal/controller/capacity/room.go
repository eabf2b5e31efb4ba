package capacity

import (
	"math"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

var anySize = new(volume.MaxSize()).Value()

// room is what a class has left on a node. The scheduler compares a claim with largest alone.
type room struct{ total, largest int64 }

// room follows the helper's own rules, so that the scheduler passes over just the nodes
// that would refuse. disks are all the node's base paths, those of other classes too.
func (o offer) room(disks map[string]task.Disk) room {
	if o.fitsAnywhere() {
		return room{largest: anySize}
	}
	var r room
	counted, mount := map[string]bool{}, o.class.MountRule(o.paths)
	for _, path := range o.paths {
		disk, seen := disks[path]
		isUsable := seen && disk.Fault == nil && mount.Refusal(path, disks) == nil
		if !isUsable || counted[disk.Device] {
			continue
		}
		counted[disk.Device] = true
		if o.class.Overcommit == 0 {
			r = room{total: r.total + disk.Free, largest: anySize}
			continue
		}
		limit := int64(min(float64(disk.Size)*o.class.Overcommit, math.MaxInt64/2))
		left := min(unreserved(limit, disk.Device, disks), anySize)
		r = room{total: r.total + left, largest: max(r.largest, left)}
	}
	return r
}

// unreserved subtracts the filesystem's reservations from the limit. A ledger that several base paths lead to counts once.
func unreserved(limit int64, device string, disks map[string]task.Disk) int64 {
	ledgers := map[string]int64{}
	for _, disk := range disks {
		if disk.Device == device {
			ledgers[disk.ID] = disk.Reserved
		}
	}
	for _, reserved := range ledgers {
		limit = max(limit-reserved, 0)
	}
	return limit
}
