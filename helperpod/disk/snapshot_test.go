//go:build linux

package disk_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

const snapshotDir = "/.anynode/held/snap"

// snapshotOf asks for a copy, on a node where no process has the volume mounted.
func (m *machine) snapshotOf(source *task.Location) task.Task {
	m.write("/proc/1/mountinfo", "")
	return task.Task{Snapshot: &task.Snapshot{Of: *source, Attempt: task.Attempt{Job: "snap", Number: 1}, Name: "nightly", Copy: true, WhileInUse: task.WaitUntilIdle}}
}

func discardOf(t task.Task) task.Task {
	of := t.Snapshot.Of
	return task.Task{Discard: &task.Held{Location: task.Location{Volume: "snap", Base: of.Base, Dir: "snap", Disk: of.Disk}, Attempt: t.Snapshot.Attempt}}
}

func (m *machine) held() []task.HeldRecord {
	m.Helper()
	return m.do(task.Task{Scan: &task.Scan{Volumes: true}}).Held
}

// expectWholeOrUnusable is what must hold at every moment: a snapshot that can be read has all its files.
func (m *machine) expectWholeOrUnusable(want map[string]string) {
	m.Helper()
	for _, held := range m.held() {
		readable := m.run(task.Task{Estimate: &task.Source{Volume: &task.Held{Location: held.Location}}}).Results[0].Done
		if equal(m, "it can be read", readable, held.Taken.Method != ""); readable {
			equal(m, "files", m.snapshot(held.Base+snapshotDir), want)
		}
	}
}

func (m *machine) expectNoSnapshotOn(base string) {
	m.Helper()
	for name := range m.snapshot(base + "/.anynode") {
		if strings.HasSuffix(name, "/snap") {
			m.Errorf("%s is left", name)
		}
	}
}

func snapshotOfFiles(m *machine) task.Task {
	return m.snapshotOf(m.volume("pv", "/a", "d", "f", "x/y/f"))
}

// finishCutSnapshot changes the volume first, so that a mix of two moments would show.
func finishCutSnapshot(m *machine, cut task.Task) {
	want := m.snapshot("/a/d")
	m.expectWholeOrUnusable(want)
	held := m.held()
	m.check(os.Remove(m.at("/a/d/f")))
	m.write("/a/d/x/y/f", "later")
	if len(held) == 0 || held[0].Taken.Method == "" {
		want = m.snapshot("/a/d")
	}
	m.do(cut)
	equal(m, "files", m.snapshot("/a"+snapshotDir), want)
	equal(m, "volumes", len(m.scan()), 1)
}

func discardCutSnapshot(m *machine, cut task.Task) {
	defer m.keeps("/a/d")()
	m.mkdir("/a/snap")
	defer m.keeps("/a/snap")()
	m.do(discardOf(cut))
	m.refuses(cut, task.Superseded)
	m.expectNoSnapshotOn("/a")
}

func TestSnapshotCanBeCutAtAnyStepAndRepeated(t *testing.T) {
	atEveryStep(t, snapshotOfFiles, finishCutSnapshot)
}

func TestCutSnapshotIsDiscardedWholeAndNotMadeAgain(t *testing.T) {
	atEveryStep(t, snapshotOfFiles, discardCutSnapshot)
}

func TestHalfRemovedSnapshotCannotBeRestored(t *testing.T) {
	atEveryStep(t, func(m *machine) task.Task {
		snapshot := snapshotOfFiles(m)
		m.do(snapshot)
		return discardOf(snapshot)
	}, func(m *machine, cut task.Task) {
		m.expectWholeOrUnusable(m.snapshot("/a/d"))
		m.do(cut)
		m.expectNoSnapshotOn("/a")
	})
}

func TestSnapshotIsNoVolumeButReservesRoomAndOutlivesItsSource(t *testing.T) {
	m := newMachine(t, "/a")
	m.facts["/a"].Size = 2 * gi
	snapshot := snapshotOfFiles(m)
	taken, want := m.do(snapshot).Held[0], m.snapshot("/a/d")
	equal(t, "method", taken.Taken.Method, task.CopiedIdle)
	third := m.order("third", "third")
	third.Overcommit = 1
	refusal := m.run(task.Task{Create: third}).Results[0].Faults[0]
	if refusal.Cause != task.NoRoom || !strings.Contains(refusal.Detail, "snapshots hold") || !strings.Contains(refusal.Remedy, "delete snapshots") {
		t.Errorf("the refusal is %+v", refusal)
	}
	m.refuses(task.Task{Delete: &taken.Location}, task.Busy)

	m.do(task.Task{Delete: &snapshot.Snapshot.Of})
	equal(t, "volumes", len(m.scan()), 0)
	m.do(m.reserved(m.cloneOf(&taken.Location, "restored", "restored")))
	equal(t, "files", m.snapshot("/a/restored"), want)
}

