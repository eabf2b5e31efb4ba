//go:build linux

package disk_test

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/btrfs"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/ioctl"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// addFilesystem mounts a new one of the least size that XFS takes, or a tmpfs of 1 MiB.
func (m *machine) addFilesystem(base, kind string) {
	m.Helper()
	if kind == "tmpfs" {
		m.addTmpfs(base, "size=1m")
		return
	}
	m.mkdir(base)
	const script = `truncate -s 300M "$1.img" && "mkfs.$2" -q "$1.img" && mount -o loop "$1.img" "$1"`
	if out, err := exec.CommandContext(m.Context(), "sh", "-c", script, "sh", m.at(base), kind).CombinedOutput(); err != nil {
		m.Fatalf("%v: %s", err, out)
	}
	m.addBase(base)
}

// moveBetween is newMove on real filesystems, which are unmounted when the test ends.
func moveBetween(t *testing.T, from, to string) *moving {
	m := &machine{TB: t, root: t.TempDir()}
	m.mountTmpfs("/", "")
	t.Cleanup(func() { m.check(unix.Unmount(m.root, unix.MNT_DETACH)) })
	m.addFilesystem("/a", from)
	m.addFilesystem("/b", to)
	return moveOn(m)
}

func (m *machine) setAttribute(path, name, value string) {
	m.Helper()
	m.check(unix.Lsetxattr(m.at(path), name, []byte(value), 0))
}

func (m *machine) withOpen(path string, use func(fd int) error) {
	m.Helper()
	file, err := os.Open(m.at(path))
	m.check(err)
	defer file.Close()
	m.check(use(int(file.Fd())))
}

func (m *machine) changeFlags(path string, set, unset tree.Flags) {
	m.Helper()
	m.withOpen(path, func(fd int) error { return tree.ChangeFlags(fd, set, unset) })
}

func (m *machine) subvolume(parent, name string) {
	m.Helper()
	dir, err := tree.Open(m.at(parent), parent, tree.Hooks{})
	m.check(err)
	defer dir.Close()
	m.check(btrfs.EnsureSubvolume(dir, name))
}

func (m *machine) makeReadOnly(subvolume string) {
	m.Helper()
	m.withOpen(subvolume, func(fd int) error { return ioctl.Call(fd, ioctl.Write, 0x94, 26, new(uint64(2))) })
}

// carried maps each name below path to its flags and extended attributes.
func (m *machine) carried(path string) map[string][]string {
	m.Helper()
	files := map[string][]string{}
	m.check(filepath.WalkDir(m.at(path), func(name string, entry fs.DirEntry, err error) error {
		m.check(err)
		var facts []string
		if entry.IsDir() || entry.Type().IsRegular() {
			m.withOpen(strings.TrimPrefix(name, m.root), func(fd int) error {
				flags, err := tree.FlagsOf(fd)
				facts = append(facts, fmt.Sprintf("flags %x", flags&(tree.Protective|tree.NoCOW|tree.NoDump|tree.NoAtime|tree.Sync)))
				return err
			})
		}
		list, value := make([]byte, 1024), make([]byte, 1024)
		n, err := unix.Llistxattr(name, list)
		m.check(err)
		for attribute := range strings.SplitSeq(string(list[:n]), "\x00") {
			if n, err := unix.Lgetxattr(name, attribute, value); err == nil && !strings.HasPrefix(attribute, "trusted.SGI_ACL") {
				facts = append(facts, fmt.Sprintf("%s=%q", attribute, value[:n]))
			}
		}
		slices.Sort(facts)
		files[strings.TrimPrefix(name, m.at(path))] = facts
		return nil
	}))
	return files
}

// receiveWith does a pass between two helpers, and returns the receiver's result.
func (m *moving) receiveWith(privileges task.Privileges, final bool) task.Result {
	near, far := net.Pipe()
	sender, receiver := m.other(), m.other()
	sender.conn, receiver.conn = near, far
	var sending sync.WaitGroup
	defer sending.Wait()
	defer far.Close()
	sending.Go(func() {
		sender.run(task.Task{Copy: &task.Copy{From: &task.Source{Volume: &m.from}, Peer: &task.Peer{}, Final: final}})
	})
	return receiver.run(task.Task{Copy: &task.Copy{To: &m.to, Peer: &task.Peer{}, Final: final, Privileges: privileges}}).Results[0]
}

