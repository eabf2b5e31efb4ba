//go:build e2e

package moves_test

import (
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

const (
	plant = `cd "$1"; mkdir -m 2750 dir; head -c 3M /dev/urandom >dir/file; ln dir/file link; ln -s /etc/passwd symlink
truncate -s 1G sparse; mkfifo fifo; chown -R 7:8 dir; touch -d 2001-02-03 dir/file`
	describe = `cd "$1"; find . -printf '%p %y %m %U:%G %n %l %T@\n' | sort; md5sum dir/file; du -k sparse`
)

func TestMoveTakesAllOfAPodsClaimsAndLosesNoWrite(t *testing.T) {
	s := harness.Shared(t)
	w := startWriter(s, "app", s.Class(harness.Parameter("mode", "0770"), harness.Parameter("owner", "1000")), "files")
	files, uid := s.AwaitBound(w.Workload.Claim("files")), s.GetClaim(w.claim()).UID
	s.Sh(source, plant, files.Path)
	before := s.Sh(source, describe, files.Path)
	s.Run("kubectl", "label", "pv", files.PV.Name, "team=shop")

	s.ExpectPlugin(0, args("move", w.claim(), "--dry-run"), "to node "+target, files.Claim, "Pod app-0 is evicted", "nothing was changed")
	if now := w.data().PV.Annotations["anynode.io/move-to"]; now != "" {
		t.Fatalf("the dry run asked for a move to %s", now)
	}
	s.ExpectPlugin(0, args("move", w.claim(), "--yes"), w.claim()+" is now in", files.Claim+" is now in")

	w.awaitOn(target, 2)
	moved := s.AwaitBound(files.Claim)
	if after := s.Sh(target, describe, moved.Path); after != before {
		t.Errorf("the files were:\n%s\nand are:\n%s", before, after)
	}
	if s.GetClaim(w.claim()).UID != uid || moved.PV.Labels["team"] != "shop" || moved.PV.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		t.Errorf("the claim is another, or the PV has changed: %v", moved.PV)
	}
	s.AwaitClaimEvent(w.claim(), "ClaimLost event is expected")
	s.AwaitClaimEvent(w.claim(), "Moved to")
	s.AwaitTree(source, s.Base, nil)
}

// A pod that was deleted by force is gone from the API server, and goes on writing. A bind mount stands in for it.
func TestMoveToAnotherDriveWaitsForTheLastMount(t *testing.T) {
	s := harness.Shared(t)
	drives := []string{s.Tmpfs(source, "a", "size=32m").Path, s.Tmpfs(source, "b", "size=16m").Path}
	volume := s.Provision("data", s.Class(harness.Parameter("paths", strings.Join(drives, ","))), source)
	other := drives[0]
	if path.Dir(volume.Path) == other {
		other = drives[1]
	}
	s.Sh(source, `mkdir "$2" && mount --bind "$1" "$2"`, volume.Path, s.Root+"/mount")

	s.ExpectPlugin(0, args("move", "data", "--to-path", other+"/", "--yes", "--wait=false"), "To another drive")
	awaitMoves(s, "Stopping", "cannot take claim data out of use")
	s.AwaitFindings(harness.Expect("pvc/data", "MoveWaiting", "out of use"))
	s.WriteFile(source, s.Root+"/mount/late", "written after the pod was gone")
	// Lazily, since another scenario's helper may be reading the node's mounts.
	s.Sh(source, `umount -l "$1"`, s.Root+"/mount")

	s.AwaitClaimEvent("data", "Moved to "+other)
	if got := s.ReadFile(source, s.AwaitBound("data").Path+"/late"); got != "written after the pod was gone" {
		t.Errorf("the late write reads %q", got)
	}
}

func TestMoveThatCannotWorkStopsNoPod(t *testing.T) {
	s := harness.Shared(t)
	s.Tmpfs(target, "volumes", "size=2m")
	w := startWriter(s, "app", s.Class(anyMedium))
	pod := s.AwaitWorkload(w.Workload).UID
	s.Sh(source, `head -c 4M /dev/urandom >"$1/file"`, w.data().Path)

	s.ExpectPlugin(2, args("move", w.claim(), "--to", harness.ControlPlane, "--yes"), "does not tolerate", "Nothing was changed")
	s.ExpectPlugin(2, args("move", w.claim(), "--to-path", "/etc", "--yes"), "/etc is not among the base paths")
	s.ExpectPlugin(2, args("move", w.claim(), "--cancel"), "is not being moved")

	s.Run("kubectl", "-n", s.Namespace, "create", "pdb", "strict", "--selector=app=app", "--min-available=1")
	s.ExpectPlugin(0, args("move", w.claim(), "--yes", "--wait=false"), "The move will wait")
	awaitMoves(s, "never forces an eviction")
	s.Run("kubectl", "-n", s.Namespace, "delete", "pdb", "strict")
	awaitMoves(s, "its disks cannot take claim "+w.claim())
	s.AwaitFindings(harness.Expect("pvc/"+w.claim(), "MoveWaiting", "cannot take claim"))

	s.ExpectPlugin(0, args("move", w.claim(), "--cancel"), "was not moved")
	if s.AwaitWorkload(w.Workload, source).UID != pod {
		t.Error("the pod was stopped")
	}
}

func TestImportCopiesADirectoryAndLeavesItAlone(t *testing.T) {
	s := harness.Shared(t)
	class, original := s.Class(), s.Root+"/legacy"
	s.Sh(source, `mkdir -p "$1"; `+plant, original)
	before := s.Sh(source, describe, original)

	s.ExpectPlugin(2, args("import", source+":"+s.Root, "data", "--class", class, "--yes"), "copied into itself")
	s.ExpectPlugin(2, args("import", source+":"+original+"-typo", "data", "--class", class, "--yes"), original+"-typo")
	s.Tmpfs(source, "outer/inner", "size=1m")
	s.ExpectPlugin(2, args("import", source+":"+s.Root+"/outer", "data", "--class", class, "--yes"), "mounted at "+s.Root+"/outer/inner")
	s.ExpectPlugin(0, args("import", source+":"+original+"/", "data", "--class", class, "--to", target, "--yes"), "has the data")
	s.ExpectPlugin(2, args("import", source+":"+original, "data", "--class", class, "--yes"), "exists already")

	volume := s.AwaitBound("data")
	if copied := s.Sh(target, describe, volume.Path); copied != before {
		t.Errorf("the original is:\n%s\nand the copy:\n%s", before, copied)
	}
	s.Delete(volume)
	if after := s.Sh(source, describe, original); after != before {
		t.Errorf("the original was:\n%s\nand is:\n%s", before, after)
	}
}
