//go:build linux

package disk_test

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// trade has the disks at /a and /b change places.
func (m *machine) trade() {
	for _, rename := range [][2]string{{"/a", "/x"}, {"/b", "/a"}, {"/x", "/b"}} {
		m.check(os.Rename(m.at(rename[0]), m.at(rename[1])))
	}
}

// seeingOnly returns the node as a helper has it that mounts one base path, and could be given the others.
func (m *machine) seeingOnly(index int) *machine {
	narrow := m.other()
	narrow.bases, narrow.unseen, narrow.view = m.bases[index:index+1], slices.Delete(slices.Clone(m.bases), index, index+1), task.NarrowView
	return narrow
}

func TestRefusalSaysWhereADiskIsThatTradedMountPoints(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	onA := m.volume("first", "/a", "d", "f")
	m.volume("second", "/b", "d", "f")
	m.trade()
	fault := m.run(task.Task{Delete: onA}).Results[0].Faults[0]
	if fault.Cause != task.OtherDisk || !strings.Contains(fault.Detail, "belongs at /a is now at /b") {
		t.Errorf("got %+v", fault)
	}
}

func TestNoVolumeIsMadeOnDisksThatHaveTradedMountPoints(t *testing.T) {
	m := newMachine(t, "/a", "/b", "/c")
	m.bases[0].Known = []task.Identity{m.volume("first", "/a", "d", "f").Disk}
	m.trade()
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
	m.trade()
	m.volume("third", "/a", "g")
	m.volume("fourth", "/b", "h")
}

func TestHelperAsksForTheWideViewOnlyIfDisksMayHaveTradedPlaces(t *testing.T) {
	m := newMachine(t, "/a", "/b", "/c")
	m.bases[0].Known = []task.Identity{m.volume("first", "/a", "d", "f").Disk}
	m.seeingOnly(0).volume("second", "/a", "e")
	m.trade()
	for _, index := range []int{0, 1} {
		narrow := m.seeingOnly(index)
		narrow.refuses(task.Task{Create: narrow.order("third", "g")}, task.NeedsOthers)
	}
	m.seeingOnly(0).refuses(task.Task{Scan: &task.Scan{}}, task.NeedsOthers)
	m.facts["/a"].Root = "/elsewhere"
	m.seeingOnly(0).scan()
	m.facts["/a"].Root, m.facts["/a"].System = "/vols", true
	m.seeingOnly(0).scan()
	// A new disk, and then one whose volumes have no PV.
	m.seeingOnly(2).volume("third", "/c", "g")
	m.seeingOnly(2).volume("fourth", "/c", "h")
}

func TestDiskThatHasTakenAnothersPlaceIsRefusedWhereverThatOneIs(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	for i, base := range m.bases {
		m.bases[i].Known = []task.Identity{m.volume("first", base.Path, "d", "f").Disk}
	}
	m.trade()
	m.facts["/b"] = nil
	unmountable := m.seeingOnly(0)
	unmountable.view = task.WideView
	for _, helper := range []*machine{m, unmountable} {
		if fault := helper.refuses(task.Task{Create: unmountable.order("second", "e")}, task.OtherDisk); !strings.Contains(fault.Detail, "belongs at /b is now at /a") {
			t.Errorf("got %+v", fault)
		}
	}
}

func TestUnmountedDiskIsLookedForBeforeAnyoneIsInvitedToGiveItUp(t *testing.T) {
	m := newMachine(t, "/a", "/b", "/c")
	disk := m.volume("first", "/a", "d", "f").Disk
	m.bases[0].Known = []task.Identity{disk}
	m.trade()
	m.facts["/a"].Root, m.facts["/a"].System = "/a", true
	narrow := m.seeingOnly(0)
	create := task.Task{Create: narrow.order("second", "e")}
	narrow.refuses(create, task.NeedsOthers)
	if fault := m.refuses(create, task.OtherDisk); !strings.Contains(fault.Detail, "belongs at /a is now at /b") || fault.MissingDisk != "" {
		t.Errorf("got %+v", fault)
	}

	narrow.view = task.WideView
	if fault := narrow.refuses(create, task.Unmounted); !strings.Contains(fault.Detail, "on the system disk") || fault.MissingDisk != disk.ID {
		t.Errorf("got %+v", fault)
	}

	// A pool goes on with its other disks, at no further cost.
	narrow.bases, narrow.view = []task.Base{m.bases[0], m.bases[2]}, task.NarrowView
	if result := narrow.run(task.Task{Create: narrow.order("second", "e")}).Results[0]; !result.Done {
		t.Errorf("got %+v", result)
	}
}

