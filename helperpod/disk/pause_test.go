//go:build linux

package disk_test

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	writerUID  = "0a-0b"
	pauseLimit = 5 * time.Second
)

// busyVolume has a pod that adds one to a counter in two files before each step of the helper, unless it is frozen.
// Its cgroup is a plain directory, which keeps the state that it is given, as cgroup v1 does.
type busyVolume struct {
	*machine
	take    task.Task
	counter int
	// inPause is called in the place of each write that a freeze has held back.
	inPause      func()
	stopWatchdog func()
}

func withBusyVolume(t *testing.T, test func(*busyVolume)) {
	synctest.Test(t, func(t *testing.T) {
		b := &busyVolume{machine: newMachine(t, "/a"), inPause: func() {}}
		if unix.Setxattr(b.root, "user.test", nil, 0) != nil {
			t.Skip("the temporary directory has no extended attributes")
		}
		b.take = b.snapshotOf(b.volume("pv", "/a", "d", "first", "second"))
		b.take.Snapshot.WhileInUse = task.PauseWriters
		b.take.Snapshot.Pause = &task.Pause{Pods: []string{writerUID}, Limit: pauseLimit, Rest: time.Second}
		b.setState(writerUID, "THAWED")
		b.step = b.tick
		b.startWatchdog()
		defer b.stopWatchdog()
		test(b)
	})
}

func stateFile(pod string) string {
	return "/sys/fs/cgroup/freezer/kubepods/burstable/pod" + pod + "/freezer.state"
}

func (b *busyVolume) setState(pod, state string) { b.write(stateFile(pod), state) }

func (b *busyVolume) isFrozen(pod string) bool {
	state, err := os.ReadFile(b.at(stateFile(pod)))
	b.check(err)
	return string(state) == "FROZEN"
}

func (b *busyVolume) tick(string) {
	if b.isFrozen(writerUID) {
		b.inPause()
	} else {
		b.count()
	}
}

func (b *busyVolume) count() {
	b.counter++
	b.write("/a/d/first", strconv.Itoa(b.counter))
	b.write("/a/d/second", strconv.Itoa(b.counter))
}

func (b *busyVolume) startWatchdog() {
	stop, options := make(chan struct{}), b.options()
	options.Stop = stop
	var watching sync.WaitGroup
	watching.Go(func() {
		if err := disk.Watchdog(task.Request{Tasks: []task.Task{b.take}}, options); err != nil {
			b.Error(err)
		}
	})
	b.stopWatchdog = sync.OnceFunc(func() { close(stop); watching.Wait() })
	synctest.Wait()
}

func (b *busyVolume) expectFault(cause task.Cause, words string) task.Result {
	b.Helper()
	result := b.run(b.take).Results[0]
	if result.Done || result.Faults[0].Cause != cause || !strings.Contains(result.Faults[0].Detail, words) {
		b.Fatalf("got %+v, want %s with %q", result, cause, words)
	}
	return result
}

func (b *busyVolume) expectInstant() {
	b.Helper()
	equal(b, "method", b.do(b.take).Held[0].Taken.Method, task.CopiedPaused)
	files := b.snapshot("/a" + snapshotDir)
	equal(b, "the second file", files["/second"], files["/first"])
	equal(b, "frozen", b.isFrozen(writerUID), false)
}

func TestVolumeThatKeepsChangingIsCopiedInAPause(t *testing.T) {
	withBusyVolume(t, func(b *busyVolume) { b.expectInstant() })
}

func TestPodThatStopsWritingIsNeverPaused(t *testing.T) {
	withBusyVolume(t, func(b *busyVolume) {
		b.before("copy to", b.count)
		result := b.do(b.take)
		equal(t, "method", result.Held[0].Taken.Method, task.CopiedIdle)
		equal(t, "files", b.snapshot("/a"+snapshotDir), b.snapshot("/a/d"))
	})
}

func TestHopelessTryPausesNothingAndIsResumed(t *testing.T) {
	withBusyVolume(t, func(b *busyVolume) {
		b.inPause = func() { t.Error("the pod is paused") }
		b.step = func(step string) { time.Sleep(time.Second); b.tick(step) }
		b.expectFault(task.TooBusy, "left running")
		kept := b.stat("/a/.anynode/tmp/snap")
		b.step, b.inPause = b.tick, func() {}
		b.expectInstant()
		equal(t, "it is the same directory", os.SameFile(kept, b.stat("/a"+snapshotDir)), true)
	})
}

func TestHelperThawsInTimeWhileItsDiskHangsAndItsWatchdogIsDead(t *testing.T) {
	withBusyVolume(t, func(b *busyVolume) {
		b.inPause = func() {
			// A watchdog thaws as it ends, unless it is killed.
			b.stopWatchdog()
			b.setState(writerUID, "FROZEN")
			time.Sleep(pauseLimit)
			equal(t, "frozen", b.isFrozen(writerUID), false)
		}
		if paused := b.expectFault(task.TooBusy, "did not end within").Paused; paused <= 0 || paused > pauseLimit {
			t.Errorf("the pause took %s", paused)
		}
	})
}

func TestWatchdogThawsInTimeAfterItsHelperHasDied(t *testing.T) {
	withBusyVolume(t, func(b *busyVolume) {
		b.inPause = func() { panic(crash{}) }
		b.survives(b.take)
		equal(t, "frozen after the crash", b.isFrozen(writerUID), true)
		time.Sleep(pauseLimit)
		equal(t, "frozen at the limit", b.isFrozen(writerUID), false)
	})
}

