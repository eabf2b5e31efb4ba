//go:build linux

package disk_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

var fullScan = task.Task{Scan: &task.Scan{Volumes: true, Usage: true, Probe: true}}

func TestMissingBasePathHasTheFiguresOfItsParentAndNoneOfItsVolumes(t *testing.T) {
	m := newMachine(t, "/a")
	ofParent := m.volume("pv", "/a", "d", "file")
	for _, base := range []string{"/a/one", "/a/two/deep"} {
		m.bases, m.facts[base] = append(m.bases, task.Base{Path: base, Above: "/a"}), m.facts["/a"]
	}
	defer m.keeps("/")()

	rehearsals := 0
	m.step = func(step string) {
		if step == "mkdir /a/"+task.LedgerDir+"-rehearsal" {
			rehearsals++
		}
	}
	answer := m.run(fullScan)
	equal(t, "rehearsals, of which the parent has its own", rehearsals, 1)
	equal(t, "volumes", len(answer.Results[0].Volumes), 1)
	want := task.Disk{Identity: task.Identity{Root: "/vols"}, Device: "/a", Missing: true, Size: 100 * gi, Free: 100 * gi, EnforcesQuota: answer.Disks[0].EnforcesQuota}
	equal(t, "disks", answer.Disks[1:], []task.Disk{want, want})

	ofParent.Base = "/a/one"
	m.refuses(task.Task{Delete: ofParent}, task.OtherDisk)
}

func TestBasePathThatOnlyTheKubeletMissesIsScanned(t *testing.T) {
	m := newMachine(t, "/mnt/a/vols")
	location := m.volume("pv", "/mnt/a/vols", "d", "file")
	m.bases[0].Above = "/"
	equal(t, "volume", m.scan()[0].Location, *location)
}

func TestFileOrDanglingSymlinkDoesNotPassForAMissingBasePath(t *testing.T) {
	m := newMachine(t, "/mnt/file", "/mnt/link/vols")
	m.check(os.RemoveAll(m.at("/mnt")))
	m.write("/mnt/file", "")
	m.check(os.Symlink("nowhere", m.at("/mnt/link")))
	m.bases[0].Above, m.bases[1].Above = "/mnt", "/mnt"
	for _, d := range m.run(fullScan).Disks {
		if d.Fault == nil || d.Fault.Cause != task.DiskError {
			t.Errorf("got %+v", d)
		}
	}
}

func TestMissingBasePathIsJudgedAsItWouldBeOnceMade(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.mountTmpfs("/mnt/own", "size=8m")
		m.mountTmpfs("/mnt/frozen", "ro")
		m.bases = []task.Base{
			{Path: "/mnt/own/vols", Above: "/mnt/own"},
			{Path: "/mnt/own/k8s/vols", Above: "/mnt"},
			{Path: "/data", Above: "/"},
			{Path: "/mnt/frozen/vols", Above: "/mnt/frozen"},
		}
		// This is how the helper gets a directory above.
		m.bind("/mnt/own", "/mnt/own")
		m.check(unix.Mount("", m.at("/mnt/own"), "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
		var got []string
		for _, d := range m.run(fullScan).Disks {
			verdict := task.Cause("ok")
			if d.Fault != nil {
				verdict = d.Fault.Cause
			}
			got = append(got, fmt.Sprintf("%s system=%t small=%t %s", d.Root, d.System, d.Size == 8<<20, verdict))
		}
		equal(t, "disks", got, []string{
			"/vols system=false small=true ok",
			"/k8s/vols system=false small=true ok",
			"/data system=true small=false ok",
			"/vols system=false small=false DiskError",
		})
	})
}

// lacking returns a node on which these base paths below /mnt are not made.
func lacking(t *testing.T, bases ...string) *machine {
	m := newMachine(t, bases...)
	for i, base := range bases {
		m.check(os.Remove(m.at(base)))
		m.bases[i].Above = "/mnt"
	}
	return m
}

