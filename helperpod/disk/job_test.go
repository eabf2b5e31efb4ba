//go:build linux

package disk_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// moving is a move of the volume pv from /a/ns/d to /b, on one machine.
type moving struct {
	*machine
	from, to task.Held
	// want is what the source held when the move began.
	want map[string]string
}

func newMove(t testing.TB) *moving { return moveOn(newMachine(t, "/a", "/b")) }

func moveOn(node *machine) *moving {
	m := &moving{machine: node}
	m.write("/proc/1/mountinfo", "")
	m.from = task.Held{Location: *m.volume("pv", "/a", "ns/d", "f", "x/y/f"), Attempt: task.Attempt{Job: "move-1", Number: 1}}
	m.check(os.Link(m.at("/a/ns/d/f"), m.at("/a/ns/d/x/link")))
	m.want = m.snapshot("/a/ns/d")
	m.to = task.Held{Location: task.Location{Volume: "pv", Base: "/b", Dir: "ns/d", Disk: m.volume("other", "/b", "other").Disk}, Attempt: m.from.Attempt}
	return m
}

func (m *moving) reserve() task.Task {
	create := m.order("pv", "ns/d")
	create.Bases, create.Reserve = []string{"/b"}, &task.Reserve{Attempt: m.to.Attempt}
	return task.Task{Create: create}
}

func (m *moving) pass(final bool) task.Task {
	return task.Task{Copy: &task.Copy{From: &task.Source{Volume: new(m.from)}, To: new(m.to), Final: final}}
}

// steps are those of a whole move. The first four can be undone.
func (m *moving) steps() []task.Task {
	return []task.Task{m.reserve(), m.pass(false), {Fence: new(m.from)}, m.pass(true), {Commit: new(m.to)}, {Discard: new(m.from)}}
}

func (m *moving) doAll(tasks ...task.Task) {
	m.Helper()
	for _, t := range tasks {
		m.do(t)
	}
}

func (m *moving) undo() []task.Task { return []task.Task{{Unfence: new(m.from)}, {Discard: new(m.to)}} }

// expectOnlyOn wants a plain volume with all its files on one base path, and nothing of it on the other.
func (m *moving) expectOnlyOn(base string) {
	m.Helper()
	equal(m, "files", m.snapshot(base+"/ns/d"), m.want)
	scan := m.do(task.Task{Scan: &task.Scan{Volumes: true}})
	equal(m, "records of jobs", len(scan.Held), 0)
	equal(m, "volumes", len(scan.Volumes), 2)
	record, err := os.ReadFile(m.at(base + "/.anynode/volumes/pv"))
	m.check(err)
	equal(m, "the released format", strings.HasPrefix(string(record), `{"version":1,`), true)
	for name := range m.snapshot("/") {
		isOwn := strings.HasPrefix(name, base+"/ns/d") || name == base+"/.anynode/volumes/pv"
		if !isOwn && (strings.HasSuffix(name, "/f") || strings.Contains(name, "/verified/") || strings.HasSuffix(name, "/volumes/pv")) {
			m.Errorf("%s is left", name)
		}
	}
}

// atEveryStepOf cuts each of the tasks at each of its steps, once those before it are done.
func atEveryStepOf(t *testing.T, tasks func(*moving) []task.Task, after func(m *moving, rest []task.Task)) {
	for i := range tasks(newMove(t)) {
		for step, survived := 0, false; !survived && !t.Failed(); step++ {
			t.Run(fmt.Sprint("task ", i, " step ", step), func(t *testing.T) {
				m := newMove(t)
				all := tasks(m)
				m.doAll(all[:i]...)
				survived = m.crashAt(step, all[i])
				after(m, all[i:])
			})
		}
	}
}

func TestMoveCanBeCutAtAnyStepAndFinished(t *testing.T) {
	atEveryStepOf(t, (*moving).steps, func(m *moving, rest []task.Task) {
		m.doAll(rest...)
		m.expectOnlyOn("/b")
	})
}

func TestMoveCanBeCutAtAnyStepAndUndone(t *testing.T) {
	atEveryStepOf(t, func(m *moving) []task.Task { return append(m.steps()[:4], m.undo()...) }, func(m *moving, _ []task.Task) {
		m.doAll(m.undo()...)
		m.expectOnlyOn("/a")
	})
}

func TestLateHelperOfAnUndoneMoveDoesNothing(t *testing.T) {
	m := newMove(t)
	m.doAll(append(m.steps()[:4], m.undo()...)...)
	for _, late := range m.steps()[:4] {
		m.refuses(late, task.Superseded)
	}
	m.do(task.Task{Discard: &m.from})
	m.expectOnlyOn("/a")
}

func TestLateHelperOfAnEarlierAttemptSparesTheNext(t *testing.T) {
	m := newMove(t)
	late := append(m.undo(), m.pass(true), task.Task{Commit: new(m.to)})
	m.doAll(append(m.steps()[:4], m.undo()[0])...)
	m.write("/a/ns/d/f", "written between the attempts")
	m.want = m.snapshot("/a/ns/d")
	m.from.Attempt.Number, m.to.Attempt.Number = 2, 2
	m.doAll(m.steps()[:4]...)
	m.run(late...)
	equal(t, "the fenced source", m.snapshot("/a/.anynode/held/pv"), m.want)
	m.doAll(m.steps()[4:]...)
	m.expectOnlyOn("/b")
}

