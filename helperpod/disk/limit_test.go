//go:build linux

package disk_test

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// writeSynced syncs, since btrfs may not count a write against a quota before that.
func (m *machine) writeSynced(path string, bytes int64) error {
	file, err := os.Create(m.at(path))
	m.check(err)
	_, err = file.Write(make([]byte, bytes))
	return errors.Join(err, file.Sync(), file.Close())
}

func TestMoveGivesALostQuotaBack(t *testing.T) {
	const limit = 8 << 20
	onRealMounts(t, func(node *machine) {
		for _, base := range []string{"/a", "/b"} {
			node.addFilesystem(base, "btrfs")
			const script = `btrfs quota enable "$1" && btrfs quota rescan -W "$1"`
			if out, err := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", node.at(base)).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
		}
		node.write("/proc/1/mountinfo", "")
		create := node.order("pv", "ns/d")
		create.Bases, create.Bytes, create.Quota = []string{"/a"}, limit, true
		m := &moving{machine: node, from: task.Held{Location: *node.create(create), Attempt: task.Attempt{Job: "move-1", Number: 1}}}
		m.from.Quota = true

		// A restore file by file puts a plain directory in the place of the subvolume.
		m.check(os.Remove(m.at("/a/ns/d")))
		m.write("/a/ns/d/f", "restored")
		m.want = m.snapshot("/a/ns/d")
		m.check(m.writeSynced("/a/ns/d/large", 2*limit))
		m.check(os.Remove(m.at("/a/ns/d/large")))
		m.fails(task.Task{Resize: &task.Resize{Location: m.from.Location, Bytes: 2 * limit}}, task.NoQuota)

		m.to = m.from
		m.to.Base, m.to.Disk = "/b", m.volume("other", "/b", "other").Disk
		steps := m.steps()
		steps[0].Create.Bytes, steps[0].Create.Quota = limit, true
		m.doAll(steps...)
		m.expectOnlyOn("/b")
		if err := m.writeSynced("/b/ns/d/large", 2*limit); !errors.Is(err, unix.EDQUOT) {
			t.Errorf("writing twice the limit gave %v", err)
		}
		m.do(task.Task{Resize: &task.Resize{Location: m.to.Location, Bytes: 8 * limit}})
		m.check(m.writeSynced("/b/ns/d/more", 2*limit))
	})
}
