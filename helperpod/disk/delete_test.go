//go:build linux

package disk_test

import (
	"os"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestDeleteRemovesTheVolumeAndOnlyEmptyParents(t *testing.T) {
	m := newMachine(t, "/a")
	first, second := m.volume("pv1", "/a", "ns/x/1", "file", "sub/file"), m.volume("pv2", "/a", "ns/2")
	m.do(task.Task{Delete: first})
	m.do(task.Task{Delete: first})
	m.holds("/a", ".anynode/volumes/pv2", "ns", "ns/2")
	m.do(task.Task{Delete: second})
	m.holds("/a")
}

func TestRemovalNeedsTheDiskAndTheRecord(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*machine, *task.Location)
		cause task.Cause
	}{
		"another disk": {func(_ *machine, l *task.Location) { l.Disk.ID = "other" }, task.OtherDisk},
		"wiped disk":   {func(m *machine, _ *task.Location) { m.check(os.RemoveAll(m.at("/a"))); m.mkdir("/a") }, task.OtherDisk},
		"unmounted":    {func(_ *machine, l *task.Location) { l.Disk = task.Identity{ID: "other", Root: "/"} }, task.Unmounted},
		"unmounted from a path that was once used without it": {func(m *machine, l *task.Location) {
			m.bases[0].Known = []task.Identity{l.Disk}
			l.Disk = task.Identity{ID: "other", Root: "/"}
		}, task.Unmounted},
		"dead disk":         {func(m *machine, _ *task.Location) { delete(m.facts, "/a") }, task.DiskError},
		"unknown base path": {func(_ *machine, l *task.Location) { l.Base = "/b" }, task.DiskError},
		"no disk id":        {func(_ *machine, l *task.Location) { l.Disk.ID = "" }, task.Invalid},
		"escaping volume":   {func(_ *machine, l *task.Location) { l.Volume = "../id" }, task.Invalid},
		"another directory": {func(_ *machine, l *task.Location) { l.Dir = "ns" }, task.NoRecord},
		"lost record":       {func(m *machine, _ *task.Location) { m.check(os.Remove(m.at("/a/.anynode/volumes/pv"))) }, task.NoRecord},
		"lost record of a half-deleted volume": {func(m *machine, l *task.Location) {
			m.write("/a/ns/d/file", "")
			m.crashBefore("unlink", task.Task{Delete: l})
			m.check(os.Remove(m.at("/a/.anynode/volumes/pv")))
		}, task.NoRecord},
		"lost record and a symlink on the way": {func(m *machine, _ *task.Location) {
			m.check(os.Remove(m.at("/a/.anynode/volumes/pv")))
			m.swapForSymlink("/a/ns", "/a/ns-aside")
		}, task.NoRecord},
		"newer record": {func(m *machine, _ *task.Location) {
			m.write("/a/.anynode/volumes/pv", `{"version":2,"volume":"pv","dir":"ns/d"}`)
		}, task.NoRecord},
		"another volume's record": {func(m *machine, _ *task.Location) {
			m.write("/a/.anynode/volumes/pv", `{"version":1,"volume":"other","dir":"ns/d"}`)
		}, task.NoRecord},
		"symlink in its place": {func(m *machine, _ *task.Location) { m.swapForSymlink("/a/ns/d", "/a/ns/d-aside") }, task.NoRecord},
		"symlink on the way":   {func(m *machine, _ *task.Location) { m.swapForSymlink("/a/ns", "/a/ns-aside") }, task.NoRecord},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "/a")
			location := m.volume("pv", "/a", "ns/d")
			c.spoil(m, location)
			m.refuses(task.Task{Delete: location}, c.cause)
			m.refuses(task.Task{Prune: location}, c.cause)
			m.refuses(task.Task{Resize: &task.Resize{Location: *location, Bytes: 2 * gi}}, c.cause)
		})
	}
}

func TestLateDeleteSparesTheNextVolumeInThatDirectory(t *testing.T) {
	m := newMachine(t, "/a")
	old := m.volume("old", "/a", "d")
	m.do(task.Task{Delete: old})
	m.volume("new", "/a", "d", "file")
	defer m.keeps("/")()
	m.do(task.Task{Delete: old})
}

func TestVolumeRemovedByHandIsDeleted(t *testing.T) {
	m := newMachine(t, "/a")
	location := m.volume("pv", "/a", "ns/d")
	m.check(os.Remove(m.at("/a/ns/d")))
	m.do(task.Task{Delete: location})
	m.holds("/a")
}

func TestDeleteSparesAUsedBasePathInTheVolume(t *testing.T) {
	m := newMachine(t, "/a")
	outer := m.volume("outer", "/a", "d")
	unaware := m.other()
	unaware.bases = nil
	unaware.addBase("/a/d/base")
	unaware.volume("inner", "/a/d/base", "d", "file")
	m.addBase("/a/d/base")
	m.refuses(task.Task{Delete: outer}, task.Occupied)
	m.write("/a/d/base/.anynode/id", "torn")
	m.refuses(task.Task{Delete: outer}, task.Occupied)
}

func TestDeleteFollowsNoSymlink(t *testing.T) {
	m := newMachine(t, "/a")
	location := m.volume("pv", "/a", "d", "sub/deeper/file")
	m.write("/outside/deeper/file", "precious")
	m.check(os.Symlink(m.at("/outside"), m.at("/a/d/link")))
	defer m.keeps("/outside")()
	m.before("unlink /a/d/sub/deeper", func() { m.swapForSymlink("/a/.anynode/trash/pv/sub", "/outside") })
	m.do(task.Task{Delete: location})
	m.holds("/a")
}

