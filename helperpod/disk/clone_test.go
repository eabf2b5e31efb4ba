//go:build linux

package disk_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// cloneOf returns the task that reserves a clone.
func (m *machine) cloneOf(source *task.Location, volume, dir string) task.Task {
	create := m.order(volume, dir)
	create.Source, create.Reserve = source, &task.Reserve{}
	return task.Task{Create: create}
}

// reserved does the reservation of a clone, and returns the task that fills it.
func (m *machine) reserved(clone task.Task) task.Task {
	m.Helper()
	from, to := task.Held{Location: *clone.Create.Source}, task.Held{Location: clone.Create.LocationAt(*m.do(clone).Placement)}
	return task.Task{Copy: &task.Copy{From: &task.Source{Volume: &from}, To: &to, Final: true}}
}

func TestCreateWithASourceMustBeAReservation(t *testing.T) {
	m := newMachine(t, "/a")
	clone := m.cloneOf(m.volume("src", "/a", "src", "file"), "pv", "d")
	clone.Create.Reserve = nil
	m.refuses(clone, task.Invalid)
}

func TestReservationOfACloneCanBeCutAtAnyStep(t *testing.T) {
	setUp := func(m *machine) task.Task { return m.cloneOf(m.volume("src", "/a", "src", "file"), "pv", "d") }
	atEveryStep(t, setUp, func(m *machine, cut task.Task) {
		m.do(m.reserved(cut))
		m.holds("/a", ".anynode/volumes/pv", ".anynode/volumes/src", "d", "d/file", "src", "src/file")
	})
}

func TestCloneNeedsItsSource(t *testing.T) {
	m := newMachine(t, "/a")
	source := m.volume("src", "/a", "src", "file")
	elsewhere := *source
	elsewhere.Disk.ID = "other"
	m.refuses(m.cloneOf(&elsewhere, "pv", "d"), task.OtherDisk)
	m.crashBefore("unlink", task.Task{Delete: source})
	m.refuses(m.cloneOf(source, "pv", "d"), task.NoRecord)
}

func TestCloneNeedsNoRoomOnlyWhereItCanShareBlocks(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	source := m.volume("src", "/a", "src", "file")
	m.volume("other", "/b", "other")
	cloneTo := func(base, filesystem string) task.Task {
		m.facts[base].Type, m.facts[base].Free = filesystem, 1
		clone := m.cloneOf(source, "pv", "d")
		clone.Create.Bases = []string{base}
		return clone
	}
	m.refuses(cloneTo("/a", "ext4"), task.NoRoom)
	m.refuses(cloneTo("/b", "xfs"), task.NoRoom)
	m.do(cloneTo("/a", "xfs"))
}

func TestFinishedCloneIsNotCopiedAgain(t *testing.T) {
	m := newMachine(t, "/a")
	source := m.volume("src", "/a", "src", "file")
	m.do(m.reserved(m.cloneOf(source, "pv", "d")))
	m.write("/a/d/file", "changed")
	m.do(task.Task{Delete: source})
	defer m.keeps("/")()
	m.do(m.reserved(m.cloneOf(source, "pv", "d")))
}

func TestCloneOfASourceDeletedMeanwhileIsNotPlaced(t *testing.T) {
	m := newMachine(t, "/a")
	source := m.volume("src", "/a", "src", "file", "sub/file")
	m.before("copy", func() { m.other().do(task.Task{Delete: source}) })
	m.fails(m.reserved(m.cloneOf(source, "pv", "d")), task.NoRecord)
	m.holds("/a")
}

func TestHalfMadeCloneIsPrunedButNotWhileItIsCopied(t *testing.T) {
	m := newMachine(t, "/a")
	source := m.volume("src", "/a", "src", "file")
	prune := task.Task{Prune: &task.Location{Volume: "pv", Base: "/a", Dir: "d", Disk: source.Disk}}
	m.before("copy metadata", func() {
		m.other().refuses(prune, task.NotEmpty)
		panic(crash{})
	})
	m.survives(m.reserved(m.cloneOf(source, "pv", "d")))
	equal(t, "state", m.scan()[0].State, task.Unfinished)
	m.do(prune)
	m.holds("/a", ".anynode/volumes/src", "src", "src/file")
}

func TestTwoHelpersMakeOneWholeClone(t *testing.T) {
	m := newMachine(t, "/a")
	source := m.volume("src", "/a", "src")
	for i := range 50 {
		m.write(fmt.Sprint("/a/src/", i%5, "/", i), fmt.Sprint(i))
	}
	clone := m.cloneOf(source, "pv", "d")
	var helpers sync.WaitGroup
	m.before("copy to /a/.anynode/tmp/pv/3", func() {
		second, staging := m.other(), make(chan struct{})
		second.before("rename to /a/.anynode/volumes/pv", func() { close(staging) })
		helpers.Go(func() {
			if result := second.run(second.reserved(clone)).Results[0]; !result.Done {
				t.Errorf("the second helper got %+v", result)
			}
		})
		<-staging
		// This waits until the second helper has let go of the base path.
		m.other().run()
	})
	m.do(m.reserved(clone))
	helpers.Wait()
	equal(t, "clone", m.snapshot("/a/d"), m.snapshot("/a/src"))
	equal(t, "volumes", len(m.scan()), 2)
}

func TestCloneReadsNothingThroughASwappedInSymlink(t *testing.T) {
	for _, swapped := range []string{"/a/src/sub", "/a/src/sub/file"} {
		m := newMachine(t, "/a")
		source := m.volume("src", "/a", "src", "sub/file")
		m.write("/outside/file", "secret")
		m.before("copy to /a/.anynode/tmp/pv/sub/file", func() { m.swapForSymlink(swapped, "/outside"+strings.TrimPrefix(swapped, "/a/src/sub")) })
		copying := m.reserved(m.cloneOf(source, "pv", "d"))
		copying.Copy.From.MayChange = true
		m.do(copying)
		content, err := os.ReadFile(m.at("/a/d/sub/file"))
		m.check(err)
		equal(t, "content", string(content), "data of sub/file")
	}
}

func TestCloneThatHoldsMoreThanItsSizeGoesToADiskThatFitsIt(t *testing.T) {
	for _, filesystem := range []string{"ext4", "xfs"} {
		m := newMachine(t, "/a", "/b")
		source := m.volume("src", "/a", "src")
		m.write("/a/src/file", strings.Repeat("x", 1<<20))
		m.volume("other", "/b", "other")
		m.volume("another", "/b", "another")
		// By their reservations, /a is the better disk.
		m.facts["/a"].Type, m.facts["/a"].Free, m.facts["/b"].Free = filesystem, gi+512<<10, gi+2<<20
		clone := m.cloneOf(source, "pv", "d")
		clone.Create.Bytes = 1024
		equal(t, filesystem+": base path", m.create(clone.Create).Base, "/b")
	}
}

func TestCloneThatLacksInodesSaysSoAndCopiesNothing(t *testing.T) {
	m := newMachine(t, "/a")
	source := m.volume("src", "/a", "src", "1", "2", "3", "4")
	m.facts["/a"].FreeInodes = 3
	fault := m.refuses(m.cloneOf(source, "pv", "d"), task.NoRoom)
	equal(t, "detail", fault.Detail, "/a has 3 free inodes, and the copy has 4 files")
}