func (m *moving) expectNeeds(given, needs task.Privileges) {
	m.Helper()
	result := m.receiveWith(given, false)
	if result.Done != (needs == 0) || !result.Done && result.Faults[0].Needs != needs {
		m.Fatalf("a receiver with the privileges %d should need %d more, and got %+v", given, needs, result)
	}
}

// acl lets the user 7 read.
const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x07\x00\x00\x00" +
	"\x04\x00\x04\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x04\x00\xff\xff\xff\xff"

// plant gives the volume all kinds of attributes and flags.
func (m *moving) plant() {
	m.write("/a/ns/d/log", "line")
	m.check(os.Symlink("f", m.at("/a/ns/d/symlink")))
	m.setAttribute("/a/ns/d/x", "trusted.overlay.opaque", "y")
	m.setAttribute("/a/ns/d/symlink", "trusted.overlay.origin", "of the symlink")
	m.setAttribute("/a/ns/d/log", "security.NTACL", "samba")
	m.setAttribute("/a/ns/d/log", "system.posix_acl_access", acl)
	m.changeFlags("/a/ns/d/log", tree.AppendOnly, 0)
	for _, path := range []string{"/f", "/x/y/f", "/x/y", ""} {
		m.changeFlags("/a/ns/d"+path, tree.Immutable, 0)
	}
}

func TestMoveKeepsAttributesAndFlagsAndRemovesTheOldCopy(t *testing.T) {
	onRealMounts(t, func(*machine) {
		for from, to := range map[string]string{"ext4": "xfs", "xfs": "btrfs", "btrfs": "ext4"} {
			t.Run(from+" to "+to, func(t *testing.T) {
				m := moveBetween(t, from, to)
				m.plant()
				m.do(m.reserve())
				m.expectNeeds(task.AllPrivileges, 0)

				// The next pass must get into a directory and files that the first has protected.
				m.changeFlags("/a/ns/d/x/y", 0, tree.Immutable)
				m.changeFlags("/a/ns/d/x/y/f", 0, tree.Immutable)
				m.check(os.Rename(m.at("/a/ns/d/x/y/f"), m.at("/a/ns/d/x/y/g")))
				m.changeFlags("/a/ns/d/log", 0, tree.AppendOnly)
				m.write("/a/ns/d/log", "line and line")
				m.changeFlags("/a/ns/d/log", tree.AppendOnly, 0)
				want := m.carried("/a/ns/d")
				m.want = m.snapshot("/a/ns/d")

				m.do(task.Task{Fence: &m.from})
				final := m.receiveWith(task.AllPrivileges, true)
				equal(t, "faults", final.Faults, nil)
				equal(t, "not kept", final.Copied.NotKept, "")
				m.doAll(m.steps()[4:]...)
				equal(t, "attributes and flags", m.carried("/b/ns/d"), want)
				m.expectOnlyOn("/b")
				m.do(task.Task{Delete: &m.to.Location})
			})
		}
	})
}

func TestCopyHasNoFlagThatItsSourceLacks(t *testing.T) {
	const flags = tree.NoDump | tree.NoAtime | tree.Sync
	onRealMounts(t, func(*machine) {
		for from, to := range map[string]string{"ext4": "xfs", "xfs": "btrfs", "btrfs": "ext4"} {
			t.Run(from+" to "+to, func(t *testing.T) {
				m := moveBetween(t, from, to)
				for _, path := range []string{"/f", "/x", "/x/y"} {
					m.changeFlags("/a/ns/d"+path, flags, 0)
				}
				m.do(m.reserve())
				m.do(m.pass(false))

				// The new file's copy is made in a directory that has the flags by now.
				m.write("/a/ns/d/x/new", "data")
				for _, path := range []string{"/f", "/x/new", "/x/y"} {
					m.changeFlags("/a/ns/d"+path, 0, flags)
				}
				m.do(m.pass(false))
				equal(t, "flags", m.carried("/b/.anynode/tmp/pv"), m.carried("/a/ns/d"))
			})
		}
	})
}

