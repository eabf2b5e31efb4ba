//go:build linux

package disk_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
)

func (m *machine) sized(volume string, bytes int64, bases ...string) *task.Create {
	create := m.order(volume, volume)
	create.Bytes, create.Overcommit, create.Bases = bytes, 1, bases
	return create
}

func (m *machine) sibling(volume string, required bool) *task.Create {
	create := m.order(volume, volume)
	create.Siblings, create.RequireSpread = "group", required
	return create
}

func TestBurstSpreadsOverTheDisks(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	var tasks []task.Task
	for i := range 10 {
		tasks = append(tasks, task.Task{Create: m.order(fmt.Sprint("pv", i), fmt.Sprint("d", i))})
	}
	disks := m.run(tasks...).Disks
	equal(t, "reserved", []int64{disks[0].Reserved, disks[1].Reserved}, []int64{5 * gi, 5 * gi})
}

func TestSiblingsDoubleUpOnlyWhenTheyMust(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	m.facts["/b"].Free = 2 * gi
	for i, want := range []task.Placement{{Base: 0}, {Base: 1}, {Base: 0, BesideSibling: true}} {
		got := *m.do(task.Task{Create: m.sibling(fmt.Sprint("pv", i), false)}).Placement
		want.Disk = got.Disk
		equal(t, "placement", got, want)
	}
	m.refuses(task.Task{Create: m.sibling("strict", true)}, task.HoldsSibling, task.HoldsSibling)
}

func TestVolumeAvoidsTheDiskOfItsPodsOtherVolumeOnlyIfItFitsElsewhere(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	m.facts["/b"].Free = 2 * gi
	equal(t, "base path of the data", m.create(m.order("data", "data")).Base, "/a")
	for _, wanted := range []struct {
		volume, base string
		bytes        int64
	}{{"wal", "/b", gi}, {"archive", "/a", 3 * gi}} {
		create := m.order(wanted.volume, wanted.volume)
		create.Bytes, create.UsedWith = wanted.bytes, []string{"data"}
		equal(t, "base path of the "+wanted.volume, m.create(create).Base, wanted.base)
	}
}

func TestSiblingsOnTheOnlyDiskGetNoWarning(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	m.shareFilesystem("/a", "/b")
	m.create(m.sibling("pv1", false))
	equal(t, "warning", m.do(task.Task{Create: m.sibling("pv2", false)}).Placement.BesideSibling, false)
}

func TestVolumeBeingDeletedIsNoSiblingButKeepsItsBytes(t *testing.T) {
	m := newMachine(t, "/a")
	old := m.create(m.sibling("old", true))
	m.write("/a/old/file", "")
	m.crashBefore("unlink", task.Task{Delete: old})
	m.refuses(task.Task{Create: m.sized("all", 100*gi, "/a")}, task.NoRoom)
	m.create(m.sibling("new", true))
}

func TestSiblingThatIsLeavingFreesItsDisk(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	m.create(m.sibling("stays", true))
	old := m.create(m.sibling("old", true))
	successor := m.sibling("new", true)
	m.refuses(task.Task{Create: successor}, task.HoldsSibling, task.HoldsSibling)
	successor.Leaving = []string{"old"}
	equal(t, "base path", m.create(successor).Base, old.Base)
}

func TestNeighboursReservationsCount(t *testing.T) {
	m := newMachine(t, "/a", "/neighbour")
	m.shareFilesystem("/a", "/neighbour")
	m.create(m.sized("pv1", 60*gi, "/neighbour"))
	fault := m.refuses(task.Task{Create: m.sized("pv2", 800*gi, "/a")}, task.NoRoom)
	equal(t, "detail", fault.Detail, "/a has 40Gi of 100Gi left to reserve, and the volume needs 800Gi")

	m.write("/neighbour/.anynode/id", "torn")
	m.refuses(task.Task{Create: m.sized("pv2", 50*gi, "/a")}, task.DiskError)
	m.volume("uncapped", "/a", "d")
}

func TestOneDirectoryUnderTwoNamesIsLockedAndCountedOnce(t *testing.T) {
	m := newMachine(t, "/a")
	m.check(os.Symlink("a", m.at("/alias")))
	m.addBase("/alias")
	m.create(m.sized("pv1", 50*gi, "/a"))
	m.create(m.sized("pv2", 50*gi, "/alias"))
	m.refuses(task.Task{Create: m.sized("pv3", 1, "/a", "/alias")}, task.NoRoom, task.NoRoom)
	equal(t, "volumes", len(m.scan()), 2)
}

func TestHugeUncappedClaimsDoNotWrapTheSum(t *testing.T) {
	m := newMachine(t, "/a")
	for _, name := range []string{"pv1", "pv2"} {
		create := m.order(name, name)
		create.Bytes = math.MaxInt64
		m.create(create)
	}
	m.refuses(task.Task{Create: m.sized("capped", gi, "/a")}, task.NoRoom)
}

func TestRequiredMountKeepsOffTheSystemDisk(t *testing.T) {
	m := newMachine(t, "/a")
	m.facts["/a"].System = true
	create := m.order("pv", "d")
	create.RequireMount = true
	m.refuses(task.Task{Create: create}, task.SystemDisk)
}

