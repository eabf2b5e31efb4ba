//go:build e2e

package plugin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// trade has two disks change their mount points, until they are traded back or the scenario ends.
func trade(s *harness.Scenario, node string, a, b harness.Disk) (back func()) {
	mount := func(atA, atB harness.Disk) {
		s.Sh(node, `umount -l "$1" "$2" && mount -o loop "$3" "$1" && mount -o loop "$4" "$2"`, a.Path, b.Path, atA.Image, atB.Image)
	}
	mount(b, a)
	return s.Defer(func() { mount(a, b) })
}

func TestUnusedDiskThatTradedMountPointsDoesNotPassForANewOne(t *testing.T) {
	for name, below := range map[string]struct{ a, b string }{"MountPoints": {}, "DirectoriesOfDifferentNames": {"/pg", "/redis"}} {
		t.Run(name, func(t *testing.T) {
			s, node := harness.Shared(t), harness.NoSchedule
			a, b := s.LoopDisk(node, "a", "ext4", "16M"), s.LoopDisk(node, "b", "ext4", "16M")
			classes := map[string]string{"at-a": s.Class(harness.Parameter("paths", a.Path+below.a)), "at-b": s.Class(harness.Parameter("paths", b.Path+below.b))}
			old := s.Provision("old", classes["at-a"], node)
			back := trade(s, node, a, b)
			for claim, class := range classes {
				s.Claim(claim, class, harness.On(node))
				s.AwaitClaimEvent(claim, "belongs at "+a.Path+below.a+" is now at "+b.Path+below.a)
				s.DeleteClaim(claim)
			}
			back()
			if volume := s.Provision("new", classes["at-a"], node); !s.Exists(node, old.Path) || !s.Exists(node, volume.Path) {
				t.Errorf("%s and %s are not both there", old.Path, volume.Path)
			}
		})
	}
}

func TestDiskIsFoundThatTradedMountPointsWithOneOfNoClass(t *testing.T) {
	s, node := harness.Shared(t), harness.NoExecute
	disk, other := s.LoopDisk(node, "disk", "ext4", "16M"), s.LoopDisk(node, "other", "ext4", "16M")
	class := s.Class(harness.Parameter("paths", disk.Path+"/vols"))
	old := s.Provision("old", class, node)
	trade(s, node, disk, other)
	where := "belongs at " + disk.Path + "/vols is now at " + other.Path + "/vols"
	s.Claim("new", class, harness.On(node))
	s.AwaitClaimEvent("new", where, "kubectl annotate node")
	s.ExpectPlugin(1, []string{"volumes", "--usage"}, "OtherDisk", where)

	// It might as well be a backup of a disk that has been replaced.
	replaced := "replaced.anynode.io/" + old.PV.Annotations["anynode.io/disk-id"]
	s.Run("kubectl", "annotate", "node", node, replaced+"=true")
	s.Defer(func() { s.Run("kubectl", "annotate", "node", node, replaced+"-") })
	s.Delete(s.Provision("later", class, node))
}

func TestDiskInThePlaceOfADeadOneIsNotTakenForItsReplacement(t *testing.T) {
	s, node := harness.Shared(t), harness.NoSchedule
	a, b := s.LoopDisk(node, "a", "ext4", "16M"), s.LoopDisk(node, "b", "ext4", "16M")
	classOfA := s.Class(harness.Parameter("paths", a.Path+"/redis"))
	s.Provision("on-a", classOfA, node)
	classOfB := s.Class(harness.Parameter("paths", b.Path+"/pg"))
	s.Provision("on-b", classOfB, node)
	s.Sh(node, `umount -l "$1" "$2" && mount -o loop "$3" "$1"`, a.Path, b.Path, b.Image)
	s.Defer(func() {
		s.Sh(node, `umount -l "$1" && mount -o loop "$3" "$1" && mount -o loop "$4" "$2"`, a.Path, b.Path, a.Image, b.Image)
	})
	whereIsB := "belongs at " + b.Path + "/pg is now at " + a.Path + "/pg;"
	for claim, class := range map[string]string{"at-a": classOfA, "at-b": classOfB} {
		s.Claim(claim, class, harness.On(node))
		if event := s.AwaitClaimEvent(claim, whereIsB); strings.Contains(event, "kubectl annotate") {
			t.Errorf("claim %s is told to give up a disk: %s", claim, event)
		}
	}
	s.ExpectPlugin(1, []string{"disks", node}, whereIsB, "the disk of "+a.Path+"/redis was not found")
}

