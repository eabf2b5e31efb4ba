//go:build linux

package disk_test

import (
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

const ki = 1 << 10

func (m *machine) reservation(volume, job, base string, needs task.Size) task.Task {
	create := m.order(volume, volume)
	create.Bases, create.Reserve = []string{base}, &task.Reserve{Attempt: task.Attempt{Job: job, Number: 1}, Needs: needs}
	return task.Task{Create: create}
}

func TestRoomIsNotPromisedTwice(t *testing.T) {
	for name, second := range map[string]struct{ job, base string }{
		"within a job":                 {"one", "/a"},
		"across jobs":                  {"two", "/a"},
		"across base paths of a drive": {"two", "/b"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "/a", "/b")
			m.shareFilesystem("/a", "/b")
			m.facts["/a"].Free, m.facts["/b"].Free = gi+820*ki, gi+820*ki
			first := m.reservation("first", "one", "/a", task.Size{Bytes: 550 * ki})
			m.do(first)
			fault := m.refuses(m.reservation("second", second.job, second.base, task.Size{Bytes: 550 * ki}), task.NoRoom)
			equal(t, "detail", fault.Detail, second.base+" has 1Gi free beside the 550Ki that other copies have yet to write, which is 280Ki short of the 550Ki that the copy takes and the 1Gi that must stay free")
			m.do(first)
			m.do(m.reservation("small", second.job, second.base, task.Size{Bytes: 270 * ki}))
		})
	}
}

func TestInodesAreNotPromisedTwice(t *testing.T) {
	m := newMachine(t, "/a")
	m.facts["/a"].FreeInodes = 100
	m.do(m.reservation("first", "one", "/a", task.Size{Files: 60}))
	m.refuses(m.reservation("second", "two", "/a", task.Size{Files: 60}), task.NoRoom)
}

func TestWhatACopyHasWrittenIsNotCountedAgain(t *testing.T) {
	m := newMachine(t, "/a")
	m.facts["/a"].Free = gi + 1000*ki
	m.do(m.reservation("first", "one", "/a", task.Size{Bytes: 600 * ki}))
	m.write("/a/.anynode/tmp/first/file", strings.Repeat("x", 500*ki))
	m.facts["/a"].Free = gi + 500*ki
	m.refuses(m.reservation("second", "two", "/a", task.Size{Bytes: 450 * ki}), task.NoRoom)
	m.do(m.reservation("second", "two", "/a", task.Size{Bytes: 350 * ki}))
}

func TestFinishedCopyKeepsNoPromise(t *testing.T) {
	m := newMachine(t, "/a")
	source := m.volume("src", "/a", "src")
	m.write("/a/src/file", strings.Repeat("x", 500*ki))
	m.do(m.reserved(m.cloneOf(source, "pv", "d")))
	m.facts["/a"].Free = gi + 600*ki
	m.do(m.reservation("next", "one", "/a", task.Size{Bytes: 600 * ki}))
}
