//go:build linux

package disk_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func (m *machine) measure(budget time.Duration, volumes ...task.Location) []task.Usage {
	m.Helper()
	defer m.keeps("/")()
	return m.do(task.Task{Measure: &task.Measure{Volumes: volumes, Budget: budget}}).Usages
}

func TestMeasureCountsLinksOnceAndFollowsNoSymlink(t *testing.T) {
	m := newMachine(t, "/a")
	ours := m.volume("ours", "/a", "ours")
	m.write("/a/ours/sub/file", strings.Repeat("x", 1<<20))
	m.write("/a/theirs/file", strings.Repeat("x", 2<<20))
	m.check(os.Link(m.at("/a/ours/sub/file"), m.at("/a/ours/link")))
	m.check(os.Symlink(m.at("/a/theirs"), m.at("/a/ours/symlink")))

	usages := m.measure(time.Hour, *ours, task.Location{Volume: "theirs", Base: "/a", Dir: "theirs"})
	for i := range usages {
		// What a directory takes depends on the filesystem.
		usages[i].Bytes >>= 20
	}
	equal(t, "usages", usages, []task.Usage{
		{Volume: "ours", Counted: true, Bytes: 1, Inodes: new(int64(4))},
		{Volume: "theirs", Counted: true, Bytes: 2, Inodes: new(int64(2))},
	})
}

func TestAVolumeThatIsNotThereIsNotMeasuredAsEmpty(t *testing.T) {
	m := newMachine(t, "/a")
	removed, swapped, elsewhere := m.volume("removed", "/a", "removed"), m.volume("swapped", "/a", "swapped"), m.volume("elsewhere", "/a", "elsewhere")
	m.check(os.Remove(m.at("/a/removed")))
	m.write("/secret/file", "data")
	m.swapForSymlink("/a/swapped", "/secret")
	elsewhere.Disk.ID = "another"

	foreign := func(base, dir string) task.Location { return task.Location{Volume: dir, Base: base, Dir: dir} }
	for _, usage := range m.measure(time.Hour, *removed, *swapped, *elsewhere, foreign("/a", "gone"), foreign("/a", "../secret"), foreign("/b", "x")) {
		if usage.Fault == nil || usage.Counted {
			t.Errorf("got %+v, want a fault and no figures", usage)
		}
	}
}

func TestAWalkThatRunsOutOfTimeGivesNoFigure(t *testing.T) {
	m := newMachine(t, "/a")
	volume := m.volume("pv", "/a", "pv")
	for i := range 600 {
		m.write(fmt.Sprint("/a/pv/", i), "")
	}
	equal(t, "without time", m.measure(0, *volume), []task.Usage{{Volume: "pv"}})
	equal(t, "inodes", m.measure(time.Hour, *volume)[0].Inodes, new(int64(601)))
}

func TestMeasureSaysThatARestoredVolumeHasLostItsQuota(t *testing.T) {
	m := newMachine(t, "/a")
	volume := m.volume("pv", "/a", "pv", "file")
	const file = "/a/.anynode/volumes/pv"
	record, err := os.ReadFile(m.at(file))
	m.check(err)
	m.write(file, strings.Replace(string(record), "{", `{"quota":true,"project":1073741824,`, 1))
	if usage := m.measure(time.Hour, *volume)[0]; !usage.Counted || !strings.Contains(usage.Unlimited, "quota") {
		t.Errorf("got %+v, want figures, and why there is no limit", usage)
	}
}
