//go:build linux

package disk_test

import (
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// unmount leaves the base path as a directory of the system disk.
func (m *machine) unmount(base string) {
	m.facts[base] = &disk.Filesystem{Device: "system", Type: "ext4", Root: base, System: true, Size: 100 * gi, Free: 100 * gi}
}

// autoOrder offers only the first base path, of a pool that has them all.
func (m *machine) autoOrder(volume string) *task.Create {
	create := m.order(volume, volume)
	create.AutoMount = &task.AutoMount{Pool: create.Bases}
	create.Bases = create.Bases[:1]
	return create
}

func TestEachSignOfAMissingDiskKeepsVolumesOffTheSystemDisk(t *testing.T) {
	const base = "/mnt/a/vols"
	for want, stage := range map[string]func(*machine){
		"/etc/fstab has a filesystem for /mnt/a": func(m *machine) { m.write("/etc/fstab", "LABEL=a /mnt/a xfs nofail 0 0\n") },
		"this node had a disk there before":      func(m *machine) { m.bases[0].Sighting = &task.Sighting{} },
		"a disk of its own on node n2":           func(m *machine) { m.bases[0].Sighting = &task.Sighting{Node: "n2"} },
		"/mnt/b/vols, in the same pool":          func(m *machine) { m.addBase("/mnt/b/vols") },
	} {
		m := newMachine(t, base)
		m.unmount(base)
		stage(m)
		// A job that is undone asks each base path that it was offered, and must leave no ledger there.
		m.do(task.Task{Discard: &task.Held{Location: task.Location{Volume: "moved", Base: base}, Attempt: task.Attempt{Job: "job", Number: 1}}})
		if fault := m.refuses(task.Task{Create: m.autoOrder("refused")}, task.SystemDisk); !strings.Contains(fault.Detail, want) {
			t.Errorf("got %q, want %q", fault.Detail, want)
		}
		// A class that allows the system disk gives it a ledger, and from then on it is meant.
		m.volume("allowed", base, "allowed")
		m.create(m.autoOrder("accepted"))
	}
}

func TestSystemDiskIsUsedWithoutASign(t *testing.T) {
	const base = "/var/lib/anynode"
	for name, stage := range map[string]func(*machine, *task.Create){
		"no fstab": func(*machine, *task.Create) {},
		"a partition for /var": func(m *machine, _ *task.Create) {
			m.write("/etc/fstab", "UUID=1 / xfs defaults\nUUID=2 /var xfs defaults\n")
			m.facts[base].Root = "/lib/anynode"
		},
		"a stock path beside a disk": func(m *machine, create *task.Create) {
			m.addBase("/mnt/b")
			create.AutoMount = &task.AutoMount{Pool: []string{base, "/mnt/b"}, Stock: []string{base}}
		},
		"a pool that is all on the system disk": func(m *machine, create *task.Create) {
			m.addBase("/mnt/b")
			m.unmount("/mnt/b")
			create.AutoMount.Pool = []string{base, "/mnt/b"}
		},
		"another node's PV in the same place": func(m *machine, _ *task.Create) {
			m.bases[0].Sighting = &task.Sighting{Node: "n2", UnlessRoot: base}
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, base)
			m.unmount(base)
			create := m.autoOrder("new")
			stage(m, create)
			m.create(create)
		})
	}
}

func TestDirectoryInRAMIsPassedOverEvenWithALedger(t *testing.T) {
	m := newMachine(t, "/mnt/disks/ssd0")
	facts := m.facts["/mnt/disks/ssd0"]
	facts.Type, facts.Root = "tmpfs", "/ssd0"
	m.volume("allowed", "/mnt/disks/ssd0", "allowed")
	m.refuses(task.Task{Create: m.autoOrder("new")}, task.SystemDisk)
	facts.Root = "/"
	m.create(m.autoOrder("new"))
}

func TestMoveNeverEndsOnALessLastingMedium(t *testing.T) {
	media := []task.Medium{task.OnOwnDisk, task.OnSystemDisk, task.InRAM}
	for from, leaves := range media {
		for to, facts := range []disk.Filesystem{{Type: "xfs", Root: "/"}, {Type: "xfs", Root: "/a", System: true}, {Type: "tmpfs", Root: "/"}} {
			m := newMachine(t, "/a")
			facts.Device, facts.Size, facts.Free = "a", gi, gi
			m.facts["/a"] = &facts
			create := m.autoOrder("moved")
			create.Reserve = &task.Reserve{Attempt: task.Attempt{Job: "job", Number: 1}, Leaves: leaves}
			if to > from {
				m.refuses(task.Task{Create: create}, task.SystemDisk)
				create.AutoMount = nil
			}
			m.create(create)
		}
	}
}

func TestForeignVolumeIsNeitherDeletedNorMovedWhileItsDiskSeemsToBeMissing(t *testing.T) {
	const base = "/mnt/a/vols"
	remove := task.Task{DeleteForeign: &task.DeleteForeign{Base: base, Dir: "pvc-1"}}
	held := &task.Held{Location: task.Location{Volume: "pvc-1", Base: base, Dir: "pvc-1"}, Attempt: task.Attempt{Job: "job", Number: 1}, Foreign: true}
	for name, addSign := range map[string]func(*machine){
		"fstab":   func(m *machine) { m.write("/etc/fstab", "LABEL=a /mnt/a xfs nofail 0 0\n") },
		"history": func(m *machine) { m.bases[0].Sighting = &task.Sighting{} },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, base)
			m.unmount(base)
			addSign(m)
			m.mkdir(base + "/pvc-2")
			m.refuses(remove, task.Unmounted)

			// A pod has started meanwhile, on a directory that the kubelet made.
			m.write(base+"/pvc-1/file", "")
			m.refuses(task.Task{Estimate: &task.Source{Volume: held}}, task.Unmounted)
			m.refuses(task.Task{Fence: held}, task.Unmounted)
			m.fails(remove, task.Unmounted)
			m.holds(base, "pvc-2")

			m.volume("allowed", base, "allowed")
			m.do(remove)
		})
	}
}

func TestDiskOfAnotherNodeHoldsOnlyTheDeleteOfAMissingForeignVolume(t *testing.T) {
	m := newMachine(t, "/data")
	m.unmount("/data")
	m.bases[0].Sighting = &task.Sighting{Node: "n2"}
	m.mkdir("/data/present")
	m.refuses(task.Task{DeleteForeign: &task.DeleteForeign{Base: "/data", Dir: "missing"}}, task.Unmounted)
	m.do(task.Task{DeleteForeign: &task.DeleteForeign{Base: "/data", Dir: "present"}})
}