func TestResizeOnlyGrowsAndOnlyWhereItFits(t *testing.T) {
	m := newMachine(t, "/a")
	m.create(m.sized("other", 40*gi, "/a"))
	location := m.create(m.sized("pv", 10*gi, "/a"))
	resize := func(bytes int64) task.Task {
		return task.Task{Resize: &task.Resize{Location: *location, Bytes: bytes, Overcommit: 1}}
	}
	m.refuses(resize(60*gi+1), task.NoRoom)
	m.refuses(resize(-1), task.Invalid)
	for _, bytes := range []int64{60 * gi, 60 * gi, gi} {
		m.do(resize(bytes))
		equal(t, "size", m.scan()[1].Bytes, 60*gi)
	}
	m.write("/a/pv/file", "")
	m.crashBefore("unlink", task.Task{Delete: location})
	m.refuses(resize(60*gi), task.NoRecord)
}

func TestResizeStaysWithinAFilesystemThatTheVolumeWasSmallerThan(t *testing.T) {
	m := newMachine(t, "/a")
	grow := func(location *task.Location, bytes int64) task.Task {
		return task.Task{Resize: &task.Resize{Location: *location, Bytes: bytes, WithinFilesystem: true}}
	}
	oversized := m.order("oversized", "oversized")
	oversized.Bytes = 200 * gi
	m.do(grow(m.create(oversized), 300*gi))

	small := m.volume("small", "/a", "small")
	equal(t, "detail", m.refuses(grow(small, 100*gi+1), task.NoRoom).Detail, "the whole filesystem of /a has only 100Gi, which is 1 too little")
	m.do(grow(small, 100*gi))
}

func TestRacingHelpersDoNotPromiseTheSameBytes(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	m.shareFilesystem("/a", "/b")
	var helpers sync.WaitGroup
	for i := range 16 {
		helper := m.other()
		if i%2 == 1 {
			helper.bases = []task.Base{m.bases[1], m.bases[0]}
		}
		// Real waits for the disk give the others time to get in between.
		options := helper.options()
		options.NoSync = false
		create := m.sized(fmt.Sprint("pv", i), 30*gi, helper.bases[0].Path)
		helpers.Go(func() {
			for _, d := range disk.Run(task.Request{Bases: helper.bases, Tasks: []task.Task{{Create: create}}}, options).Disks {
				if d.Fault != nil {
					t.Errorf("a helper met %+v", d.Fault)
				}
			}
		})
	}
	helpers.Wait()
	equal(t, "volumes", len(m.scan()), 3)
}

// books is what a history should have left on the disks.
type books struct {
	*machine
	random  *rand.Rand
	ratio   float64
	volumes []booked
}

type booked struct {
	*task.Location
	bytes int64
	group string
}

func (b *books) fits(base string, more int64, group string) bool {
	for _, v := range b.volumes {
		if b.facts[v.Base].Device == b.facts[base].Device {
			more += v.bytes
			if group != "" && v.group == group {
				return false
			}
		}
	}
	return float64(more) <= b.ratio*float64(b.facts[base].Size)
}

func (b *books) create(name string) {
	create := b.order(name, name)
	create.Bases = create.Bases[b.random.IntN(len(create.Bases)):]
	create.Bytes, create.Overcommit = b.random.Int64N(60)*gi, b.ratio
	create.Siblings, create.RequireSpread = []string{"", "x", "y"}[b.random.IntN(3)], true
	fitting := slices.DeleteFunc(slices.Clone(create.Bases), func(base string) bool { return !b.fits(base, create.Bytes, create.Siblings) })
	result := b.run(task.Task{Create: create}).Results[0]
	if result.Done != (len(fitting) > 0) || result.Done && !slices.Contains(fitting, create.Bases[result.Placement.Base]) {
		b.Fatalf("%+v fits on %v, and got %+v", create, fitting, result)
	}
	if result.Done {
		location := &task.Location{Volume: name, Base: create.Bases[result.Placement.Base], Dir: name, Disk: result.Placement.Disk}
		b.volumes = append(b.volumes, booked{location, create.Bytes, create.Siblings})
	}
}

func (b *books) resize(v *booked) {
	more := (1 + b.random.Int64N(30)) * gi
	result := b.run(task.Task{Resize: &task.Resize{Location: *v.Location, Bytes: v.bytes + more, Overcommit: b.ratio}}).Results[0]
	if result.Done != b.fits(v.Base, more, "") {
		b.Fatalf("growing %s by %d got %+v", v.Volume, more, result)
	}
	if result.Done {
		v.bytes += more
	}
}

func TestAnyHistoryTakesExactlyTheClaimsThatFit(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			b := &books{machine: newMachine(t, "/a", "/b", "/c", "/d"), random: random, ratio: float64(1+random.IntN(4)) / 2}
			for _, base := range b.bases {
				facts, device := b.facts[base.Path], random.Int64N(3)
				facts.Device, facts.Root, facts.Size = fmt.Sprint(device), base.Path, (device+1)*50*gi
			}
			for i := range 30 {
				switch pick := random.IntN(len(b.volumes) + 4); {
				case pick >= len(b.volumes):
					b.create(fmt.Sprint("pv", i))
				case random.IntN(2) == 0:
					b.resize(&b.volumes[pick])
				default:
					b.do(task.Task{Delete: b.volumes[pick].Location})
					b.volumes = slices.Delete(b.volumes, pick, pick+1)
				}
			}
		})
	}
}