func TestCreateAsksOnlyForTheMissingBasePathsThatCouldTakeIt(t *testing.T) {
	m := lacking(t, "/mnt/system", "/mnt/a", "/mnt/full", "/mnt/frozen", "/mnt/small", "/mnt/b")
	m.facts["/mnt/system"].System, m.facts["/mnt/full"].Free, m.facts["/mnt/frozen"].ReadOnly, m.facts["/mnt/small"].Size = true, 0, true, gi/2
	create := m.order("pv", "d")
	create.AutoMount, create.Overcommit = &task.AutoMount{Pool: create.Bases}, 1
	defer m.keeps("/")()
	var wanted []string
	for _, fault := range m.run(task.Task{Create: create}).Results[0].Faults {
		wanted = append(wanted, string(fault.Cause)+" "+fault.Base)
	}
	equal(t, "faults", wanted, []string{"NeedsPath /mnt/a", "NeedsPath /mnt/b"})

	create.Bases = []string{"/mnt/system", "/mnt/frozen", "/mnt/full", "/mnt/small"}
	m.refuses(task.Task{Create: create}, task.SystemDisk, task.DiskError, task.NoRoom, task.NoRoom)
}

func TestMissingBasePathIsNotMadeForAQuotaThatItCouldNotEnforce(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.mountTmpfs("/mnt/ram", "size=8m")
		m.bases = []task.Base{{Path: "/mnt/ram/vols", Above: "/mnt/ram"}}
		create := m.order("pv", "d")
		create.Quota = true
		if fault := m.refuses(task.Task{Create: create}, task.NoQuota); !strings.HasPrefix(fault.Detail, "/mnt/ram/vols ") {
			t.Errorf("got %+v", fault)
		}
	})
}

func TestMissingBasePathHoldsUpNoOther(t *testing.T) {
	m := newMachine(t, "/mnt/a", "/mnt/a/inner")
	m.shareFilesystem("/mnt/a", "/mnt/a/inner")
	m.check(os.Remove(m.at("/mnt/a/inner")))
	m.bases[1].Above = "/mnt/a"
	create := m.order("pv", "inner/d")
	create.Overcommit = 1
	equal(t, "base path", m.create(create).Base, "/mnt/a")
}

func TestNothingIsWrittenThroughTheDirectoryAbove(t *testing.T) {
	m := lacking(t, "/mnt/a")
	discard := task.Task{Discard: &task.Held{Location: task.Location{Volume: "pv", Base: "/mnt/a"}, Attempt: task.Attempt{Job: "job", Number: 1}}}
	unchanged := m.keeps("/")
	m.do(discard)
	unchanged()

	m.mkdir("/mnt/a")
	m.refuses(discard, task.NeedsPath)
	m.refuses(task.Task{Create: m.order("pv", "d")}, task.NeedsPath)
	m.hung = []string{"/mnt/a"}
	m.refuses(task.Task{Create: m.order("pv", "d")}, task.Hung)
}

func TestMissingBasePathInAVolumeIsNotMadeAndKeepsNoDeleteBack(t *testing.T) {
	const inside = "/a/d/vols"
	m := newMachine(t, "/a")
	location := m.volume("first", "/a", "d", "file")
	m.bases = append(m.bases, task.Base{Path: inside, Above: "/a/d"})
	m.facts[inside] = &disk.Filesystem{Device: "/a", Root: "/vols/d/vols", Size: 100 * gi, Free: 100 * gi}
	create := m.order("second", "e")
	create.Bases = []string{inside}
	m.refuses(task.Task{Create: create}, task.Occupied)
	equal(t, "base path", m.create(m.order("second", "e")).Base, "/a")
	m.do(task.Task{Delete: location})
}

func TestDeadDiskDoesNotPassForAMissingBasePath(t *testing.T) {
	m := lacking(t, "/mnt/a")
	m.facts["/mnt/a"] = nil
	if d := m.run(fullScan).Disks[0]; d.Missing || d.Fault == nil || d.Fault.Cause != task.DiskError {
		t.Errorf("got %+v", d)
	}
}