func TestPluginSaysWhereADiskIsThatTradedMountPoints(t *testing.T) {
	s, node := harness.Shared(t), harness.NoExecute
	a, b := s.LoopDisk(node, "a", "ext4", "16M"), s.LoopDisk(node, "b", "ext4", "16M")
	classOfA := s.Class(harness.Parameter("paths", a.Path))
	onA := s.Provision("on-a", classOfA, node)
	s.Provision("on-b", s.Class(harness.Parameter("paths", b.Path)), node)
	trade(s, node, a, b)
	whereIsA, whereIsB := "belongs at "+a.Path+" is now at "+b.Path, "belongs at "+b.Path+" is now at "+a.Path
	for _, command := range [][]string{{"disks", node}, {"check", node}, {"volumes", "--usage"}} {
		s.ExpectPlugin(1, command, "OtherDisk", whereIsA, whereIsB)
	}
	if out := s.ExpectPlugin(1, []string{"orphans", node}, whereIsA, whereIsB); strings.Contains(out.Stdout, onA.PV.Name) {
		t.Errorf("a live volume is listed as an orphan:\n%s", out.Stdout)
	}
	s.ExpectPlugin(2, []string{"purge", onA.PV.Name, "--node", node, "--yes"}, "is in use", "belongs at "+a.Path)
	s.Claim("new", classOfA, harness.On(node))
	s.AwaitClaimEvent("new", whereIsA)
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

func TestCommandsThatOnlyLookLeaveNothingOnAnyNode(t *testing.T) {
	s, node := harness.Alone(t), harness.Untainted
	volume := s.Provision("data", s.Class(), node)
	disk := s.Tmpfs(node, "disk", "size=16m")
	unused := disk.Path + "/not/yet"
	s.Class(harness.Parameter("paths", unused), harness.Parameter("requireMount", "true"))
	directories := func() (all string) {
		for _, n := range s.Nodes() {
			all += n.Name + ":\n" + s.Sh(n.Name, `for dir; do [[ ! -e $dir ]] || find "$dir" -maxdepth 3 -type d | sort; done`, s.Root, "/var/lib/anynode") + "\n"
		}
		return all
	}
	before := directories()

	for _, command := range []string{"disks", "check"} {
		var rows []struct {
			Node, Path, Filesystem, Status string
			Paths                          []string
		}
		s.PluginJSON(&rows, command, node, harness.NoSchedule)
		got := map[string]string{}
		for _, row := range rows {
			if row.Path == unused || slices.Contains(row.Paths, unused) {
				got[row.Node] = fmt.Sprint(row.Status, " ", row.Filesystem == "tmpfs")
			}
		}
		// Only the top of a filesystem in RAM counts as a mounted disk.
		if got[node] != "Unmounted true" || got[harness.NoSchedule] != "Unmounted false" {
			t.Errorf("%s says of %s: %q", command, unused, got)
		}
	}
	s.ExpectPlugin(0, []string{"volumes", "--usage", "-o", "wide"}, volume.Path)
	s.ExpectPlugin(0, []string{"snapshots"})
	s.ExpectPlugin(2, []string{"adopt", "pvc-unknown"}, "no disk has a record")
	if out := s.Plugin("orphans"); strings.Contains(out.Stderr, "Not seen") {
		t.Errorf("orphans says: %s", out.Stderr)
	}
	if after := directories(); after != before {
		t.Errorf("the nodes had\n%s\nand now have\n%s", before, after)
	}
}