func TestLastPassNeedsTheFence(t *testing.T) {
	m := newMove(t)
	m.do(m.reserve())
	m.refuses(m.pass(true), task.Superseded)
	m.refuses(task.Task{Commit: &m.to}, task.NoRecord)
}

func TestRecordsOfAJobAreNoVolumes(t *testing.T) {
	m := newMove(t)
	m.doAll(m.steps()[:4]...)
	scan := m.do(task.Task{Scan: &task.Scan{Volumes: true}})
	equal(t, "volumes", len(scan.Volumes), 1)
	equal(t, "kinds", []task.RecordKind{scan.Held[0].Kind, scan.Held[1].Kind}, []task.RecordKind{task.Fenced, task.Incoming})
	for _, l := range []task.Location{m.from.Location, m.to.Location} {
		m.refuses(task.Task{Delete: &l}, task.Busy)
		m.refuses(task.Task{Prune: &l}, task.Busy)
		m.refuses(task.Task{Resize: &task.Resize{Location: l, Bytes: 2 * gi}}, task.Busy)
	}
}

func TestFenceWaitsForAProcessThatHasTheVolumeMounted(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/a", "")
		held := task.Held{Location: *m.volume("pv", "/a", "d", "sub/f"), Attempt: task.Attempt{Job: "move-1", Number: 1}}
		m.mkdir("/proc")
		m.check(os.Symlink("/proc/self", m.at("/proc/1")))
		m.mkdir("/pod")
		m.bind("/a/d/sub", "/pod")
		m.fails(task.Task{Fence: &held}, task.StillMounted)
		if _, err := os.Stat(m.at("/a/d")); err == nil {
			t.Error("another pod can still mount the volume")
		}
		m.check(unix.Unmount(m.at("/pod"), 0))
		m.do(task.Task{Fence: &held})
	})
}

func TestFenceTakesNoEmptyListOfProcessesForEvidence(t *testing.T) {
	m := newMove(t)
	m.check(os.RemoveAll(m.at("/proc/1")))
	m.fails(task.Task{Fence: &m.from}, task.DiskError)
}

func TestReplacedProvisionersVolumeIsMovedOrPutBack(t *testing.T) {
	stage := func() *moving {
		m := newMove(t)
		m.check(os.RemoveAll(m.at("/a/.anynode")))
		m.from.Foreign, m.from.Disk = true, task.Identity{}
		return m
	}
	m := stage()
	m.doAll(m.steps()...)
	m.expectOnlyOn("/b")

	m = stage()
	m.doAll(m.steps()[:4]...)
	m.mkdir("/a/ns/d") // As the kubelet does for a PV of the type DirectoryOrCreate.
	m.doAll(m.undo()...)
	equal(t, "files", m.snapshot("/a/ns/d"), m.want)
	equal(t, "volumes", len(m.scan()), 1)
}

func TestImportLeavesItsSourceAlone(t *testing.T) {
	m := newMove(t)
	m.write("/srv/legacy/sub/file", "old")
	defer m.keeps("/srv")()
	from := &task.Source{Directory: "/srv/legacy"}
	equal(t, "files", m.do(task.Task{Estimate: from}).Size.Files, 2)
	m.do(m.reserve())
	m.fails(task.Task{Copy: &task.Copy{From: &task.Source{Directory: filepath.Dir(m.to.Base)}, To: &m.to, Final: true}}, task.Occupied)
	m.doAll(task.Task{Copy: &task.Copy{From: from, To: &m.to, Final: true}}, task.Task{Commit: &m.to})
	equal(t, "files", m.snapshot("/b/ns/d"), m.snapshot("/srv/legacy"))
}

// passInPair has two helpers do the pass. The sender's connection breaks after this many bytes.
func (m *moving) passInPair(final bool, breaksAfter int64) (received task.Result) {
	near, far := net.Pipe()
	sender, receiver := m.other(), m.other()
	sender.conn, receiver.conn = &breaking{near, breaksAfter}, far
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		sender.run(task.Task{Copy: &task.Copy{From: &task.Source{Volume: &m.from}, Peer: &task.Peer{}, Final: final}})
	})
	return receiver.run(task.Task{Copy: &task.Copy{To: &m.to, Peer: &task.Peer{}, Final: final}}).Results[0]
}

type breaking struct {
	net.Conn
	left int64
}

func (b *breaking) Write(p []byte) (int, error) {
	if b.left -= int64(len(p)); b.left >= 0 {
		return b.Conn.Write(p)
	}
	n, _ := b.Conn.Write(p[:max(0, int64(len(p))+b.left)])
	return n, io.ErrClosedPipe
}

func TestPassWhoseConnectionBreaksIsNotPlacedAndResumes(t *testing.T) {
	m := newMove(t)
	m.doAll(m.reserve(), task.Task{Fence: &m.from})
	for bytes := int64(0); ; bytes += 37 {
		result := m.passInPair(true, bytes)
		if result.Done {
			break
		}
		equal(t, "cause", result.Faults[0].Cause, task.Interrupted)
		m.refuses(task.Task{Commit: &m.to}, task.NoRecord)
	}
	m.doAll(m.steps()[4:]...)
	m.expectOnlyOn("/b")
}

func TestReservationIsUnusedOnlyUntilSomethingIsCopied(t *testing.T) {
	m := newMove(t)
	for i, step := range m.steps()[:5] {
		m.do(step)
		for _, held := range m.do(task.Task{Scan: &task.Scan{Volumes: true}}).Held {
			equal(m, fmt.Sprint("unused on ", held.Base, " after step ", i), held.Unused, i == 0)
		}
	}
}
