//go:build linux

package disk_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// fillUp has a neighbour of the volume take every block of /a that root can get, and then the inodes that XFS has ready.
func (m *moving) fillUp() {
	m.Helper()
	file, err := os.OpenFile(m.at("/a/neighbour/large"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	m.check(err)
	defer file.Close()
	for size, end := int64(64<<20), int64(0); size >= 1024; {
		if unix.Fallocate(int(file.Fd()), 0, end, size) == nil {
			end += size
		} else {
			size /= 2
		}
	}
	for i := 0; err == nil; i++ {
		err = os.WriteFile(m.at(fmt.Sprint("/a/neighbour/", i)), make([]byte, 4096), 0o644)
	}
	if !errors.Is(err, unix.ENOSPC) {
		m.Fatal(err)
	}
}

func fullMove(t *testing.T, kind string, foreign bool) *moving {
	m := moveBetween(t, kind, "tmpfs")
	if foreign {
		m.check(os.RemoveAll(m.at("/a/.anynode")))
		m.from.Foreign, m.from.Disk = true, task.Identity{}
	}
	m.mkdir("/a/neighbour")
	return m
}

// expectEnded wants the files on one base path, and no trace of the job on either.
func (m *moving) expectEnded(base string) {
	m.Helper()
	equal(m, "files", m.snapshot(base+"/ns/d"), m.want)
	equal(m, "records of jobs", m.do(task.Task{Scan: &task.Scan{Volumes: true}}).Held, nil)
	left, _ := filepath.Glob(m.at("/a/.anynode-*"))
	inTmp, _ := filepath.Glob(m.at("/a/.anynode/tmp/*"))
	equal(m, "what is left of the fence", append(left, inTmp...), nil)
	_, err := os.Stat(m.at("/a/ns"))
	equal(m, "the old place exists", err == nil, base == "/a")
}

func TestMoveOffAFullDiskCanBeUndoneAndFinished(t *testing.T) {
	onRealMounts(t, func(*machine) {
		for _, kind := range []string{"tmpfs", "ext4", "xfs", "btrfs"} {
			for _, foreign := range []bool{false, true} {
				t.Run(fmt.Sprint(kind, " foreign ", foreign), func(t *testing.T) {
					m := fullMove(t, kind, foreign)
					m.fillUp()
					m.doAll(append(m.steps()[:4], m.undo()...)...)
					m.expectEnded("/a")
					m.from.Attempt.Number, m.to.Attempt.Number = 2, 2
					m.doAll(m.steps()...)
					m.expectEnded("/b")
				})
			}
		}
	})
}

func TestFenceIsLiftedOnADiskThatHasFilledUpSince(t *testing.T) {
	onRealMounts(t, func(*machine) {
		m := fullMove(t, "ext4", false)
		m.doAll(m.steps()[:3]...)
		m.fillUp()
		m.doAll(m.steps()[2])
		m.doAll(m.undo()...)
		m.expectEnded("/a")
		m.do(task.Task{Delete: &m.from.Location})
	})
}

func TestUnwrittenFenceIsAFenceToEveryTask(t *testing.T) {
	onRealMounts(t, func(*machine) {
		m := fullMove(t, "tmpfs", false)
		m.fillUp()
		earlier := m.from
		m.do(task.Task{Fence: &earlier})
		m.from.Attempt.Number = 2
		m.do(task.Task{Fence: &m.from})
		m.stat("/a/.anynode/tmp/.anynode-fenced.move-1.2.pv/f")

		m.refuses(task.Task{Delete: &m.from.Location}, task.Busy)
		m.fails(task.Task{Unfence: &earlier}, task.Superseded)
		m.do(task.Task{Discard: &earlier})
		held := m.do(task.Task{Scan: &task.Scan{Volumes: true}}).Held
		equal(t, "what a scan finds", []task.Held{held[0].Held}, []task.Held{m.from})

		// Half of it must not come back as the volume.
		m.crashBefore("rmdir", task.Task{Discard: &m.from})
		m.fails(task.Task{Unfence: &m.from}, task.NoRecord)
	})
}

func TestEmptyVolumeOutlastsAnUnwrittenFence(t *testing.T) {
	onRealMounts(t, func(*machine) {
		m := fullMove(t, "tmpfs", false)
		empty := task.Held{Location: *m.volume("empty", "/a", "empty"), Attempt: m.from.Attempt}
		m.fillUp()
		m.doAll(task.Task{Fence: &empty}, task.Task{Unfence: &empty})
		m.stat("/a/empty")
	})
}

func TestMoveOffAFullDiskCanBeCutAtAnyStep(t *testing.T) {
	onRealMounts(t, func(*machine) {
		for _, foreign := range []bool{false, true} {
			const fence, discard = 2, 5
			for _, cut := range []int{fence, discard} {
				for step, survived := 0, false; !survived && !t.Failed(); step++ {
					m := fullMove(t, "tmpfs", foreign)
					m.fillUp()
					m.doAll(m.steps()[:cut]...)
					survived = m.crashAt(step, m.steps()[cut])
					m.doAll(m.steps()[cut:]...)
					m.expectEnded("/b")
				}
			}
		}
	})
}
