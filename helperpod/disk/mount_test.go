//go:build linux

package disk_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// onRealMounts runs a test in a process with a mount namespace of its own, on
// a machine whose facts come from the kernel.
func onRealMounts(t *testing.T, test func(*machine)) {
	// Being root is not enough: a container may forbid mounts, and some of these tests need mkfs.
	if os.Getenv("ANYNODE_TEST_ROOT") == "" {
		t.Skip("mounts filesystems; `make test-root` runs it")
	}
	const marker = "ANYNODE_TEST_HAS_OWN_MOUNTS"
	if os.Getenv(marker) != "" {
		m := &machine{TB: t, root: t.TempDir()}
		m.mountTmpfs("/", "")
		t.Cleanup(func() { m.check(unix.Unmount(m.root, unix.MNT_DETACH)) })
		test(m)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if output, err := child.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("in a mount namespace: %v\n%s", err, output)
	}
}

func (m *machine) mountTmpfs(path, options string) {
	m.Helper()
	m.mkdir(path)
	m.check(unix.Mount("tmpfs", m.at(path), "tmpfs", 0, options))
}

func (m *machine) addTmpfs(base, options string) {
	m.mountTmpfs(base, options)
	m.addBase(base)
}

func (m *machine) bind(from, to string) {
	m.Helper()
	m.check(unix.Mount(m.at(from), m.at(to), "", unix.MS_BIND, ""))
}

func TestKernelsFactsFollowADiskThatComesAndGoes(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		const base = "/mnt/disk 1/vols"
		m.mountTmpfs("/drive", "size=8m")
		m.addBase(base)
		m.mkdir("/drive/vols")
		m.bind("/drive", "/mnt/disk 1")
		create := m.order("pv", "d")
		location := m.create(create)
		d := m.run().Disks[0]
		equal(t, "facts", fmt.Sprintln(d.Root, d.Type, d.Size, d.System), "/vols tmpfs 8388608 false\n")

		m.check(unix.Unmount(m.at("/mnt/disk 1"), 0))
		create.RequireMount = true
		m.refuses(task.Task{Create: create}, task.SystemDisk)
		m.refuses(task.Task{Delete: location}, task.Unmounted)
		m.bases[0].Known = []task.Identity{location.Disk}
		m.refuses(task.Task{Create: m.order("new", "new")}, task.Unmounted)

		m.bind("/drive", "/mnt/disk 1")
		m.do(task.Task{Delete: location})
	})
}

func TestKubeletsFilesystemIsTheSystemDisk(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/var", "")
		m.addTmpfs("/data", "")
		m.write("/var/kubelet/termination-log", "")
		m.check(unix.Mount(m.at("/var/kubelet"), "/dev", "", unix.MS_BIND, ""))
		disks := m.run().Disks
		equal(t, "system disks", []bool{disks[0].System, disks[1].System}, []bool{true, false})
	})
}

func TestBindMountsShareTheirFilesystemsSiblingsAndVolumes(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/a", "")
		m.create(m.sibling("pv", true))
		m.mkdir("/a/free")
		m.addBase("/beside")
		m.bind("/a/free", "/beside")
		m.addBase("/inside")
		m.bind("/a/pv", "/inside")
		m.refuses(task.Task{Create: m.sibling("next", true)}, task.Occupied, task.HoldsSibling, task.HoldsSibling)
	})
}

func TestMountIsNeverCrossed(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/a", "")
		location := m.volume("pv", "/a", "d", "file", "x/mounted/file")
		m.write("/a/foreign/mounted/file", "")
		m.write("/a/foreign/file", "")
		m.write("/a/theirs/file", "precious")
		defer m.keeps("/a/theirs")()

		// A bind mount of the same filesystem has the same device number.
		for from, to := range map[string]string{"/a/theirs": "/a/d/x/mounted", "/a/theirs/file": "/a/d/file", "/a/foreign": "/a/d"} {
			m.bind(from, to)
			equal(t, "detail", m.refuses(task.Task{Delete: location}, task.MountInside).Detail, "a filesystem is mounted at "+to)
			m.refuses(m.cloneOf(location, "copy", "copy"), task.MountInside)
			m.check(unix.Unmount(m.at(to), 0))
		}
		m.bind("/a/theirs", "/a/foreign/mounted")
		m.refuses(task.Task{DeleteForeign: &task.DeleteForeign{Base: "/a", Dir: "foreign"}}, task.MountInside)
		m.refuses(task.Task{Create: m.order("new", "foreign/mounted/new")}, task.Occupied)

		const late = "/a/.anynode/trash/pv/x/mounted"
		m.before("unlink", func() { m.bind("/a/theirs", late) })
		m.fails(task.Task{Delete: location}, task.MountInside)
		m.check(unix.Unmount(m.at(late), 0))
		m.do(task.Task{Delete: location})
	})
}