func TestSnapshotsReserveWhatTheyHoldAndRememberTheirVolumesSize(t *testing.T) {
	m := newMachine(t, "/a")
	m.facts["/a"].Size = 2 * gi
	snapshot := snapshotOfFiles(m)
	snapshot.Snapshot.Overcommit = 1
	m.write("/a/d/large", strings.Repeat("x", 1<<20))
	for _, name := range []string{"first", "second", "third"} {
		snapshot.Snapshot.Attempt.Job = name
		taken := m.do(snapshot).Held[0]
		equal(t, "size", taken.Bytes, gi)
		equal(t, "reserved mebibytes", taken.Reserved()>>20, 1)
	}
	equal(t, "reserved mebibytes in all", m.run(task.Task{Scan: &task.Scan{}}).Disks[0].Reserved>>20, 1024+3)
}

func TestCopyOfAVolumeThatChangesIsRefusedOrMarked(t *testing.T) {
	m := newMachine(t, "/a")
	snapshot := snapshotOfFiles(m)
	change := func() {
		m.write("/a/d/x/y/f", "DATA OF X/Y/F")
	}
	m.before("copy to", change)
	m.fails(snapshot, task.InUse)
	m.expectNoSnapshotOn("/a")

	snapshot.Snapshot.WhileInUse = task.CopyAnyway
	m.before("copy to", change)
	equal(t, "method", m.do(snapshot).Held[0].Taken.Method, task.CopiedInUse)
}

func TestCarriedSnapshotCanBeCutAtAnyStep(t *testing.T) {
	for i := range 3 {
		var steps []task.Task
		var taken task.HeldRecord
		atEveryStep(t, func(m *machine) task.Task {
			m.addBase("/b")
			taken = m.do(snapshotOfFiles(m)).Held[0]
			to := task.Held{Location: taken.Location, Attempt: task.Attempt{Job: "snap", Number: 2}}
			to.Base, to.Disk = "/b", m.volume("other", "/b", "other").Disk
			reserve := m.order("snap", "snap")
			reserve.Bases, reserve.Reserve = []string{"/b"}, &task.Reserve{Attempt: to.Attempt}
			steps = []task.Task{
				{Create: reserve},
				{Copy: &task.Copy{From: &task.Source{Volume: &task.Held{Location: taken.Location}}, To: &to, Final: true}},
				{Snapshot: &task.Snapshot{Of: to.Location, Attempt: to.Attempt, Carried: task.Taken{Name: "nightly", At: taken.Taken.At, Method: taken.Taken.Method}}},
			}
			for _, done := range steps[:i] {
				m.do(done)
			}
			return steps[i]
		}, func(m *machine, _ task.Task) {
			if len(m.do(steps[2]).Held) == 0 {
				for _, step := range steps {
					m.do(step)
				}
			}
			m.do(task.Task{Discard: &taken.Held})
			equal(m, "reserved", m.held()[0].Reserved(), taken.Reserved())
			m.expectNoSnapshotOn("/a")
			equal(m, "files", m.snapshot("/b"+snapshotDir), m.snapshot("/a/d"))
			equal(m, "its moment", m.held()[0].Taken, taken.Taken)
		})
	}
}

func TestBtrfsSnapshotCanBeCutAtAnyStep(t *testing.T) {
	onRealMounts(t, func(disk *machine) {
		disk.mkdir("/btrfs")
		const script = `truncate -s 256M "$1.img" && mkfs.btrfs -q "$1.img" && mount -o loop "$1.img" "$1"`
		if out, err := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", disk.at("/btrfs")).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		for _, after := range []func(*machine, task.Task){finishCutSnapshot, discardCutSnapshot} {
			for step, survived := 0, false; !survived && !t.Failed(); step++ {
				root, err := os.MkdirTemp(disk.at("/btrfs"), "")
				disk.check(err)
				m := &machine{TB: t, root: root}
				m.addBase("/a")
				create := m.order("pv", "d")
				create.Subvolume = true
				snapshot := m.snapshotOf(m.create(create))
				snapshot.Snapshot.Copy = false
				m.write("/a/d/f", "data")
				survived = m.crashAt(step, snapshot)
				after(m, snapshot)
			}
		}
	})
}
