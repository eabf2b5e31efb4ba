//go:build e2e

package snapshots_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestLivingWithSnapshots(t *testing.T) {
	runController(t)
	t.Run("deleted node", func(t *testing.T) { snapshotIsReadyOnlyWhileItsNodeExists(harness.Alone(t)) })
	for name, scenario := range map[string]func(rig){
		"terminating": snapshotOfATerminatingClaimIsTaken, "room": snapshotsReserveWhatTheyHold, "misspelt": misspeltClassIsNamedAndMended,
		"namespaces": snapshotReachesAnotherNamespace, "nightly": nightlyExamplePrunesOnlyForAGoodSnapshot,
	} {
		t.Run(name, func(t *testing.T) { scenario(start(t)) })
	}
}

func snapshotOfATerminatingClaimIsTaken(r rig) {
	node, class := harness.NoSchedule, r.Class()
	r.Claim("data", class)
	r.Pod("writer", "echo orders >/data/file; sleep 1h", harness.Mount("data", "/data"), r.ScheduleTo(node))
	r.AwaitPod("writer", corev1.PodRunning)
	source := r.AwaitBound("data")
	r.DeleteClaim("data")
	r.snapshot("waiting", "data", r.snapshotClass("Delete", "wait"))
	r.AwaitFindings(harness.Expect("volumesnapshot/waiting", "SnapshotWaiting", "pod writer uses claim data"))
	r.DeletePod("writer")
	r.awaitReady("waiting")
	r.AwaitDeleted(source)
	r.expectRestored("waiting", class, node, "orders")
}

func snapshotsReserveWhatTheyHold(r rig) {
	node := harness.NoExecute
	disk := r.LoopDisk(node, "disk", "ext4", "128M")
	class := r.Class(harness.Parameter("paths", disk.Path), harness.Parameter("overcommit", "1"))
	r.Sh(node, `head -c 5M /dev/urandom >"$1/file"`, r.Provision("data", class, node, harness.Size("60Mi")).Path)
	for n := range 7 {
		r.snapshot(fmt.Sprint("s", n), "data", "null")
	}
	for n := range 7 {
		r.awaitReady(fmt.Sprint("s", n))
	}
	if size := r.kubectl("get", "volumesnapshot", "s0", "-o=jsonpath={.status.restoreSize}"); size != "60Mi" {
		r.T.Errorf("a restore needs %s", size)
	}
	type row struct {
		Paths, Snapshots             []string
		ReservedBytes, SnapshotBytes int64
	}
	var rows []row
	r.PluginJSON(&rows, "disks", node)
	got := rows[slices.IndexFunc(rows, func(d row) bool { return slices.Contains(d.Paths, disk.Path) })]
	if len(got.Snapshots) != 7 || got.SnapshotBytes>>20 != 35 || got.ReservedBytes>>20 != 95 {
		r.T.Errorf("disks has %+v", got)
	}
	r.Claim("more", class, harness.On(node), harness.Size("40Mi"))
	r.AwaitClaimEvent("more", "[NoRoom]", "snapshots hold 35", "delete snapshots")
}

func misspeltClassIsNamedAndMended(r rig) {
	node, class := harness.NoSchedule, r.Class()
	source := r.Provision("data", class, node)
	r.WriteFile(node, source.Path+"/file", "orders")
	r.snapshot("typo", "data", "anynod")
	r.snapshot("good", "data", "null")
	r.awaitReady("good")
	r.DeleteClaim("data")
	found := r.AwaitFindings(harness.Expect("volumesnapshot/typo", "InvalidSnapshot", `"anynod"`))
	r.ExpectPlugin(1, []string{"explain", "pvc/data"}, `no VolumeSnapshotClass "anynod"`)
	r.ApplyFix(found...)
	r.awaitReady("typo")
	r.AwaitDeleted(source)
	r.ExpectPlugin(0, []string{"explain", "volumesnapshot/typo"}, "OK")
}

