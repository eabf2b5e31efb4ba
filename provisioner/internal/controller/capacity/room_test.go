package capacity

import (
	"math"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

func TestRoom(t *testing.T) {
	disk := func(id, device string, reserved int64) task.Disk {
		return task.Disk{Identity: task.Identity{ID: id}, Device: device, Size: 100, Free: 70, Reserved: reserved}
	}
	system, full := disk("s", "root", 0), disk("f", "sdf", 0)
	system.System, full.Fault = true, &task.Fault{Cause: task.NoRoom}
	exact := class.Class{Overcommit: 1}

	for name, test := range map[string]struct {
		class class.Class
		// The class has the paths /a and /b.
		disks map[string]task.Disk
		want  room
	}{
		"a volume cannot span two disks":         {exact, map[string]task.Disk{"/a": disk("1", "sda", 30), "/b": disk("2", "sdb", 60)}, room{110, 70}},
		"two paths on one filesystem are one":    {exact, map[string]task.Disk{"/a": disk("1", "sda", 30), "/b": disk("2", "sda", 60)}, room{10, 10}},
		"two paths to one ledger count it once":  {exact, map[string]task.Disk{"/a": disk("1", "sda", 30), "/b": disk("1", "sda", 30)}, room{70, 70}},
		"another class's reservations count":     {exact, map[string]task.Disk{"/a": disk("1", "sda", 30), "/c": disk("2", "sda", 50)}, room{20, 20}},
		"another class's disk adds nothing":      {exact, map[string]task.Disk{"/c": disk("1", "sda", 0)}, room{}},
		"an overbooked disk takes from no other": {exact, map[string]task.Disk{"/a": disk("1", "sda", math.MaxInt64), "/b": disk("2", "sdb", 60)}, room{40, 40}},
		"the ratio multiplies the size":          {class.Class{Overcommit: 1.5}, map[string]task.Disk{"/a": disk("1", "sda", 30)}, room{120, 120}},
		"a huge ratio does not overflow":         {class.Class{Overcommit: 1e300}, map[string]task.Disk{"/a": disk("1", "sda", 30)}, room{anySize, anySize}},
		"the system disk counts by default":      {exact, map[string]task.Disk{"/a": system}, room{100, 100}},
		"requireMount leaves out the system":     {class.Class{Overcommit: 1, RequireMount: class.MountAlways}, map[string]task.Disk{"/a": system}, room{}},
		"without overcommit any size fits":       {class.Class{}, map[string]task.Disk{"/a": disk("1", "sda", 500), "/b": full}, room{70, anySize}},
		"without overcommit a full node is full": {class.Class{}, map[string]task.Disk{"/a": full}, room{}},
	} {
		if got := (offer{class: &test.class, paths: []string{"/a", "/b"}}).room(test.disks); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
