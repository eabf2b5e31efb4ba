//go:build linux

package disk_test

import (
	"os"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestRefusalSaysWhereADiskIsThatTradedMountPoints(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	onA := m.volume("first", "/a", "d", "f")
	m.volume("second", "/b", "d", "f")
	for _, rename := range [][2]string{{"/a", "/c"}, {"/b", "/a"}, {"/c", "/b"}} {
		m.check(os.Rename(m.at(rename[0]), m.at(rename[1])))
	}
	fault := m.run(task.Task{Delete: onA}).Results[0].Faults[0]
	if fault.Cause != task.OtherDisk || !strings.Contains(fault.Detail, "belongs at /a is now at /b") {
		t.Errorf("got %+v", fault)
	}
}

func TestNoVolumeIsMadeOnDisksThatHaveTradedMountPoints(t *testing.T) {
	m := newMachine(t, "/a", "/b", "/c")
	m.bases[0].Known = []task.Identity{m.volume("first", "/a", "d", "f").Disk}
	trade := func() {
		for _, rename := range [][2]string{{"/a", "/x"}, {"/b", "/a"}, {"/x", "/b"}} {
			m.check(os.Rename(m.at(rename[0]), m.at(rename[1])))
		}
	}
	trade()
	for _, base := range []string{"/a", "/b"} {
		create := m.order("second", "e")
		create.Bases = []string{base}
		result := m.run(task.Task{Create: create}).Results[0]
		if result.Done || !strings.Contains(result.Faults[0].Detail, "belongs at /a is now at /b") {
			t.Errorf("at %s: got %+v", base, result)
		}
	}
	for i, disk := range m.run(task.Task{Scan: &task.Scan{Probe: true}}).Disks {
		if isTraded := disk.Fault != nil && disk.Fault.Cause == task.OtherDisk; isTraded != (i < 2) {
			t.Errorf("%s has the fault %+v", m.bases[i].Path, disk.Fault)
		}
	}
	m.volume("second", "/c", "e")
	trade()
	m.volume("third", "/a", "g")
	m.volume("fourth", "/b", "h")
}
