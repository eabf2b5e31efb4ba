//go:build e2e

package snapshots_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestSnapshotWaitsForItsControllerAndIsThenTakenAndRestored(t *testing.T) {
	r, node := start(t), harness.NoExecute
	class, _ := r.btrfsClass(node, "256M")
	r.Claim("data", class)
	r.Pod("writer", "echo old >/data/file; sleep 1h", harness.Mount("data", "/data"), r.ScheduleTo(node))
	r.AwaitPod("writer", corev1.PodRunning)
	r.snapshot("nightly", "data", "null")
	r.awaitWaiting("nightly", "no snapshot-controller")
	r.bindByHand("nightly")
	r.WriteFile(node, r.AwaitBound("data").Path+"/file", "new")
	r.expectRestored("nightly", class, node, "old")
}

func TestRollbackKeepsWhatItReplaces(t *testing.T) {
	r := start(t)
	rollbackKeepsWhatItReplaces(r, r.bindByHand)
}

func TestCheckSaysThatNoSnapshotControllerRuns(t *testing.T) {
	harness.Slow(t)
	r := start(t)
	r.Provision("data", r.Class(), harness.NoSchedule)
	r.snapshot("nightly", "data", "null")
	r.ExpectPlugin(1, []string{"check"}, "no snapshot-controller has answered")
	r.AwaitFindings(harness.Expect("volumesnapshot/nightly", "NoSnapshotSupport", "No snapshot-controller"))
}

func TestWithTheSnapshotController(t *testing.T) {
	runController(t)
	for name, scenario := range map[string]func(rig){
		"copy": copyWaitsUntilIdleAndOutlivesItsSource, "live": liveCopyIsMarked, "retain": retainedSnapshotIsFoundAgain,
		"nested": subvolumeThatHoldsOneIsRefused, "evacuate": snapshotsFollowTheirClaimOffADrive,
		"rollback": func(r rig) { rollbackKeepsWhatItReplaces(r, r.awaitReady) },
		"postgres": everySnapshotOfABusyDatabaseStarts,
	} {
		t.Run(name, func(t *testing.T) { scenario(start(t)) })
	}
}

func copyWaitsUntilIdleAndOutlivesItsSource(r rig) {
	node, class := harness.NoExecute, r.Class()
	r.Claim("data", class)
	r.Pod("writer", "echo orders >/data/file; sleep 1h", harness.Mount("data", "/data"), r.ScheduleTo(node))
	r.AwaitPod("writer", corev1.PodRunning)
	source := r.AwaitBound("data")
	r.snapshot("nightly", "data", r.snapshotClass("Delete", "wait"))
	r.awaitWaiting("nightly", "pod writer uses claim data")
	r.AwaitFindings(harness.Expect("volumesnapshot/nightly", "SnapshotWaiting", "whileInUse"))

	r.DeleteClaim("data")
	r.DeletePod("writer")
	r.awaitReady("nightly")
	r.AwaitDeleted(source)
	if failure := r.kubectl("get", "volumesnapshot", "nightly", "-o=jsonpath={.status.error}"); failure != "" {
		r.T.Errorf("the ready snapshot still has the error %s", failure)
	}
	if orphans := r.Plugin("orphans", node); strings.Contains(orphans.Stdout, r.Namespace) {
		r.T.Errorf("the snapshot is an orphan:\n%s", orphans.Stdout)
	}
	r.expectRestored("nightly", class, node, "orders")
	r.expectRestored("nightly", class, harness.NoSchedule, "orders")
	if check := r.Plugin("check"); strings.Contains(check.Stderr, "Snapshots will not work") {
		r.T.Error(check.Stderr)
	}
	dir := r.Base + "/.anynode/held/snapshot-" + r.uidOf("nightly")
	r.ReadFile(node, dir+"/file")
	if r.kubectl("delete", "volumesnapshot", "nightly"); r.Exists(node, dir) {
		r.T.Errorf("the snapshot is gone, and %s is not", dir)
	}
}

