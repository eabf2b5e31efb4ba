//go:build linux

package disk_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const share = "/mnt/share"

func newShare(t *testing.T) *machine {
	t.Helper()
	m := newMachine(t, share)
	m.bases[0].Shared, m.facts[share].Type = true, "nfs4"
	return m
}

// everyKindOfWrite has the tasks that a share can be given, for a volume with this disk id.
func (m *machine) everyKindOfWrite(id string) []task.Task {
	location := task.Location{Volume: "old", Base: share, Dir: "old", Disk: task.Identity{ID: id}, Shared: true}
	return []task.Task{
		{Create: m.order("new", "new")},
		{DeleteForeign: &task.DeleteForeign{Base: share, Dir: "foreign"}},
		{Delete: &location},
		{Prune: &location},
		{Resize: &task.Resize{Location: location, Bytes: 2 * gi}},
	}
}

func TestMountPointOfAMissingShareGetsNothingAndLosesNothing(t *testing.T) {
	for name, beneath := range map[string]disk.Filesystem{
		"the system disk":       {Type: "ext4", Root: share, System: true},
		"another local disk":    {Type: "xfs", Root: "/share"},
		"RAM":                   {Type: "tmpfs", Root: "/share"},
		"RAM at that very path": {Type: "tmpfs", Root: "/"},
		"a root on NFS":         {Type: "nfs", Root: "/", System: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newShare(t)
			beneath.Size, beneath.Free = 100*gi, 100*gi
			m.facts[share] = &beneath
			// A pod with one of Rancher's PVs has had the kubelet make this.
			m.write(share+"/foreign/file", "data")
			for _, write := range m.everyKindOfWrite("gone") {
				m.refuses(write, task.NoShare)
			}
			defer m.keeps("/")()
			equal(t, "the cause", m.run(task.Task{Scan: &task.Scan{Probe: true}}).Disks[0].Fault.Cause, task.NoShare)
		})
	}
}

func TestNodesOwnDiskAtTheSharesPathCannotShowThatAnOldVolumeHasGone(t *testing.T) {
	m := newShare(t)
	m.facts[share].Type, m.facts[share].Root = "ext4", "/"
	remove := task.Task{DeleteForeign: &task.DeleteForeign{Base: share, Dir: "old"}}
	m.refuses(remove, task.NoShare)
	m.write(share+"/old/file", "data")
	m.do(remove)
	// The answer may have been lost.
	m.do(remove)
}

func TestOnceAShareHasAnIDNoOtherMountPassesForIt(t *testing.T) {
	for name, prepare := range map[string]func(*machine){
		"an empty one":      func(*machine) {},
		"one with a ledger": func(m *machine) { m.volume("other", share, "other") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newShare(t)
			prepare(m)
			m.bases[0].Known = []task.Identity{{ID: "theirs"}}
			for _, write := range m.everyKindOfWrite("theirs") {
				equal(t, "the missing disk", m.refuses(write, task.NoShare).MissingDisk, "theirs")
			}
		})
	}
}

func TestVolumeOfAnotherShareAtTheSamePathIsNotCalledGone(t *testing.T) {
	m := newShare(t)
	m.bases[0].Known = []task.Identity{m.volume("here", share, "here").Disk}
	m.refuses(task.Task{Delete: &task.Location{Volume: "there", Base: share, Dir: "there", Disk: task.Identity{ID: "theirs"}}}, task.NoShare)
}

func TestDirectoryOnTheServersOwnDiskIsAShareOnceItHasTheLockFile(t *testing.T) {
	m := newShare(t)
	m.facts[share].Type, m.facts[share].System = "ext4", true
	remedy := m.refuses(task.Task{Create: m.order("v", "v")}, task.NoShare).Remedy
	m.write(remedy[strings.LastIndex(remedy, " ")+1:], "")
	m.volume("v", share, "v")
}

func TestLookingAtAShareWritesNothing(t *testing.T) {
	m := newShare(t)
	defer m.keeps("/")()
	if fault := m.run(task.Task{Scan: &task.Scan{Volumes: true, Probe: true}}).Disks[0].Fault; fault != nil {
		t.Error(fault)
	}
}

func TestScratchFileThatACrashLeftOnAShareGoesOnceItIsOld(t *testing.T) {
	const ledger = share + "/" + task.LedgerDir
	m := newShare(t)
	m.volume("first", share, "first")
	m.write(ledger+"/writing-OLD", "{")
	m.write(ledger+"/writing-NEW", "{")
	for _, name := range []string{"/writing-OLD", "/id", "/lock"} {
		m.check(os.Chtimes(m.at(ledger+name), time.Time{}, time.Now().Add(-48*time.Hour)))
	}
	id, err := os.ReadFile(m.at(ledger + "/id"))
	m.check(err)
	m.volume("second", share, "second")
	for name, stays := range map[string]bool{"/writing-OLD": false, "/writing-NEW": true, "/lock": true} {
		_, err := os.Stat(m.at(ledger + name))
		equal(t, "whether "+name+" is there", err == nil, stays)
	}
	idAfter, err := os.ReadFile(m.at(ledger + "/id"))
	m.check(err)
	equal(t, "the id", string(idAfter), string(id))
}

func TestShareWhoseLocksStayOnTheNodeIsRefused(t *testing.T) {
	m := newShare(t)
	m.facts[share].LocksStayLocal = true
	m.refuses(task.Task{Create: m.order("v", "v")}, task.BadShare)
}

func TestLedgerOfAShareChangesOnlyUnderItsLockFile(t *testing.T) {
	for name, isShared := range map[string]bool{"a shared class": true, "another class at that path": false} {
		t.Run(name, func(t *testing.T) {
			m := newShare(t)
			m.volume("first", share, "first")
			lock, err := os.OpenFile(m.at(share+"/.anynode/lock"), os.O_RDWR, 0)
			m.check(err)
			defer func() { _ = lock.Close() }()
			m.bases[0].Shared = isShared
			m.before("write", func() {
				if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
					t.Error("a record is written, and the file is not locked")
					m.check(unix.Flock(int(lock.Fd()), unix.LOCK_UN))
				}
			})
			m.volume("second", share, "second")
			m.check(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB))
		})
	}
}

func TestShareKeepsTheIDThatAnotherHelperWroteFirst(t *testing.T) {
	m := newShare(t)
	// Where locks do not reach other nodes, this can come between a helper's look and its write.
	m.before("write", func() { m.write(share+"/.anynode/id", `{"version":1,"id":"first"}`) })
	m.fails(task.Task{Create: m.order("v", "v")}, task.DiskError)
	equal(t, "the id", m.volume("v", share, "v").Disk.ID, "first")
	m.holds(share, ".anynode/lock", ".anynode/volumes/v", "v")
}

func TestHelpersOnAShareHandOutItsRoomOnce(t *testing.T) {
	m := newShare(t)
	m.facts[share].Size = 5 * gi
	var helpers sync.WaitGroup
	for i := range 8 {
		helpers.Go(func() {
			create := m.order(fmt.Sprint("v", i), fmt.Sprint("v", i))
			create.Overcommit = 1
			m.other().run(task.Task{Create: create})
		})
	}
	helpers.Wait()
	volumes := m.scan()
	if len(volumes) != 5 || !volumes[0].Shared {
		t.Errorf("the share has %+v", volumes)
	}
}
