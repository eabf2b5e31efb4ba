//go:build linux

package disk_test

import (
	"os"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func (m *machine) privateOrder(volume, dir string) task.Task {
	create := m.order(volume, dir)
	create.Private = true
	return task.Task{Create: create}
}

func TestVolumeInASharedBasePathIsBehindAClosedDirectory(t *testing.T) {
	m := newMachine(t, "/a")
	m.write("/a/README", "shared")
	m.check(os.Chmod(m.at("/a"), 0o755))
	order := m.privateOrder("pv", "ns/data")
	placed := m.do(order).Placement
	location := order.Create.LocationAt(*placed)
	equal(t, "the directory", location.Dir, task.PrivateDir+"/ns/data")
	equal(t, "a repeated create", m.do(order).Placement, placed)
	for dir, want := range map[string]os.FileMode{"/a": 0o755, "/a/" + task.PrivateDir: 0o700, "/a/" + location.Dir: 0o777} {
		equal(t, "the mode of "+dir, m.stat(dir).Mode().Perm(), want)
	}
	m.refuses(m.privateOrder("second", "ns/data"), task.Occupied)
	m.refuses(m.privateOrder("third", "README"), task.Occupied)
	m.refuses(m.privateOrder("long", strings.Repeat(strings.Repeat("x", 203)+"/", 5)+"x"), task.Occupied)

	m.do(task.Task{Delete: &location})
	if _, err := os.Stat(m.at("/a/" + task.PrivateDir)); err == nil {
		t.Error("the closed directory is left")
	}
}

func TestVolumeInABasePathOfItsOwnKeepsItsPlace(t *testing.T) {
	m := newMachine(t, "/a")
	for _, volume := range []string{"first", "second"} {
		equal(t, "below the closed directory", m.do(m.privateOrder(volume, volume)).Placement.Private, false)
	}
	equal(t, "the base path's mode", m.stat("/a").Mode().Perm(), 0o700)
}
