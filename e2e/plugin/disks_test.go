//go:build e2e

package plugin_test

import (
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestPluginSaysWhereADiskIsThatTradedMountPoints(t *testing.T) {
	s, node := harness.Shared(t), harness.NoExecute
	a, b := s.LoopDisk(node, "a", "ext4", "16M"), s.LoopDisk(node, "b", "ext4", "16M")
	s.Provision("on-a", s.Class(harness.Parameter("paths", a.Path)), node)
	s.Provision("on-b", s.Class(harness.Parameter("paths", b.Path)), node)
	mount := func(atA, atB harness.Disk) {
		s.Sh(node, `umount -l "$1" "$2" && mount -o loop "$3" "$1" && mount -o loop "$4" "$2"`, a.Path, b.Path, atA.Image, atB.Image)
	}
	mount(b, a)
	s.Defer(func() { mount(a, b) })
	for _, command := range [][]string{{"disks", node}, {"volumes", "--usage"}} {
		s.ExpectPlugin(1, command, "OtherDisk", "belongs at "+a.Path+" is now at "+b.Path, "belongs at "+b.Path+" is now at "+a.Path)
	}
}

func TestPluginLeavesAnIdleControlPlaneAlone(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	s.Class()
	for _, command := range []string{"disks", "check"} {
		var rows []struct{ Node, Status string }
		s.PluginJSON(&rows, command)
		for _, row := range rows {
			if (row.Status == "skipped") != (row.Node == harness.ControlPlane) {
				t.Errorf("%s has %+v", command, row)
			}
		}
	}
	if s.Exists(harness.ControlPlane, s.Base) {
		t.Errorf("%s was made on the control plane", s.Base)
	}
	s.ExpectPlugin(0, []string{"check", harness.ControlPlane}, "ok")
}