func TestThawEndsOnlyAPauseOfOurs(t *testing.T) {
	withBusyVolume(t, func(b *busyVolume) {
		b.inPause = func() { panic(crash{}) }
		b.survives(b.take)
		b.stopWatchdog()
		b.setState(writerUID, "FROZEN")
		b.setState("debugged", "FROZEN")
		time.Sleep(time.Minute)
		b.bases = nil
		equal(t, "its length", b.do(task.Task{Thaw: &task.Thaw{Pods: []string{writerUID, "debugged", "gone"}}}).Paused, time.Minute)
		equal(t, "frozen", []bool{b.isFrozen(writerUID), b.isFrozen("debugged")}, []bool{false, true})
	})
}

func TestPodIsNotPausedWithoutASafeWay(t *testing.T) {
	for words, stage := range map[string]func(*busyVolume){
		"watchdog does not run": func(b *busyVolume) { b.stopWatchdog() },
		"has no cgroup":         func(b *busyVolume) { b.take.Snapshot.Pause.Pods = []string{writerUID, "absent"} },
		"frozen already":        func(b *busyVolume) { b.setState(writerUID, "FROZEN"); b.inPause = b.count },
	} {
		withBusyVolume(t, func(b *busyVolume) {
			stage(b)
			before := b.isFrozen(writerUID)
			b.expectFault(task.CannotPause, words)
			equal(t, "frozen", b.isFrozen(writerUID), before)
		})
	}
}

func TestWriteDuringThePauseSpoilsTheCopyAndThePodRestsAfterIt(t *testing.T) {
	withBusyVolume(t, func(b *busyVolume) {
		b.inPause = sync.OnceFunc(func() { b.count(); time.Sleep(4 * time.Second) })
		b.expectFault(task.InUse, "while its pods were paused")
		b.expectFault(task.CannotPause, "another 36s")
		time.Sleep(36 * time.Second)
		b.expectInstant()
	})
}

// withMappedVolume has a pod write to a dirty page through mmap as the copy begins, on a disk and in RAM, where that never sets the ctime.
func withMappedVolume(t *testing.T, test func(*machine, *task.Location)) {
	for name, dir := range map[string]string{"disk": t.TempDir(), "RAM": "/dev/shm"} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			var err error
			m.root, err = os.MkdirTemp(dir, "anynode")
			m.check(err)
			defer func() { m.check(os.RemoveAll(m.root)) }()
			m.addBase("/a")
			source := m.volume("pv", "/a", "d", "wal-index")
			m.mountInPod("/a/d")
			file, err := os.OpenFile(m.at("/a/d/wal-index"), os.O_RDWR, 0)
			m.check(err)
			defer func() { m.check(file.Close()) }()
			page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
			m.check(err)
			defer func() { m.check(unix.Munmap(page)) }()

			page[0]++
			m.before("copy to", func() { page[0]++ })
			test(m, source)
		})
	}
}

func TestWriteThroughMmapToADirtyPageSpoilsTheSnapshot(t *testing.T) {
	withMappedVolume(t, func(m *machine, source *task.Location) {
		snapshot := m.snapshotOf(source)
		snapshot.Snapshot.WhileInUse = task.CopyAnyway
		equal(m, "method", m.do(snapshot).Held[0].Taken.Method, task.CopiedInUse)
	})
}

func TestWriteThroughMmapToADirtyPageSpoilsTheClone(t *testing.T) {
	withMappedVolume(t, func(m *machine, source *task.Location) {
		copying := m.reserved(m.cloneOf(source, "copy", "copy"))
		copying.Copy.From.InUse = true
		m.fails(copying, task.InUse)
		m.do(copying)
	})
}

// mountInPod gives a process of the node the directory as a mount.
func (m *machine) mountInPod(dir string) {
	opened, err := tree.Open(m.at(dir), dir, tree.Hooks{})
	m.check(err)
	defer opened.Close()
	place, err := tree.PlaceOf(opened.Fd())
	m.check(err)
	m.write("/proc/100/mountinfo", "2 1 "+place.Device+" "+place.Root+" /data rw - ext4 /dev/disk rw\n")
}

func TestCopyStopsBeforeOthersAndItHaveFilledTheDisk(t *testing.T) {
	for name, order := range map[string]func(*machine, *task.Location) task.Task{
		"snapshot": (*machine).snapshotOf,
		"clone": func(m *machine, source *task.Location) task.Task {
			return m.reserved(m.cloneOf(source, "copy", "copy"))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newMachine(t, "/a")
			copying := order(m, m.volume("pv", "/a", "d", "f", "g"))
			m.before("copy to", func() { m.facts["/a"].Free = gi / 4; time.Sleep(time.Second) })
			if fault := m.fails(copying, task.NoRoom); !strings.Contains(fault.Detail, "before it filled the disk") {
				t.Errorf("%s: %s", name, fault.Detail)
			}
			equal(t, "what is left in tmp", len(m.snapshot("/a/.anynode/tmp")), 1)
		})
	}
}

func TestCloneOfAVolumeThatChangesIsNotPutInPlace(t *testing.T) {
	m := newMachine(t, "/a")
	copying := m.reserved(m.cloneOf(m.volume("pv", "/a", "d", "f"), "copy", "copy"))
	m.before("copy to", func() { m.write("/a/d/f", "DATA OF F") })
	m.fails(copying, task.InUse)
	m.do(copying)
	equal(t, "files", m.snapshot("/a/copy"), m.snapshot("/a/d"))
}