func TestDeleteHoldsUpNoCreate(t *testing.T) {
	m := newMachine(t, "/a")
	location := m.volume("pv", "/a", "d", "file")
	m.before("unlink /a/d/file", func() { m.other().volume("new", "/a", "new") })
	m.do(task.Task{Delete: location})
	m.holds("/a", ".anynode/volumes/new", "new")
}

func TestForeignDeleteHoldsUpNoCreate(t *testing.T) {
	m := newMachine(t, "/a")
	m.write("/a/pvc-1/file", "")
	m.before("unlink /a/pvc-1/file", func() { m.other().volume("new", "/a", "new") })
	m.do(task.Task{DeleteForeign: &task.DeleteForeign{Base: "/a", Dir: "pvc-1"}})
	m.holds("/a", ".anynode/volumes/new", "new")
}

func TestOvertakenDeleteSucceedsAndSparesAVolumeMadeSince(t *testing.T) {
	m := newMachine(t, "/a")
	location := m.volume("pv", "/a", "d", "x/y/file", "x/z/file")
	m.before("unlink /a/d/x/y/file", func() {
		m.other().do(task.Task{Delete: location})
		m.other().volume("pv", "/a", "d", "new")
	})
	m.do(task.Task{Delete: location})
	m.holds("/a", ".anynode/volumes/pv", "d", "d/new")
}

func TestPruneRemovesAnEmptyVolumeAndNoOther(t *testing.T) {
	m := newMachine(t, "/a")
	m.do(task.Task{Prune: m.volume("empty", "/a", "ns/empty")})
	m.holds("/a")

	filled := m.volume("filled", "/a", "filled")
	m.mkdir("/a/filled/sub")
	m.step = func(step string) { t.Errorf("a prune did %s to a volume in use", step) }
	m.refuses(task.Task{Prune: filled}, task.NotEmpty)
	m.crashBefore("unlink", task.Task{Delete: filled})
	m.refuses(task.Task{Prune: filled}, task.NotEmpty)
}

func TestPruneKeepsAFileWrittenAtTheLastMoment(t *testing.T) {
	m := newMachine(t, "/a")
	location := m.volume("pv", "/a", "d")
	m.before("rename", func() { m.write("/a/d/late", "precious") })
	m.fails(task.Task{Prune: location}, task.NotEmpty)
	m.holds("/a", ".anynode/volumes/pv", "d", "d/late")
}

func TestForeignVolumeIsDeletedWithoutALedger(t *testing.T) {
	m := newMachine(t, "/a")
	m.write("/a/ns/pvc-1/sub/file", "")
	foreign := task.Task{DeleteForeign: &task.DeleteForeign{Base: "/a", Dir: "ns/pvc-1"}}
	m.do(foreign)
	equal(t, "names in and of the base path", len(m.snapshot("/a")), 1)
}

func TestMissingForeignVolumeCountsAsDeletedOnlyIfItsDiskIsThere(t *testing.T) {
	m := newMachine(t, "/a")
	foreign := task.Task{DeleteForeign: &task.DeleteForeign{Base: "/a", Dir: "pvc-1"}}
	m.refuses(foreign, task.Unmounted)
	m.mkdir("/a/pvc-2")
	m.do(foreign)

	m = newMachine(t, "/a")
	m.facts["/a"].Root = "/"
	m.do(foreign)
}

func TestUnmountedSubvolumeIsNotAWipedDisk(t *testing.T) {
	m := newMachine(t, "/data")
	location := &task.Location{Volume: "pv", Base: "/data", Dir: "d", Disk: task.Identity{ID: "away", Root: "/@data"}}
	m.bases[0].Known = []task.Identity{location.Disk}
	m.facts["/data"].Root = "/data"
	m.refuses(task.Task{Create: m.order("new", "new")}, task.Unmounted)
	m.refuses(task.Task{Delete: location}, task.Unmounted)

	m.facts["/data"].Root = "/@data"
	m.create(m.order("new", "new"))
}

func TestRebuiltSystemDiskIsAWipedOne(t *testing.T) {
	m := newMachine(t, "/data")
	m.bases[0].Known = []task.Identity{{ID: "old", Root: "/data"}}
	m.facts["/data"].Root = "/data"
	m.create(m.order("new", "new"))
}

func TestForeignDeleteSparesWhatIsOurs(t *testing.T) {
	m := newMachine(t, "/a", "/a/holder/base")
	m.volume("pv", "/a", "ns/d", "sub/file")
	m.write("/a/unknown-base/.anynode/id", "")
	m.write("/outside/d/file", "precious")
	m.check(os.Symlink(m.at("/outside"), m.at("/a/link")))
	foreign := func(dir string) task.Task { return task.Task{DeleteForeign: &task.DeleteForeign{Base: "/a", Dir: dir}} }
	for _, dir := range []string{"ns", "ns/d", "ns/d/sub", "holder", "holder/base", "unknown-base", "link", "link/d"} {
		m.refuses(foreign(dir), task.Occupied)
	}
	for _, dir := range []string{"", ".", "..", "../outside", "/outside", ".anynode", ".anynode/volumes"} {
		m.refuses(foreign(dir), task.Invalid)
	}
	m.write("/a/.anynode/volumes/pv", "torn")
	if fault := m.refuses(foreign("ns/d"), task.NoRecord); !strings.Contains(fault.Detail, "pv") {
		t.Errorf("%q does not name the damaged record", fault.Detail)
	}
}

func TestDeleteIsFinishedAfterAWriteThatCameJustBeforeItsEnd(t *testing.T) {
	m := newMachine(t, "/a")
	remove := task.Task{Delete: m.volume("pv", "/a", "d", "f")}
	m.before("unlink /a/.anynode/volumes/pv", func() { m.write("/a/.anynode/trash/pv/late", "data") })
	m.fails(remove, task.DiskError)
	m.do(remove)
	m.holds("/a")
}