func liveCopyIsMarked(r rig) {
	node, class := harness.NoSchedule, r.Class()
	r.Claim("data", class)
	r.Pod("writer", "echo orders >/data/file; while :; do date >>/data/log; usleep 1000; done", harness.Mount("data", "/data"), r.ScheduleTo(node))
	r.AwaitPod("writer", corev1.PodRunning)
	r.snapshot("live", "data", r.snapshotClass("Delete", "copy"))
	r.awaitReady("live")
	r.ExpectPlugin(0, []string{"rollback", "data", "--to", "live", "--dry-run"}, "copied while in use")
	r.expectRestored("live", class, node, "orders")
	r.AwaitClaimEvent("live-on-"+node, "file by file")
}

func retainedSnapshotIsFoundAgain(r rig) {
	node, class, retaining := harness.NoSchedule, r.Class(), r.snapshotClass("Retain", "wait")
	source := r.Provision("data", class, node)
	r.WriteFile(node, source.Path+"/file", "orders")
	handles := map[string]string{}
	for _, name := range []string{"wanted", "unwanted"} {
		r.snapshot(name, "data", retaining)
		r.awaitReady(name)
		handles[name] = "snapshot-" + r.uidOf(name)
	}
	r.ExpectPlugin(2, []string{"purge", handles["unwanted"], "--node", node, "--yes"}, "belongs to VolumeSnapshotContent")

	r.T.Log("All that the API server knew is lost.")
	r.kubectl("delete", "volumesnapshots", "--all")
	r.kubectl(append([]string{"delete", "volumesnapshotcontents"}, r.contents()...)...)
	r.Delete(source)
	r.ExpectPlugin(1, []string{"snapshots", node}, "Unlisted", "kubectl anynode adopt "+handles["wanted"])
	r.ExpectPlugin(0, []string{"purge", handles["unwanted"], "--node", node, "--yes"}, "Removed")
	r.ExpectPlugin(0, []string{"adopt", handles["wanted"], "--node", node, "--reclaim-policy", "delete"}, "VolumeSnapshot "+r.Namespace+"/wanted created")
	r.awaitReady("wanted")
	r.expectRestored("wanted", class, node, "orders")
}

func subvolumeThatHoldsOneIsRefused(r rig) {
	node := harness.NoSchedule
	class, _ := r.btrfsClass(node, "256M")
	source := r.Provision("data", class, node)
	r.Sh(node, `btrfs subvolume create "$1/inner"`, source.Path)
	r.snapshot("nightly", "data", "null")
	r.awaitWaiting("nightly", "holds another subvolume")
	r.Sh(node, `rmdir "$1/inner"`, source.Path)
	r.awaitReady("nightly")
}

func snapshotsFollowTheirClaimOffADrive(r rig) {
	node := harness.NoExecute
	class, old := r.btrfsClass(node, "256M")
	for _, claim := range []string{"data", "deleted"} {
		r.WriteFile(node, r.Provision(claim, class, node).Path+"/file", "old")
		r.snapshot("of-"+claim, claim, "null")
		r.awaitReady("of-" + claim)
	}
	r.WriteFile(node, r.AwaitBound("data").Path+"/file", "new")
	r.Delete(r.AwaitBound("deleted"))
	r.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/paths="+r.LoopDisk(node, "new", "ext4", "128M").Path)

	evacuate := []string{"evacuate", node, "--from-path", old, "--yes"}
	r.ExpectPlugin(1, evacuate, "not safe", "of-deleted, which cannot follow claim deleted")
	r.Provision("deleted", class, node, from("of-deleted"))
	r.ExpectPlugin(0, evacuate, "safe to remove")
	r.Sh(node, `umount -l "$1"`, old)
	r.expectRestored("of-data", class, node, "old")
	r.expectRestored("of-deleted", class, node, "old")
}
