//go:build guest && linux

package quotaguest_test

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const mi = 1 << 20

var devices = map[string]string{"xfs": "/dev/vda", "ext4": "/dev/vdb", "btrfs": "/dev/vdc"}

var capabilities = map[string]int{
	"CHOWN": unix.CAP_CHOWN, "DAC_OVERRIDE": unix.CAP_DAC_OVERRIDE, "FOWNER": unix.CAP_FOWNER, "FSETID": unix.CAP_FSETID,
	"MKNOD": unix.CAP_MKNOD, "SETFCAP": unix.CAP_SETFCAP, "SYS_ADMIN": unix.CAP_SYS_ADMIN, "LINUX_IMMUTABLE": unix.CAP_LINUX_IMMUTABLE,
}

// drive is a mounted filesystem with a new base path, which is also bound where a helper finds it.
type drive struct {
	*testing.T
	kind, top, base string
	step            func(string)
	// share is where a node's helper finds the base path, if that is shared.
	share string
}

func onEachFilesystem(t *testing.T, quotas bool, test func(*drive)) {
	for _, kind := range []string{"xfs", "ext4", "btrfs"} {
		onFilesystem(t, kind, quotas, test)
	}
}

func onFilesystem(t *testing.T, kind string, quotas bool, test func(*drive)) {
	t.Run(kind, func(t *testing.T) {
		d := &drive{T: t, kind: kind, top: t.TempDir()}
		d.base = d.top + "/base"
		d.mount(quotas)
		t.Cleanup(func() {
			// The next test finds it empty, even if this one has shut it down.
			d.remount(false)
			check(t, os.RemoveAll(d.base))
			d.unmount()
		})
		test(d)
	})
}

func (d *drive) mount(quotas bool) {
	options := map[bool]map[string]string{true: {"xfs": "prjquota", "ext4": "prjquota"}, false: {"xfs": "pqnoenforce"}}
	check(d.T,
		unix.Mount(devices[d.kind], d.top, d.kind, 0, options[quotas][d.kind]),
		os.MkdirAll(d.base, 0o755),
		os.MkdirAll(task.MountPath(0), 0o755),
		unix.Mount(d.base, task.MountPath(0), "", unix.MS_BIND, ""),
	)
	if d.kind == "btrfs" {
		const quotaControl, enable, disable = 0xc0109428, 1, 2
		command := [2]uint64{map[bool]uint64{true: enable, false: disable}[quotas]}
		d.ioctl(quotaControl, unsafe.Pointer(&command))
	}
}

func (d *drive) unmount() {
	check(d.T, unix.Unmount(task.MountPath(0), 0), unix.Unmount(d.top, 0))
}

func (d *drive) remount(quotas bool) {
	d.unmount()
	d.mount(quotas)
}

// shutDown kills XFS or ext4, and drops what is not on the disk yet, as a power cut does.
func (d *drive) shutDown() {
	const goingDown, withoutFlush = 0x8004587d, 2
	flags := uint32(withoutFlush)
	d.ioctl(goingDown, unsafe.Pointer(&flags))
}

func (d *drive) ioctl(request uintptr, argument unsafe.Pointer) {
	top, err := os.Open(d.top)
	check(d.T, err)
	defer top.Close()
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, top.Fd(), request, uintptr(argument)); errno != 0 {
		d.Fatal(errno)
	}
}

// withOnly runs do with no capabilities but these, as a pod would.
func (d *drive) withOnly(names []string, do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var all [2]unix.CapUserData
	check(d.T, unix.Capget(&header, &all[0]))
	few := all
	few[0].Effective, few[1].Effective = 0, 0
	for _, name := range names {
		few[0].Effective |= 1 << capabilities[name]
	}
	check(d.T, unix.Capset(&header, &few[0]))
	defer func() { check(d.T, unix.Capset(&header, &all[0])) }()
	do()
}

func (d *drive) run(t task.Task) (answer task.Answer) {
	request := task.Request{Bases: []task.Base{{Path: d.base, Shared: d.share != ""}}, Tasks: []task.Task{t}}
	options := disk.Options{Step: d.step, MountPath: func(index int) string { return cmp.Or(d.share, task.MountPath(index)) }}
	d.withOnly(t.Capabilities(), func() { answer = disk.Run(request, options) })
	return answer
}

func (d *drive) do(t task.Task) task.Result {
	d.Helper()
	result := d.run(t).Results[0]
	if !result.Done {
		d.Fatalf("the task failed: %+v", result.Faults)
	}
	return result
}

func (d *drive) fails(t task.Task, cause task.Cause) task.Fault {
	d.Helper()
	result := d.run(t).Results[0]
	if result.Done || result.Faults[0].Cause != cause {
		d.Fatalf("got %+v, want the cause %s", result, cause)
	}
	return result.Faults[0]
}

func (d *drive) order(name string, quota bool) *task.Create {
	return &task.Create{Volume: name, Bases: []string{d.base}, Dir: "ns/" + name, Bytes: 4 * mi, Owner: 1000, Group: 1000, Mode: 0o2770, Quota: quota}
}

// create makes the volume, and fills it if it has a source.
func (d *drive) create(c *task.Create) *task.Location {
	d.Helper()
	if c.Source != nil {
		c.Reserve = &task.Reserve{}
	}
	location := c.LocationAt(*d.do(task.Task{Create: c}).Placement)
	if c.Source != nil {
		d.do(task.Task{Copy: &task.Copy{From: &task.Source{Volume: &task.Held{Location: *c.Source}}, To: &task.Held{Location: location}, Final: true}})
	}
	return &location
}

// fits appends to a file as a workload would, and says whether there was room.
func (d *drive) fits(name string, bytes int) (fits bool) {
	d.Helper()
	d.withOnly([]string{"DAC_OVERRIDE"}, func() {
		file, err := os.OpenFile(d.base+"/ns/"+name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err == nil {
			defer file.Close()
			chunk := make([]byte, 64<<10)
			for ; bytes > 0 && err == nil; bytes -= len(chunk) {
				_, err = file.Write(chunk)
			}
			err = errors.Join(err, file.Sync())
		}
		if fits = err == nil; !errors.Is(err, unix.EDQUOT) && !errors.Is(err, unix.ENOSPC) {
			check(d.T, err)
		}
	})
	return fits
}

func (d *drive) free() int64 {
	unix.Sync()
	return d.run(task.Task{Scan: &task.Scan{}}).Disks[0].Free
}
