//go:build linux

package modeltest

import (
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshotfake "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1/fake"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

func init() { utilruntime.Must(snapshotv1.AddToScheme(scheme.Scheme)) }

// snapshots reaches the custom resources over the same line, so it shares the line's faults.
func (c *connection) snapshots() fakeSnapshots {
	return fakeSnapshots{&snapshotfake.FakeSnapshotV1{Fake: &c.Fake}}
}

type fakeSnapshots struct{ *snapshotfake.FakeSnapshotV1 }

// IsWatchListSemanticsUnSupported tells informers that the fake cannot stream a list.
func (fakeSnapshots) IsWatchListSemanticsUnSupported() bool { return true }

// snapshotWorld is a world with snapshots turned on, and a stand-in for the snapshot-controller.
type snapshotWorld struct {
	*world
	snapshots    snapshot.Client
	noController bool
}

func (w *world) withSnapshots() *snapshotWorld {
	s := &snapshotWorld{world: w, snapshots: snapshot.Client{SnapshotV1Interface: w.admin.snapshots()}}
	s.addSnapshotClass("default", snapshot.Delete, "")
	w.everyTick = append(w.everyTick, s.controlSnapshots)
	w.kill()
	w.extraFlags = append(w.extraFlags, "--snapshots")
	w.startController()
	w.tick()
	return s
}

func (w *snapshotWorld) addSnapshotClass(name string, policy snapshot.DeletionPolicy, whileInUse string) {
	class := &snapshot.Class{Driver: names.Provisioner, DeletionPolicy: policy, Parameters: map[string]string{"whileInUse": whileInUse}}
	if class.Name = name; name == "default" {
		class.Annotations = map[string]string{snapshot.DefaultClass: "true"}
	}
	_, err := w.snapshots.VolumeSnapshotClasses().Create(w.t.Context(), class, metav1.CreateOptions{})
	w.must(err)
}

func (w *snapshotWorld) addSnapshot(name, claim, class string) {
	wanted := &snapshot.Snapshot{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: claimNamespace}}
	wanted.Spec.Source.PersistentVolumeClaimName = &claim
	if class != "" {
		wanted.Spec.VolumeSnapshotClassName = &class
	}
	w.note("snapshot %s of claim %s is asked for", name, claim)
	_, err := w.snapshots.VolumeSnapshots(claimNamespace).Create(w.t.Context(), wanted, metav1.CreateOptions{})
	w.must(err)
}

// snapshot returns nil if there is none.
func (w *snapshotWorld) snapshot(name string) *snapshot.Snapshot {
	found, err := w.snapshots.VolumeSnapshots(claimNamespace).Get(w.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return found
}

func (w *snapshotWorld) contents() []*snapshot.Content {
	contents, err := w.snapshots.Contents(w.t.Context())
	w.must(err)
	return contents
}

// deleteSnapshot also does what the snapshot-controller does then, for a snapshot that it has bound.
func (w *snapshotWorld) deleteSnapshot(name string) {
	w.note("snapshot %s is deleted", name)
	gone, contents := w.snapshot(name), w.snapshots.VolumeSnapshotContents()
	w.must(w.snapshots.VolumeSnapshots(claimNamespace).Delete(w.t.Context(), name, metav1.DeleteOptions{}))
	if content, err := contents.Get(w.t.Context(), snapshot.ContentOf(gone), metav1.GetOptions{}); err == nil {
		w.patchContent(content.Name, `{"metadata":{"annotations":{"`+snapshot.BeingDeleted+`":"yes"}}}`)
		if content.Spec.DeletionPolicy == snapshot.Delete {
			_ = contents.Delete(w.t.Context(), content.Name, metav1.DeleteOptions{})
		}
	}
	// With a content, it can come before anynode holds the claim, so the model leaves that case to anynode.
	if !slices.ContainsFunc(w.contents(), func(content *snapshot.Content) bool { return snapshot.IsContentFor(content, gone) }) && snapshot.ContentOf(gone) == "" {
		w.releaseSource(gone)
	}
}

// releaseSource lets go of the snapshot's claim, unless another snapshot of it is not ready.
func (w *snapshotWorld) releaseSource(owner *snapshot.Snapshot) {
	all, err := w.snapshots.VolumeSnapshots(claimNamespace).List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	if !slices.ContainsFunc(all.Items, func(s snapshot.Snapshot) bool {
		return snapshot.ClaimOf(&s) == snapshot.ClaimOf(owner) && !snapshot.IsReady(&s)
	}) {
		w.editClaim(snapshot.ClaimOf(owner), func(claim *v1.PersistentVolumeClaim) {
			claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(f string) bool { return f == snapshot.SourceFinalizer })
		})
	}
}

// patchContent does nothing if the controller has just removed the content.
func (w *snapshotWorld) patchContent(name, patch string) {
	_, _ = w.snapshots.VolumeSnapshotContents().Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
}

func (w *snapshotWorld) patchSnapshot(name, patch string) {
	_, err := w.snapshots.VolumeSnapshots(claimNamespace).Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	w.must(err)
}

// controlSnapshots binds each snapshot to its content, and lets go of the claim when the last one is ready.
func (w *snapshotWorld) controlSnapshots() {
	for _, content := range w.contents() {
		owner := w.snapshot(content.Spec.VolumeSnapshotRef.Name)
		switch {
		case w.noController || owner == nil || snapshot.IsReady(owner) || content.Status == nil:
		case snapshot.ContentOf(owner) == "":
			w.patchSnapshot(owner.Name, `{"status":{"boundVolumeSnapshotContentName":"`+content.Name+`"}}`)
		case snapshot.IsContentReady(content):
			w.patchSnapshot(owner.Name, `{"status":{"readyToUse":true}}`)
			w.releaseSource(owner)
		}
	}
}

// awaitSnapshot returns the directory of a snapshot, once it is ready.
func (w *snapshotWorld) awaitSnapshot(name string) string {
	w.t.Helper()
	w.await(2*time.Minute, func() error { return complain(!snapshot.IsReady(w.snapshot(name)), "snapshot %s is not ready", name) })
	return w.snapshotDir(w.snapshot(name).UID)
}

// snapshotDir looks on every drive, and returns "" if the snapshot has no directory, finished or not.
func (w *snapshotWorld) snapshotDir(uid types.UID) (found string) {
	_ = filepath.WalkDir(w.root, func(path string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() && entry.Name() == snapshot.NamePrefix+string(uid) {
			found = path
		}
		return nil
	})
	return found
}

func restoring(name string) claimEdit {
	return func(claim *v1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &v1.TypedLocalObjectReference{APIGroup: new(snapshot.GroupVersion.Group), Kind: snapshot.Kind, Name: name}
	}
}