func TestCloneAndSnapshotKeepAttributesAndFlags(t *testing.T) {
	onRealMounts(t, func(*machine) {
		m := moveBetween(t, "btrfs", "btrfs")
		m.write("/a/ns/d/table", "")
		m.changeFlags("/a/ns/d/table", tree.NoCOW|tree.NoDump|tree.NoAtime|tree.Sync, 0)
		m.write("/a/ns/d/table", "rows")
		m.plant()
		want := m.carried("/a/ns/d")
		fill := m.reserved(m.cloneOf(&m.from.Location, "clone", "clone"))
		m.do(fill)
		clone := fill.Copy.To
		equal(t, "the clone", m.carried(clone.Base+"/clone"), want)
		m.do(m.snapshotOf(&m.from.Location))
		equal(t, "the snapshot", m.carried("/a"+snapshotDir), want)
	})
}

func TestReceiverAsksOnlyForThePrivilegesThatItsSourceNeeds(t *testing.T) {
	onRealMounts(t, func(*machine) {
		m := moveBetween(t, "xfs", "ext4")
		m.do(m.reserve())
		m.setAttribute("/a/ns/d/f", "system.posix_acl_access", acl)
		for _, own := range []string{"security.selinux", "security.ima"} {
			m.setAttribute("/a/ns/d/f", own, "\x04of the node")
		}
		m.expectNeeds(0, 0)
		equal(t, "attributes", len(m.carried("/b/.anynode/tmp/pv")["/f"]), len([]string{"flags", "ACL"}))

		m.setAttribute("/a/ns/d/x", "trusted.overlay.opaque", "y")
		m.expectNeeds(0, task.SetAttributes)
		m.expectNeeds(task.SetAttributes, 0)
		m.changeFlags("/a/ns/d/f", tree.AppendOnly, 0)
		m.expectNeeds(task.SetAttributes, task.SetFlags)

		// A receiver without the privilege could not see the attribute that it has to remove.
		m.changeFlags("/a/ns/d/f", 0, tree.AppendOnly)
		m.check(unix.Removexattr(m.at("/a/ns/d/x"), "trusted.overlay.opaque"))
		m.expectNeeds(0, task.SetAttributes)
	})
}

func TestWhatTheTargetCannotHoldIsNamed(t *testing.T) {
	onRealMounts(t, func(*machine) {
		m := moveBetween(t, "btrfs", "ext4")
		m.subvolume("/a/ns/d", "nested")
		m.changeFlags("/a/ns/d/x", tree.NoCOW, 0)
		m.write("/a/ns/d/x/table", "rows")
		m.setAttribute("/a/ns/d/f", "btrfs.compression", "zlib")
		m.do(m.reserve())
		notKept := m.do(m.pass(false)).Copied.NotKept
		for _, want := range []string{`plain directory, at "./nested"`, `the NOCOW flag, at "./x/table" and 1 more`, "compression"} {
			if !strings.Contains(notKept, want) {
				t.Errorf("%q lacks %q", notKept, want)
			}
		}

		m.setAttribute("/a/ns/d/x/table", "security.NTACL", strings.Repeat("x", 8000))
		if detail := m.fails(m.pass(false), task.CannotKeep).Detail; !strings.Contains(detail, `x/table: the target cannot hold the attribute "security.NTACL"`) {
			t.Errorf("got the detail %q", detail)
		}
	})
}

