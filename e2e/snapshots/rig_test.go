//go:build e2e

// Package snapshots_test runs VolumeSnapshots on the cluster. The real snapshot-controller takes
// minutes to build, so the scenarios that need it are slow ones.
package snapshots_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// rig is a scenario in a cluster that has the snapshot CRDs.
type rig struct{ *harness.Scenario }

func start(t *testing.T) rig {
	t.Helper()
	return withCRDs(harness.Shared(t))
}

// withCRDs leaves them in the cluster.
func withCRDs(s *harness.Scenario) rig {
	s.T.Helper()
	s.InstallSnapshotCRDs()
	r := rig{s}
	s.Defer(r.deleteSnapshots)
	return r
}

func runController(t *testing.T) {
	t.Helper()
	harness.Slow(t)
	harness.RunSnapshotController(t)
}

func (r rig) kubectl(args ...string) string {
	r.T.Helper()
	return r.Run("kubectl", append([]string{"--namespace", r.Namespace}, args...)...)
}

// deleteSnapshots deletes the claims that wait too, which would hold their snapshots.
func (r rig) deleteSnapshots() {
	r.kubectl("delete", "jobs,statefulsets,pods,persistentvolumeclaims,volumesnapshots", "--all", "--wait=false")
	r.Await("the contents to go", func() error {
		if left := r.contents(); len(left) > 0 {
			_, _ = r.TryRun("kubectl", append([]string{"delete", "volumesnapshotcontents", "--wait=false"}, left...)...) // Some go by themselves.
			return fmt.Errorf("%s", left)
		}
		return nil
	})
}

func (r rig) contents() []string {
	return strings.Fields(r.kubectl("get", "volumesnapshotcontents",
		`-o=jsonpath={.items[?(@.spec.volumeSnapshotRef.namespace=="`+r.Namespace+`")].metadata.name}`))
}

func (r rig) snapshotClass(policy, whileInUse string) string {
	return r.snapshotClassWith(policy+"-"+whileInUse, policy, "{whileInUse: "+whileInUse+"}")
}

func (r rig) snapshotClassWith(suffix, policy, parameters string) string {
	name := strings.ToLower(r.Namespace + "-" + suffix)
	r.Apply(fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: %s},
  driver: %s, deletionPolicy: %s, parameters: %s}`, name, harness.Provisioner, policy, parameters))
	r.Defer(func() { r.kubectl("delete", "volumesnapshotclass", name) })
	return name
}

// snapshot asks for one. The class may be "null", for the chart's.
func (r rig) snapshot(name, claim, class string) {
	r.T.Helper()
	r.Apply(snapshotManifest(name, claim, class))
}

func snapshotManifest(name, claim, class string) string {
	return fmt.Sprintf(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s},
  spec: {volumeSnapshotClassName: %s, source: {persistentVolumeClaimName: %s}}}`, name, class, claim)
}

// await waits until a field of an object, such as volumesnapshot/nightly, has the text in it.
func (r rig) await(object, field, text string) {
	r.T.Helper()
	r.Await(fmt.Sprintf("%s to have %q in %s", object, text, field), func() error {
		found, err := r.TryRun("kubectl", "--namespace", r.Namespace, "get", object, "-o=jsonpath={"+field+"}|{.status}")
		if value, _, _ := strings.Cut(found, "|"); err == nil && !strings.Contains(value, text) {
			return fmt.Errorf("%s", found)
		}
		return err
	})
}

// awaitWaiting waits until the text is in what holds a snapshot up.
func (r rig) awaitWaiting(name, text string) {
	r.T.Helper()
	r.await("volumesnapshotcontent/snapcontent-"+r.uidOf(name), `.metadata.annotations.anynode\.io/waiting`, text)
}

func (r rig) awaitReady(name string) {
	r.T.Helper()
	r.await("volumesnapshot/"+name, ".status.readyToUse", "true")
}

// bindByHand makes the snapshot-controller's writes, so that a run without it sees the rest at work.
func (r rig) bindByHand(name string) {
	r.T.Helper()
	setStatus := func(status string) {
		r.kubectl("patch", "volumesnapshot", name, "--subresource=status", "--type=merge", "-p", `{"status":`+status+`}`)
	}
	content := "snapcontent-" + r.uidOf(name)
	r.await("volumesnapshotcontent/"+content, ".status.readyToUse", "false")
	setStatus(`{"boundVolumeSnapshotContentName":"` + content + `"}`)
	r.await("volumesnapshotcontent/"+content, ".status.readyToUse", "true")
	setStatus(`{"readyToUse":true}`)
	claim := r.kubectl("get", "volumesnapshot", name, "-o=jsonpath={.spec.source.persistentVolumeClaimName}")
	r.kubectl("patch", "pvc", claim, "-p", `{"metadata":{"$deleteFromPrimitiveList/finalizers":["snapshot.storage.kubernetes.io/pvc-as-source-protection"]}}`)
}

func (r rig) uidOf(name string) string {
	return r.kubectl("get", "volumesnapshot", name, "-o=jsonpath={.metadata.uid}")
}

func (r rig) btrfsClass(node, size string, edits ...harness.ClassEdit) (class, base string) {
	base = r.LoopDisk(node, "btrfs", "btrfs", size).Path
	return r.Class(append(edits, harness.Parameter("paths", base))...), base
}

func from(snapshot string) harness.ClaimEdit {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new("snapshot.storage.k8s.io"), Kind: "VolumeSnapshot", Name: snapshot}
	}
}

// expectRestored restores a snapshot for a pod on the node, which must find this in the file.
func (r rig) expectRestored(snapshot, class, node, want string) {
	r.T.Helper()
	claim := snapshot + "-on-" + node
	r.Claim(claim, class, from(snapshot))
	if read := r.RunPod(claim, "cat /data/file", harness.Mount(claim, "/data"), r.ScheduleTo(node)); read != want {
		r.T.Errorf("on %s, snapshot %s has %q, want %q", node, snapshot, read, want)
	}
}