func TestTwoNamesOfOneDirectoryHaveNotTradedPlaces(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	m.check(os.Remove(m.at("/b")))
	m.check(os.Symlink("a", m.at("/b")))
	m.bases[0].Known = []task.Identity{m.volume("first", "/a", "d", "f").Disk}
	m.bases[1].Known = []task.Identity{{ID: "wiped", Root: "/vols"}}
	narrow := m.seeingOnly(1)
	narrow.refuses(task.Task{Create: narrow.order("second", "e")}, task.NeedsOthers)
	m.volume("second", "/b", "e")
}

func TestBasePathIsNotMadeOnADiskThatHasTradedMountPoints(t *testing.T) {
	m := newMachine(t, "/a/pg", "/a/cache", "/b/redis")
	for i, base := range m.bases {
		m.facts[base.Path].Root = "/" + path.Base(base.Path)
		if i > 0 {
			m.check(os.Remove(m.at(base.Path)))
			m.bases[i].Above = path.Dir(base.Path)
		}
	}
	m.bases[0].Known = []task.Identity{m.volume("first", "/a/pg", "d", "f").Disk}
	onSameDisk, onOtherDisk := m.seeingOnly(1), m.seeingOnly(2)
	onSameDisk.refuses(task.Task{Create: onSameDisk.order("second", "e")}, task.NeedsPath)

	m.trade()
	m.mkdir("/a/pg")
	create := task.Task{Create: onOtherDisk.order("second", "e")}
	onOtherDisk.refuses(create, task.NeedsOthers)
	if fault := m.refuses(create, task.OtherDisk); !strings.Contains(fault.Detail, "belongs at /a/pg is now at /b/pg") {
		t.Errorf("got %+v", fault)
	}
}

func TestWideViewFindsADiskOutsideTheBasePaths(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addFilesystem("/a", "ext4")
		m.addFilesystem("/b", "btrfs")
		m.mkdir("/b/vols")
		m.bases, m.view = []task.Base{{Path: "/b/vols"}}, task.WideView
		disk := m.volume("first", "/b/vols", "d", "f").Disk
		m.bases[0].Known = []task.Identity{disk}
		m.mkdir("/in/a/container")
		m.bind("/b", "/in/a/container")
		m.mkdir("/elsewhere")
		m.bind("/b", "/elsewhere")
		m.check(unix.Unmount(m.at("/b"), 0))
		m.mkdir("/b/vols")
		if fault := m.fails(task.Task{Create: m.order("second", "e")}, task.OtherDisk); fault.MissingDisk != disk.ID {
			t.Errorf("with a plain directory in its place, got %+v", fault)
		}
		m.bind("/a", "/b")
		m.mkdir("/b/vols")
		fault := m.fails(task.Task{Create: m.order("second", "e")}, task.OtherDisk)
		if !strings.Contains(fault.Detail, "belongs at /b/vols is now at /elsewhere/vols") || fault.MissingDisk != disk.ID {
			t.Errorf("got %+v", fault)
		}

		m.check(unix.Unmount(m.at("/in/a/container"), 0))
		m.check(unix.Unmount(m.at("/elsewhere"), 0))
		m.volume("second", "/b/vols", "e")
	})
}

func TestDriveThatSlipsIntoThePlaceOfADeadOneDoesNotPassForItsReplacement(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addFilesystem("/a", "ext4")
		m.addFilesystem("/b", "ext4")
		m.bases, m.view = []task.Base{{Path: "/a/redis"}, {Path: "/b/pg"}}, task.WideView
		makePaths := func() {
			m.mkdir("/a/redis")
			m.mkdir("/b/pg")
		}
		makePaths()
		for i, base := range m.bases {
			m.bases[i].Known = []task.Identity{m.volume("first", base.Path, "d", "f").Disk}
		}
		create := m.order("second", "e")
		create.Bases = []string{"/a/redis"}
		expectRefusal := func(says string) {
			t.Helper()
			makePaths()
			if fault := m.fails(task.Task{Create: create}, task.OtherDisk); !strings.Contains(fault.Detail, says) || fault.MissingDisk != "" {
				t.Errorf("got %+v", fault)
			}
		}
		m.mkdir("/spare")
		m.bind("/a", "/spare")
		m.bind("/b", "/a")
		m.check(unix.Unmount(m.at("/b"), 0))
		expectRefusal("belongs at /a/redis is now at /spare/redis")
		m.check(unix.Unmount(m.at("/spare"), 0))
		expectRefusal("the disk of /a/redis was not found, and the disk that belongs at /b/pg is now at /a/pg")

		// Nor may the healthy drive be given up, whether its mount point is bare or has a blank one.
		create.Bases = []string{"/b/pg"}
		expectRefusal("belongs at /b/pg is now at /a/pg")
		m.addFilesystem("/blank", "ext4")
		m.bind("/blank", "/b")
		expectRefusal("belongs at /b/pg is now at /a/pg")
	})
}
