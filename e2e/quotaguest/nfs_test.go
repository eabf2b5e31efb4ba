//go:build guest && linux

package quotaguest_test

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// twoNodes returns one new base path, as each of two clients sees it.
func twoNodes(t *testing.T) (a, b *drive) {
	t.Helper()
	onClient := func(version string) *drive {
		top := mountNFS(t, version)
		return &drive{T: t, kind: "nfs", top: top, base: "/mnt/share", share: path.Join(top, t.Name())}
	}
	a, b = onClient("4.1"), onClient("4.2")
	check(t, os.Mkdir(onServer(t), 0o755))
	return a, b
}

func onServer(t *testing.T) string { return path.Join(exported, t.Name()) }

func (d *drive) states() (states string) {
	d.Helper()
	for _, v := range d.do(task.Task{Scan: &task.Scan{Volumes: true}}).Volumes {
		states += fmt.Sprintf("%s %s %d; ", v.Volume, v.State, v.Bytes/mi)
	}
	return states
}

// tryLock returns the error of a lock on a name in the base path, and releases it again.
func (d *drive) tryLock(name string, flags int) error {
	file, err := os.OpenFile(path.Join(d.share, name), flags, 0)
	check(d.T, err)
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
}

func TestNFSHelperLocksOutOtherNodesByItsFileAndNotByTheDirectory(t *testing.T) {
	a, b := twoNodes(t)
	var onDirectory, onFile error
	a.step = func(step string) {
		if strings.HasPrefix(step, "chown") {
			onDirectory, onFile = b.tryLock(".", os.O_RDONLY), b.tryLock(".anynode/lock", os.O_RDWR)
		}
	}
	a.create(a.order("pv", false))
	if onDirectory != nil || !errors.Is(onFile, unix.EWOULDBLOCK) {
		t.Errorf("in mid-work, another node's lock gave %v on the directory, and %v on the file", onDirectory, onFile)
	}
	check(t, b.tryLock(".anynode/lock", os.O_RDWR))
}

func TestNFSNodesHandOutTheRoomOnceAndAgreeOnTheID(t *testing.T) {
	a, b := twoNodes(t)
	size := a.run(task.Task{Scan: &task.Scan{}}).Disks[0].Size
	results := make([]task.Result, 12)
	var helpers sync.WaitGroup
	for i := range results {
		node := []*drive{a, b}[i%2]
		create := node.order(fmt.Sprint("pv", i), false)
		create.Bytes, create.Overcommit = size/7, 1
		helpers.Go(func() { results[i] = node.run(task.Task{Create: create}).Results[0] })
	}
	helpers.Wait()
	byID := map[string]int{}
	for _, result := range results {
		if result.Done {
			byID[result.Placement.Disk.ID]++
		} else if result.Faults[0].Cause != task.NoRoom {
			t.Errorf("a create failed with %+v", result.Faults)
		}
	}
	if id := b.run(task.Task{Scan: &task.Scan{}}).Disks[0].ID; len(byID) != 1 || byID[id] != 7 {
		t.Errorf("the share has the id %s and room for 7 volumes, and these were made: %v", id, byID)
	}
}

func TestNFSNodeSeesEachChangeOfAnotherAtOnce(t *testing.T) {
	a, b := twoNodes(t)
	expect := func(node *drive, want string) {
		t.Helper()
		if got := node.states(); got != want {
			t.Fatalf("the node sees %q, want %q", got, want)
		}
	}
	// Each node takes the directory that the other has just seen, made or removed.
	for _, nodes := range [][2]*drive{{a, b}, {b, a}, {a, b}} {
		maker, other := nodes[0], nodes[1]
		expect(other, "")
		location := maker.create(maker.order("pv", false))
		expect(other, "pv Empty 4; ")
		check(t, os.WriteFile(maker.share+"/ns/pv/file", []byte("data"), 0o600))
		other.do(task.Task{Resize: &task.Resize{Location: *location, Bytes: 5 * mi}})
		expect(maker, "pv Filled 5; ")
		other.fails(task.Task{Prune: location}, task.NotEmpty)
		other.do(task.Task{Delete: location})
		maker.do(task.Task{Delete: location})
	}
	if left, err := os.ReadDir(onServer(t)); err != nil || len(left) != 1 {
		t.Errorf("the server has %v (%v), want only the ledger", left, err)
	}
}

// A client that remembered the directory in tmp would take the volume for unfinished, and empty it.
func TestNFSPruneSparesAVolumeThatAnotherNodeHasFinished(t *testing.T) {
	a, b := twoNodes(t)
	a.create(a.order("first", false))
	create := a.order("pv", false)
	func() {
		defer func() { a.step, _ = nil, recover() }()
		a.step = func(step string) {
			if strings.HasPrefix(step, "chown") {
				panic("the helper dies")
			}
		}
		a.run(task.Task{Create: create})
	}()
	if states := a.states(); !strings.Contains(states, "pv Unfinished") {
		t.Fatalf("the first try has left %q", states)
	}
	location := b.create(create)
	check(t, os.WriteFile(b.share+"/ns/pv/file", []byte("data"), 0o600))
	a.fails(task.Task{Prune: location}, task.NotEmpty)
}

func TestNFSRootSquashIsNamed(t *testing.T) {
	a, b := twoNodes(t)
	expectRefusal := func(node *drive, what task.Task) {
		t.Helper()
		if fault := node.fails(what, task.BadShare); !strings.Contains(fault.Detail, "root_squash") {
			t.Errorf("the fault is %+v", fault)
		}
	}
	defer func() { check(t, export(0)) }()
	check(t, export(rootSquash))
	for _, mode := range []os.FileMode{0o755, 0o777} {
		check(t, os.Chmod(onServer(t), mode))
		expectRefusal(a, task.Task{Create: a.order("pv", false)})
		if fault := a.run(task.Task{Scan: &task.Scan{Probe: true}}).Disks[0].Fault; fault == nil || fault.Cause != task.BadShare {
			t.Errorf("with the mode %o, a trial finds %+v", mode, fault)
		}
		if left, err := os.ReadDir(onServer(t)); err != nil || len(left) > 0 {
			t.Errorf("with the mode %o, the server has %v (%v)", mode, left, err)
		}
	}
	check(t, export(0))
	location := a.create(a.order("pv", false))
	check(t, export(rootSquash))
	expectRefusal(b, task.Task{Delete: location})
}

func TestNFSClientOfItsOwnExportSaysSo(t *testing.T) {
	a, _ := twoNodes(t)
	if disk := a.run(task.Task{Scan: &task.Scan{}}).Disks[0]; !disk.Server.IsLoopback() {
		t.Errorf("got %+v", disk)
	}
}
