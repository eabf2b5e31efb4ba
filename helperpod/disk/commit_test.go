//go:build linux

package disk_test

import (
	"os"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestRepeatedCommitFailsOnceTheDirectoryIsGone(t *testing.T) {
	m := newMove(t)
	m.doAll(m.steps()[:5]...)
	m.do(task.Task{Commit: &m.to})
	m.check(os.RemoveAll(m.at("/b/ns/d")))
	m.refuses(task.Task{Commit: &m.to}, task.NoRecord)
}
