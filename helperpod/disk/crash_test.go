//go:build linux

package disk_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// crashAt runs the task up to a step, and says whether it had fewer steps than that.
func (m *machine) crashAt(step int, t task.Task) (survived bool) {
	m.step = func(string) {
		if step--; step < 0 {
			panic(crash{})
		}
	}
	return m.survives(t)
}

// atEveryStep gives each step of a task a new machine, on which the helper crashes there.
func atEveryStep(t *testing.T, setUp func(*machine) task.Task, after func(m *machine, cut task.Task)) {
	for step, survived := 0, false; !survived && !t.Failed(); step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			m := newMachine(t, "/a")
			cut := setUp(m)
			if survived = m.crashAt(step, cut); survived && step == 0 {
				t.Fatal("the task has no steps")
			}
			after(m, cut)
		})
	}
}

// Each of these is about the volume pv, in /a/ns/d.
var interruptible = map[string]struct {
	setUp func(*machine) task.Task
	want  []string
}{
	"create": {
		func(m *machine) task.Task { return task.Task{Create: m.order("pv", "ns/d")} },
		[]string{".anynode/volumes/pv", "ns", "ns/d"},
	},
	"clone": {
		func(m *machine) task.Task {
			source := m.volume("src", "/a", "src", "x/f")
			m.check(os.Link(m.at("/a/src/x/f"), m.at("/a/src/g")))
			return m.reserved(m.cloneOf(source, "pv", "ns/d"))
		},
		[]string{".anynode/volumes/pv", ".anynode/volumes/src", "ns", "ns/d", "ns/d/g", "ns/d/x", "ns/d/x/f", "src", "src/g", "src/x", "src/x/f"},
	},
	"resize": {
		func(m *machine) task.Task {
			return task.Task{Resize: &task.Resize{Location: *m.volume("pv", "/a", "ns/d"), Bytes: 100 * gi, Overcommit: 1}}
		},
		[]string{".anynode/volumes/pv", "ns", "ns/d"},
	},
	"delete": {func(m *machine) task.Task { return task.Task{Delete: m.volume("pv", "/a", "ns/d", "f", "x/y/f")} }, nil},
	"prune":  {func(m *machine) task.Task { return task.Task{Prune: m.volume("pv", "/a", "ns/d")} }, nil},
}

func TestTaskCanBeCutAtAnyStepAndRepeated(t *testing.T) {
	for name, c := range interruptible {
		t.Run(name, func(t *testing.T) {
			atEveryStep(t, c.setUp, func(m *machine, cut task.Task) {
				m.do(cut)
				m.holds("/a", c.want...)
				if cut.Create != nil || cut.Copy != nil {
					equal(m, "mode", m.stat("/a/ns/d").Mode().Perm(), 0o777)
				}
				if cut.Resize != nil {
					equal(m, "size", m.scan()[0].Bytes, cut.Resize.Bytes)
				}
			})
		})
	}
}

func TestStrangersDirectoryInThePlaceOfACutVolumeIsNeverTouched(t *testing.T) {
	for name, c := range interruptible {
		for _, next := range []string{"create", "delete", "prune"} {
			t.Run(name+" then "+next, func(t *testing.T) {
				atEveryStep(t, c.setUp, func(m *machine, _ task.Task) {
					if _, err := os.Lstat(m.at("/a/ns/d")); err == nil {
						return // The place is not vacant.
					}
					m.mkdir("/a/ns/d")
					defer m.keeps("/a/ns/d")()
					location := &task.Location{Volume: "pv", Base: "/a", Dir: "ns/d", Disk: m.run().Disks[0].Identity}
					switch next {
					case "create":
						m.fails(task.Task{Create: m.order("pv", "ns/d")}, task.Occupied)
					case "delete":
						m.run(task.Task{Delete: location}, task.Task{Delete: location})
					default:
						m.run(task.Task{Prune: location}, task.Task{Prune: location})
					}
				})
			})
		}
	}
}

func TestCutCreateLeavesNothingThatAScanDoesNotShow(t *testing.T) {
	atEveryStep(t, interruptible["create"].setUp, func(m *machine, _ task.Task) {
		for _, v := range m.scan() {
			m.do(task.Task{Prune: &v.Location})
		}
		// The next use clears the ledger's own scraps.
		m.do(task.Task{Delete: m.volume("next", "/a", "next")})
		m.holds("/a")
	})
}

func TestAnyRunOfCrashesSettlesAndSparesLiveVolumes(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m := newMachine(t, "/a", "/b")
			crashOften := func(t task.Task) {
				for range random.IntN(5) {
					m.crashAt(random.IntN(16), t)
				}
			}
			live := m.volume("live", "/a", "0/live", "f", "x/y/f")
			defer m.keeps("/a/0/live")()
			var made []*task.Location
			for i := range 4 {
				create := m.order(fmt.Sprint("pv", i), fmt.Sprint(random.IntN(2), "/d", i))
				if random.IntN(2) == 0 {
					create.Source, create.Reserve = live, &task.Reserve{}
				}
				crashOften(task.Task{Create: create})
				location := m.create(create)
				if create.Source != nil {
					fill := m.reserved(task.Task{Create: create})
					crashOften(fill)
					m.do(fill)
					equal(t, "clone", m.snapshot(filepath.Join(location.Base, location.Dir)), m.snapshot("/a/0/live"))
				}
				crashOften(task.Task{Resize: &task.Resize{Location: *location, Bytes: 2 * gi}})
				made = append(made, location)
			}
			for _, location := range made {
				crashOften(task.Task{Delete: location})
				m.do(task.Task{Delete: location})
			}
			equal(t, "volumes", len(m.scan()), 1)
			m.do(task.Task{Delete: m.volume("next", "/a", "next")})
			m.do(task.Task{Delete: m.volume("next", "/b", "next")})
			m.holds("/a", ".anynode/volumes/live", "0", "0/live", "0/live/f", "0/live/x", "0/live/x/y", "0/live/x/y/f")
			m.holds("/b")
		})
	}
}
