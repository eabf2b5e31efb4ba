//go:build linux

package modeltest

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

const pvcProtection = "kubernetes.io/pvc-protection"

// deleteSourceUnderAPod leaves the claim Terminating. The function that it returns stops the pod, which lets the claim go.
func (w *world) deleteSourceUnderAPod() (stopPod func()) {
	w.addPod("db", v1.PodSpec{NodeName: "n1"}, "source")
	w.editClaim("source", func(claim *v1.PersistentVolumeClaim) { claim.Finalizers = append(claim.Finalizers, pvcProtection) })
	w.deleteClaim("source")
	return func() {
		w.deleteWorkloadPod("db")
		w.editClaim("source", func(claim *v1.PersistentVolumeClaim) {
			claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(f string) bool { return f == pvcProtection })
		})
	}
}

func TestSnapshotOfATerminatingClaimIsTakenBeforeTheVolumeGoes(t *testing.T) {
	for name, meanwhile := range map[string]func(*snapshotWorld){
		"the claim is gone": func(*snapshotWorld) {},
		"a new claim and pod have the names": func(w *snapshotWorld) {
			w.addClaim("source", plainClass, on("n1"))
			w.addPod("db", v1.PodSpec{NodeName: "n1"}, "source")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSnapshotWorld(t, func(w *snapshotWorld) {
				source := w.addSource()
				stopPod := w.deleteSourceUnderAPod()
				w.addSnapshotClass("waiting", snapshot.Delete, "wait")
				w.addSnapshot("last", "source", "waiting")
				w.awaitEvent("last", "pod db uses claim source", time.Minute)
				stopPod()
				meanwhile(w)
				w.expectFile(w.awaitSnapshot("last"), "original", "hello")
				w.awaitGone(source, time.Minute)
			})
		})
	}
}

func TestSnapshotIsTakenOfAClaimThatWentWhileNoControllerRan(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		source := w.addSource()
		w.kill()
		w.addSnapshot("last", "source", "")
		w.deleteClaim("source")
		w.pass(5 * time.Second)
		w.addClaim("source", plainClass, on("n1"))
		w.startController()
		w.expectFile(w.awaitSnapshot("last"), "original", "hello")
		w.awaitGone(source, time.Minute)
	})
}

func TestSnapshotWithAMisspeltClassKeepsTheVolumeUntilItIsDeleted(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		source := w.addSource()
		w.addSnapshot("last", "source", "anynod")
		w.deleteClaim("source")
		w.awaitEvent(source.Name, "[StillWanted]", time.Minute)
		w.expectFile(w.dirOf(source), "original", "hello")

		// One that comes after the claim has gone is of nothing.
		w.pass(5 * time.Second)
		w.addSnapshot("late", "source", "default")
		w.awaitEvent("late", "claim source does not exist", time.Minute)
		w.deleteSnapshot("last")
		w.awaitGone(source, time.Minute)
	})
}

func TestSnapshotIsReadyOnlyWhileItsNodeExists(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource()
		w.addSnapshot("nightly", "source", "")
		dir := w.awaitSnapshot("nightly")
		w.deleteNode("n1")
		w.pass(5 * time.Second)
		if lost := w.snapshot("nightly"); snapshot.IsReady(lost) || !strings.Contains(snapshot.ErrorOf(lost), "node n1, which is gone") {
			t.Fatalf("it has %+v", lost.Status)
		}
		requests := w.controller.requests.Load()
		if w.pass(time.Minute); w.controller.requests.Load() > requests {
			t.Error("a lost snapshot keeps the controller busy")
		}
		w.registerNode("n1")
		if again := w.awaitSnapshot("nightly"); again != dir || w.contents()[0].Status.Error != nil {
			t.Errorf("it is in %s, with %+v", again, w.contents()[0].Status)
		}
	})
}

func TestSnapshotThatCannotBeTakenAnyMoreHoldsNoClaim(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource()
		w.addSnapshot("lost", "source", "")
		w.awaitSnapshot("lost")
		w.deleteNode("n1")
		w.deleteClaim("source")
		w.pass(5 * time.Second)
		second := w.provision("source", plainClass, on("n2"))
		w.addSnapshot("nightly", "source", "")
		w.awaitSnapshot("nightly")
		w.deleteClaim("source")
		w.awaitGone(second, time.Minute)
	})
}

// addContentFor writes a content as a person does, with nothing but the handle, and a snapshot that is bound to it.
func (w *snapshotWorld) addContentFor(name, handle string) {
	wanted := &snapshot.Snapshot{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: claimNamespace}}
	wanted.Spec.Source.VolumeSnapshotContentName = &name
	wanted, err := w.snapshots.VolumeSnapshots(claimNamespace).Create(w.t.Context(), wanted, metav1.CreateOptions{})
	w.must(err)
	_, err = w.snapshots.VolumeSnapshotContents().Create(w.t.Context(), &snapshot.Content{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: names.Provisioner, DeletionPolicy: snapshot.Delete, VolumeSnapshotRef: *snapshot.Reference(wanted),
			Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &handle},
		},
	}, metav1.CreateOptions{})
	w.must(err)
}

func TestSecondContentWithTheSameHandleSharesTheSnapshot(t *testing.T) {
	inSnapshotWorld(t, func(w *snapshotWorld) {
		w.addSource()
		w.addSnapshot("nightly", "source", "")
		dir := w.awaitSnapshot("nightly")
		w.addContentFor("shared", w.stored().Name)
		w.awaitSnapshot("shared")
		w.deleteSnapshot("nightly")
		w.await(time.Minute, func() error { return complain(len(w.contents()) > 1, "the first content is left") })
		w.expectFile(w.dirOf(w.provision("restored", plainClass, restoring("shared"), on("n1"))), "original", "hello")

		w.deleteSnapshot("shared")
		w.awaitNoContent(time.Minute)
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s has outlived its last content", dir)
		}
		w.addContentFor("unknown", "snapshot-of-another-cluster")
		w.awaitEvent("unknown", "kubectl anynode adopt snapshot-of-another-cluster", time.Minute)
	})
}
