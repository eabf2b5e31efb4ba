//go:build linux

package disk_test

import (
	"os"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestRefusalSaysWhereADiskIsThatTradedMountPoints(t *testing.T) {
	m := newMachine(t, "/a", "/b")
	onA := m.volume("first", "/a", "d", "f")
	m.volume("second", "/b", "d", "f")
	for _, rename := range [][2]string{{"/a", "/c"}, {"/b", "/a"}, {"/c", "/b"}} {
		m.check(os.Rename(m.at(rename[0]), m.at(rename[1])))
	}
	fault := m.run(task.Task{Delete: onA}).Results[0].Faults[0]
	if fault.Cause != task.OtherDisk || !strings.Contains(fault.Detail, "belongs at /a is now at /b") {
		t.Errorf("got %+v", fault)
	}
}
