//go:build guest && linux

package quotaguest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func (d *drive) project(volume string) uint32 {
	data, err := os.ReadFile(d.base + "/.anynode/volumes/" + volume)
	var record struct{ Project uint32 }
	check(d.T, err, json.Unmarshal(data, &record))
	return record.Project
}

// projectLimit asks the kernel by another command than the helper uses.
func (d *drive) projectLimit(project uint32) uint64 {
	top, err := os.Open(d.top)
	check(d.T, err)
	defer top.Close()
	const getProjectQuota = 0x800007<<8 | 2
	var quota [9]uint64
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, top.Fd(), getProjectQuota, uintptr(project), uintptr(unsafe.Pointer(&quota)), 0, 0)
	if errno != 0 && errno != unix.ENOENT {
		d.Fatal(errno)
	}
	return quota[0] << 10
}

func (d *drive) checkEnforces(want bool) {
	d.Helper()
	if got := d.run(task.Task{Scan: &task.Scan{Probe: true}}).Disks[0]; got.EnforcesQuota != want || got.Fault != nil {
		d.Errorf("a probe found %+v", got)
	}
}

func TestLimitHoldsGrowsAndGoes(t *testing.T) {
	onEachFilesystem(t, true, func(d *drive) {
		d.checkEnforces(true)
		location, neighbour := d.create(d.order("pv", true)), d.create(d.order("neighbour", true))
		check(d.T, os.Mkdir(d.base+"/ns/pv/sub", 0o755))
		if !d.fits("pv/file", 2*mi) || d.fits("pv/sub/file", 3*mi) || !d.fits("neighbour/file", 2*mi) || !d.fits("outside", 8*mi) {
			d.Fatal("the limit is not 4Mi for this volume alone")
		}
		d.do(task.Task{Resize: &task.Resize{Location: *location, Bytes: 12 * mi}})
		d.remount(true)
		if !d.fits("pv/sub/file", 5*mi) || d.fits("pv/sub/file", 6*mi) {
			d.Fatal("the limit is not 12Mi after the resize")
		}

		projects := []uint32{d.project("pv"), d.project("neighbour")}
		if d.kind != "btrfs" && d.projectLimit(projects[0]) != 12*mi {
			d.Errorf("the kernel has the limit %d", d.projectLimit(projects[0]))
		}
		d.do(task.Task{Delete: location})
		check(d.T, os.Remove(d.base+"/ns/neighbour/file"))
		d.do(task.Task{Prune: neighbour})
		for _, project := range projects {
			if d.kind != "btrfs" && d.projectLimit(project) != 0 {
				d.Error("a limit has outlived its volume")
			}
		}
		if left, _ := os.ReadDir(d.base + "/ns"); len(left) != 1 {
			d.Errorf("%v is left", left)
		}
	})
}

func TestQuotaIsRefusedWithTheOptionToSet(t *testing.T) {
	onEachFilesystem(t, true, func(d *drive) {
		location := d.create(d.order("old", true))
		d.remount(false)
		d.checkEnforces(false)
		want := map[string]string{"xfs": "prjquota", "ext4": "prjquota", "btrfs": "btrfs quota enable"}[d.kind]
		if fault := d.fails(task.Task{Create: d.order("pv", true)}, task.NoQuota); !strings.Contains(fault.Detail, want) {
			d.Errorf("%q lacks %q", fault.Detail, want)
		}
		d.fails(task.Task{Resize: &task.Resize{Location: *location, Bytes: 8 * mi}}, task.NoQuota)
		if volumes := d.do(task.Task{Scan: &task.Scan{Volumes: true}}).Volumes; len(volumes) != 1 || volumes[0].Bytes != 4*mi {
			d.Errorf("the refused tasks left %+v", volumes)
		}
		d.do(task.Task{Delete: location})
	})
}

func TestLimitSurvivesACutAtAnyStep(t *testing.T) {
	onEachFilesystem(t, true, func(d *drive) {
		for cutAt, cut := 0, true; cut; cutAt++ {
			create, steps := d.order(fmt.Sprint("pv", cutAt), true), 0
			create.Bytes = mi
			d.step = func(string) {
				if steps++; steps > cutAt {
					panic("cut")
				}
			}
			func() {
				defer func() { cut = recover() != nil }()
				d.run(task.Task{Create: create})
			}()
			d.step = nil
			location := d.create(create)
			if d.fits(create.Volume+"/file", 2*mi) {
				d.Errorf("there is no limit after a cut at step %d", cutAt)
			}
			d.do(task.Task{Delete: location})
		}
	})
}

func TestCloneHasALimitOfItsOwn(t *testing.T) {
	onEachFilesystem(t, true, func(d *drive) {
		create := d.order("copy", true)
		create.Source = d.create(d.order("source", true))
		d.fits("source/file", 2*mi)
		check(d.T, os.Link(d.base+"/ns/source/file", d.base+"/ns/source/link"))
		d.create(create)
		unix.Sync()
		if d.fits("copy/more", 3*mi) || !d.fits("source/more", mi) {
			d.Error("the clone does not have 4Mi to itself")
		}
	})
}

func TestCopiedVolumeDoesNotGrowButIsClonedAndDeleted(t *testing.T) {
	onEachFilesystem(t, true, func(d *drive) {
		location := d.create(d.order("pv", true))
		check(d.T, os.Remove(d.base+"/ns/pv"), os.Mkdir(d.base+"/ns/pv", 0o755))
		for _, bytes := range []int64{4 * mi, 5 * mi} {
			if fault := d.fails(task.Task{Resize: &task.Resize{Location: *location, Bytes: bytes}}, task.NoQuota); !strings.Contains(fault.Remedy, "kubectl anynode move") {
				d.Errorf("got %+v, which does not advise a move", fault)
			}
		}
		if bytes := d.do(task.Task{Scan: &task.Scan{Volumes: true}}).Volumes[0].Bytes; bytes != 4*mi {
			d.Errorf("the refused resize left a record of %d bytes", bytes)
		}
		if !d.fits("outside", 8*mi) {
			d.Error("the base path has a limit")
		}
		create := d.order("copy", true)
		create.Source = location
		if d.create(create); d.fits("copy/file", 5*mi) {
			d.Error("the clone has no limit")
		}
		d.do(task.Task{Delete: location})
	})
}