func TestReadOnlyDiskSaysSoAndTheOtherServes(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/ro", "")
		location := m.volume("pv", "/ro", "d", "file")
		m.check(unix.Mount("", m.at("/ro"), "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		want := task.Fault{Cause: task.DiskError, Base: "/ro", Detail: "/ro is read-only"}
		equal(t, "create", m.refuses(task.Task{Create: m.order("new", "new")}, task.DiskError), want)
		equal(t, "delete", m.refuses(task.Task{Delete: location}, task.DiskError), want)
		equal(t, "disk", m.run().Disks[0].Fault, &want)

		m.addTmpfs("/rw", "size=1m")
		m.do(m.reserved(m.cloneOf(location, "copy", "copy")))
		m.holds("/rw", ".anynode/volumes/copy", "copy", "copy/file")
	})
}

func TestFullDiskTakesNoVolumeButDeletesOne(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		for base, options := range map[string]string{"/bytes": "size=256k", "/inodes": "nr_inodes=20"} {
			m.bases = nil
			m.addTmpfs(base, options)
			location := m.volume("pv", base, "d")
			var err error
			for i := 0; err == nil; i++ {
				err = os.WriteFile(m.at(fmt.Sprint(base, "/d/", i)), []byte("x"), 0o644)
			}
			if !errors.Is(err, unix.ENOSPC) {
				t.Fatal(err)
			}
			if fault := m.refuses(task.Task{Create: m.order("new", "new")}, task.NoRoom); !strings.HasPrefix(fault.Detail, base+" has no") {
				t.Errorf("got the detail %q", fault.Detail)
			}
			m.do(task.Task{Delete: location})
			m.create(m.order("new", "new"))
		}
	})
}

func TestDiskThatCannotTakeTheRecordIsPassedOver(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		// The ledger and the directory fit, and the record does not.
		m.addTmpfs("/tight", "size=8m,nr_inodes=7")
		m.addTmpfs("/small", "size=1m")
		create := m.order("pv", "d")
		create.Bytes = 1
		equal(t, "base path", m.create(create).Base, "/small")
		m.stat("/tight/.anynode/id")
		m.holds("/tight")
	})
}

func TestCloneThatCannotFitIsNotBegun(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/a", "size=1m")
		source := m.volume("src", "/a", "src")
		m.write("/a/src/file", strings.Repeat("x", 600<<10))
		if fault := m.refuses(m.cloneOf(source, "pv", "d"), task.NoRoom); !strings.Contains(fault.Detail, "the 600Ki that the copy takes") {
			t.Errorf("got the detail %q", fault.Detail)
		}
	})
}

func TestCloneThatFillsTheDiskIsTakenBack(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/a", "size=1m")
		source := m.volume("src", "/a", "src")
		m.addTmpfs("/tight", "size=1m")
		m.write("/a/src/1", strings.Repeat("x", 600<<10))
		clone := m.cloneOf(source, "pv", "d")
		clone.Create.Bases = []string{"/tight"}
		fill := m.reserved(clone)
		m.write("/tight/neighbour", strings.Repeat("x", 600<<10))
		m.fails(fill, task.NoRoom)
		m.holds("/tight", "neighbour")
	})
}

func TestQuotaIsRefusedWhereNothingEnforcesIt(t *testing.T) {
	onRealMounts(t, func(m *machine) {
		m.addTmpfs("/a", "")
		create := m.order("pv", "d")
		create.Quota = true
		m.refuses(task.Task{Create: create}, task.NoQuota)
		equal(t, "enforces", m.run(task.Task{Scan: &task.Scan{Probe: true}}).Disks[0].EnforcesQuota, false)
	})
}