func TestNothingInAVolumeKeepsItFromBeingDeleted(t *testing.T) {
	onRealMounts(t, func(*machine) {
		m := moveBetween(t, "btrfs", "tmpfs")
		m.subvolume("/a/ns/d", "nested")
		m.subvolume("/a/ns/d", "empty")
		m.write("/a/ns/d/nested/dir/f", "")
		m.changeFlags("/a/ns/d/nested/dir/f", tree.Immutable, 0)
		m.makeReadOnly("/a/ns/d/nested")
		m.makeReadOnly("/a/ns/d/empty")
		m.mkdir("/a/outside")
		m.check(os.Link(m.at("/a/ns/d/f"), m.at("/a/outside/f")))
		m.plant()
		outside := m.carried("/a/outside")
		m.do(task.Task{Delete: &m.from.Location})
		m.holds("/a", "outside", "outside/f")
		equal(t, "a file with a name outside the volume", m.carried("/a/outside"), outside)

		create := m.order("top", "top")
		create.Bases, create.Subvolume = []string{"/a"}, true
		top := m.create(create)
		m.write("/a/top/f", "")
		m.makeReadOnly("/a/top")
		m.do(task.Task{Delete: top})
		m.holds("/a", "outside", "outside/f")
	})
}

func TestFileWithAsManyNamesAsExt4AllowsIsCopiedAndOneMoreIsRefused(t *testing.T) {
	onRealMounts(t, func(*machine) {
		const most = 65_000
		m := moveBetween(t, "xfs", "ext4")
		link := func(i int) { m.check(os.Link(m.at("/a/ns/d/f"), m.at(fmt.Sprint("/a/ns/d/x/", i)))) }
		for i := 2; i < most; i++ {
			link(i)
		}
		m.do(m.reserve())
		for range 2 {
			m.do(m.pass(false))
			var stat unix.Stat_t
			m.check(unix.Stat(m.at("/b/.anynode/tmp/pv/f"), &stat))
			equal(t, "names", int(stat.Nlink), most)
		}
		link(most)
		if detail := m.fails(m.pass(false), task.CannotKeep).Detail; !strings.Contains(detail, "a file with 65001 hard links") {
			t.Errorf("got the detail %q", detail)
		}
	})
}

func TestFenceShowsWhetherANewCopyIsUnchanged(t *testing.T) {
	changes := map[string]func(*moving){
		"none":    nil,
		"content": func(m *moving) { m.write("/b/ns/d/x/y/f", "DATA OF X/Y/F") },
		"removal": func(m *moving) { m.check(os.Remove(m.at("/b/ns/d/x/y/f"))) },
		"rename":  func(m *moving) { m.check(os.Rename(m.at("/b/ns/d/x"), m.at("/b/ns/d/z"))) },
		"top":     func(m *moving) { m.check(os.Chmod(m.at("/b/ns/d"), 0o700)) },
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			m := newMove(t)
			m.doAll(m.steps()[:5]...)
			back := m.to
			back.Attempt.Number, back.IfUnchanged = 2, true
			if change == nil {
				m.doAll(task.Task{Fence: &back}, task.Task{Fence: &back})
				return
			}
			// A ctime may move only with the kernel's tick.
			time.Sleep(20 * time.Millisecond)
			change(m)
			m.fails(task.Task{Fence: &back}, task.Changed)
		})
	}
	m := newMove(t)
	m.from.IfUnchanged = true
	m.fails(task.Task{Fence: &m.from}, task.Changed)
}

// After a power cut, the sums that a pass was changing may be those of blocks that the disk never got.
func TestSumsOutlastOnlyAPassThatWasFinished(t *testing.T) {
	m := newMove(t)
	m.write("/a/ns/d/large", strings.Repeat("a", 5<<20))
	m.doAll(m.reserve(), m.pass(false))
	const kept = "/b/.anynode/verified/+pv"
	key := m.snapshot(kept)["/key"]
	m.do(m.pass(false))
	equal(t, "the key after a pass", m.snapshot(kept)["/key"], key)
	equal(t, "the directory, the key and the large file's sums", len(m.snapshot(kept)), 3)

	m.write("/a/ns/d/large", strings.Repeat("b", 5<<20))
	m.crashBefore("write /b/.anynode/tmp/pv/large", m.pass(false))
	m.do(m.pass(false))
	if m.snapshot(kept)["/key"] == key {
		t.Error("the sums were used again")
	}
	m.want = m.snapshot("/a/ns/d")
	m.doAll(m.steps()[2:]...)
	m.expectOnlyOn("/b")
}
