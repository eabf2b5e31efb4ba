//go:build linux

package disk_test

import (
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestCopyLeavesTheSystemDiskClearOfEviction(t *testing.T) {
	const gib = 1 << 30
	for name, test := range map[string]struct {
		system      bool
		free, needs int64
		fits        bool
	}{
		"well above the threshold":        {true, 40, 20, true},
		"across it":                       {true, 40, 30, false},
		"a disk of its own":               {false, 40, 30, true},
		"a node whose threshold is lower": {true, 14, 2, true},
		"across that":                     {true, 14, 5, false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "/a")
			m.facts["/a"].System, m.facts["/a"].Size, m.facts["/a"].Free = test.system, 100*gib, test.free*gib
			reserve := m.cloneOf(nil, "pv", "d")
			reserve.Create.Reserve = &task.Reserve{Attempt: task.Attempt{Job: "move", Number: 1}, Needs: task.Size{Bytes: test.needs * gib}}
			if test.fits {
				m.do(reserve)
			} else {
				m.refuses(reserve, task.NoRoom)
			}
		})
	}
}
