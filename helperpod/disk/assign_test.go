//go:build linux

package disk_test

import (
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestAssignChangesOnlyWhoseTheRecordIs(t *testing.T) {
	m := newMachine(t, "/a")
	location := m.volume("pv", "/a", "d", "file")
	want := m.scan()
	want[0].Claim = task.Claim{Namespace: "other", Name: "heir"}
	defer m.keeps("/a/d")()
	for range 2 {
		m.do(task.Task{Assign: &task.Assign{Location: *location, Claim: want[0].Claim}})
		equal(t, "the records", m.scan(), want)
	}
}