// snapshotByHandle is the usual way to give a snapshot to another namespace.
func (r rig) snapshotByHandle(name, handle, policy string) {
	r.Apply(fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: %[1]s-%[2]s},
  spec: {driver: %[3]s, deletionPolicy: %[5]s, source: {snapshotHandle: %[4]s}, volumeSnapshotRef: {namespace: %[1]s, name: %[2]s}}}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %[2]s}, spec: {source: {volumeSnapshotContentName: %[1]s-%[2]s}}}`,
		r.Namespace, name, harness.Provisioner, handle, policy))
}

func snapshotReachesAnotherNamespace(r rig) {
	node, class, retaining := harness.NoSchedule, r.Class(), r.snapshotClass("Retain", "wait")
	// This namespace is deleted below, with its snapshots.
	first := r.Namespace + "-first"
	r.Run("kubectl", "create", "namespace", first)
	deleteFirst := r.Defer(func() { r.Run("kubectl", "delete", "namespace", first) })
	inFirst := func(args ...string) string { return r.Run("kubectl", append(args, "--namespace", first)...) }
	applyInFirst := func(manifest string) { r.Apply(manifest, "--namespace", first) }
	applyInFirst(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: %s}},
  spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`, node, class))
	inFirst("wait", "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout=1m")
	pv := inFirst("get", "pvc/data", "-o=jsonpath={.spec.volumeName}")
	r.WriteFile(node, r.GetPV(pv).Spec.Local.Path+"/file", "orders")
	uids := map[string]string{}
	for _, name := range []string{"shared", "adopted", "unlisted", "purged"} {
		applyInFirst(fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s},
  spec: {volumeSnapshotClassName: %s, source: {persistentVolumeClaimName: data}}}`, name, retaining))
		uids[name] = inFirst("get", "volumesnapshot", name, "-o=jsonpath={.metadata.uid}")
	}
	inFirst("wait", "volumesnapshots", "--all", "--for=jsonpath={.status.readyToUse}=true", "--timeout=1m")

	r.snapshotByHandle("shared", "snapshot-"+uids["shared"], "Delete")
	r.awaitReady("shared")
	deleteFirst()
	r.kubectl("delete", "volumesnapshotcontents", "snapcontent-"+uids["shared"], "snapcontent-"+uids["unlisted"])
	r.expectRestored("shared", class, node, "orders")

	r.ExpectPlugin(1, []string{"snapshots", node}, "Released", "kubectl anynode adopt snapshot-"+uids["adopted"])
	r.ExpectPlugin(0, []string{"adopt", "snapshot-" + uids["adopted"], "--node", node, "--reclaim-policy", "Delete"}, r.Namespace+"/adopted created")
	r.awaitReady("adopted")
	r.expectRestored("adopted", class, node, "orders")

	r.snapshotByHandle("unlisted", "snapshot-"+uids["unlisted"], "Delete")
	r.AwaitFindings(harness.Expect("volumesnapshot/unlisted", "SnapshotWaiting", "kubectl anynode adopt snapshot-"+uids["unlisted"]))
	r.ExpectPlugin(0, []string{"adopt", "snapshot-" + uids["unlisted"], "--node", node}, "now has the snapshot")
	r.awaitReady("unlisted")

	r.ExpectPlugin(0, []string{"purge", "snapshot-" + uids["purged"], "--node", node, "--yes"}, "Removed")
	if left := r.kubectl("get", "volumesnapshotcontents", "-o=jsonpath={.items[*].spec.volumeSnapshotRef.namespace}"); strings.Contains(left, first) {
		r.T.Errorf("a content of the deleted namespace is left: %s", left)
	}
}

func nightlyExamplePrunesOnlyForAGoodSnapshot(r rig) {
	node := harness.Untainted
	r.install("kubectl", node)
	source := r.Provision("data", r.Class(), node)
	night := func(name, timeout, outcome string) []string {
		r.applyExample("nightly-snapshots.yaml", `value: "7"`, `value: "2"`, "value: 1h", "value: "+timeout,
			"              env:", "              volumeMounts:\n              env:", "          containers:", "          volumes:\n          containers:")
		r.kubectl("create", "job", name, "--from=cronjob/nightly-snapshots")
		r.await("job/"+name, ".status."+outcome, "1")
		// One that is being deleted has a time in front of its name.
		all := r.kubectl("get", "volumesnapshots", "--sort-by=.metadata.creationTimestamp",
			`-o=jsonpath={range .items[*]}{.metadata.deletionTimestamp}{.metadata.name} {end}`)
		return slices.DeleteFunc(strings.Fields(all), func(name string) bool { return !strings.HasPrefix(name, "data-") })
	}
	night("first", "1m", "succeeded")
	good := night("second", "1m", "succeeded")

	// This stands for a snapshot that an interrupted Job has left, and that will never be ready.
	r.snapshot("data-stuck", "missing", "null")
	r.kubectl("label", "volumesnapshot", "data-stuck", "nightly-of=data")
	r.Sh(node, `mv "$1" "$1.away"`, source.Path)
	if left := night("third", "3s", "failed"); !slices.Equal(left, []string{good[0], good[1], "data-stuck"}) {
		r.T.Fatalf("after a night that failed there are %v, and before it %v", left, good)
	}
	r.Sh(node, `mv "$1.away" "$1"`, source.Path)
	if left := night("fourth", "1m", "succeeded"); len(left) != 3 || left[0] != good[1] {
		r.T.Errorf("after a good night there are %v, and before it %v", left, good)
	}
}

func snapshotIsReadyOnlyWhileItsNodeExists(s harness.Exclusive) {
	r, node := withCRDs(s.Scenario), harness.NoSchedule
	r.Provision("data", r.Class(), node)
	r.snapshot("nightly", "data", "null")
	r.awaitReady("nightly")
	r.ExpectPlugin(0, []string{"explain"}, "Nothing is stuck", "The disks were not looked at")

	startKubelet := s.StopKubelet(node)
	s.DeleteNode(node)
	r.await("volumesnapshot/nightly", ".status.readyToUse", "false")
	r.AwaitFindings(harness.Expect("volumesnapshot/nightly", "NodeGone", "cannot be restored"))
	r.ExpectPlugin(1, []string{"snapshots", node}, "nightly", "NodeGone")
	startKubelet()
	r.awaitReady("nightly")
}
