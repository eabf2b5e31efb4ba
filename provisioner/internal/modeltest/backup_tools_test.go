//go:build linux

package modeltest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

const excludeFromBackup = "velero.io/exclude-from-backup"

func restoredByVelero(claim *v1.PersistentVolumeClaim) {
	metav1.SetMetaDataLabel(&claim.ObjectMeta, "velero.io/restore-name", "restore")
}

// veleroFilling is a pod that waits for Velero to fill these volumes.
func veleroFilling(volumes ...string) v1.PodSpec {
	wait := v1.Container{Name: "restore-wait"}
	for _, name := range volumes {
		wait.VolumeMounts = append(wait.VolumeMounts, v1.VolumeMount{Name: name})
	}
	return v1.PodSpec{InitContainers: []v1.Container{wait}}
}

func (w *world) expectNoCopy(claim string) {
	w.t.Helper()
	pv := w.awaitBound(claim, time.Minute)
	if _, err := os.Stat(filepath.Join(w.dirOf(pv), "original")); !os.IsNotExist(err) {
		w.t.Errorf("claim %s has its source's file (%v)", claim, err)
	}
}

func TestClaimThatVeleroFillsGetsNothingFromItsFormerSource(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addSource()
		w.addPod("db", veleroFilling("saved", "sourceless", "by-hand"), "saved", "sourceless", "by-hand", "unsaved")
		w.addClaim("saved", plainClass, cloning("source"), restoredByVelero, on("n1"))
		w.addClaim("sourceless", plainClass, cloning("gone"), restoredByVelero, on("n1"))
		w.addClaim("by-hand", plainClass, cloning("source"), on("n1"))
		w.addClaim("unsaved", plainClass, cloning("source"), restoredByVelero, on("n1"))
		w.expectNoCopy("saved")
		w.expectNoCopy("sourceless")
		w.expectCopy("by-hand")
		w.expectCopy("unsaved")
	})
}

func TestImmediateCloneThatVeleroRestoredWaitsForItsPod(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addSource()
		w.addClaim("saved", immediateClass, cloning("source"), restoredByVelero)
		w.awaitEvent("saved", "restore or start that pod", time.Minute)
		w.addPod("db", veleroFilling("saved"), "saved")
		w.expectNoCopy("saved")
	})
}

func TestCloneThatVeleroRestoredHearsOfItsSourceOnlyIfItNeedsIt(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.addClaim("unsaved", plainClass, cloning("gone"), restoredByVelero)
		if w.pass(5 * time.Second); strings.Contains(w.eventsOn("unsaved"), "Warning") {
			t.Errorf("before its pod is restored, the claim has the events:\n%s", w.eventsOn("unsaved"))
		}
		w.addPod("db", veleroFilling(), "unsaved")
		w.editClaim("unsaved", on("n1"))
		w.awaitEvent("unsaved", "cannot clone claim gone: it does not exist", 10*time.Second)
	})
}

func (w *world) awaitExcluded(pv *v1.PersistentVolume, want bool) {
	w.t.Helper()
	w.await(time.Minute, func() error {
		labels := w.volume(pv.Name).Labels
		return complain((labels[excludeFromBackup] == "true") != want, "PV %s has the labels %v", pv.Name, labels)
	})
}

func TestVeleroPassesOverAVolumeOnlyWhileItIsKept(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		deleted := w.provisionKept("deleted")
		released, admins := w.provision("released", plainClass, on("n1")), w.provision("admins", plainClass, on("n1"))
		w.editVolume(admins.Name, kept.ExcludeFromBackups)
		w.editVolume(released.Name, kept.KeepUntilPurged)
		w.pass(5 * time.Second)
		w.awaitExcluded(released, false)

		for claim, pv := range map[string]*v1.PersistentVolume{"deleted": deleted, "released": released} {
			w.deleteClaim(claim)
			w.awaitExcluded(pv, true)
			w.undelete(pv)
			w.awaitExcluded(pv, false)
		}
		w.awaitExcluded(admins, true)
	})
}

func TestKeepDeletedKeepsNoCopyThatVolSyncMadeForABackup(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		temporary := w.provisionKept("volsync-db-src", func(claim *v1.PersistentVolumeClaim) {
			metav1.SetMetaDataLabel(&claim.ObjectMeta, "volsync.backube/cleanup", "owner")
		})
		w.tick()
		w.deleteClaim("volsync-db-src")
		w.awaitGone(temporary, time.Minute)
	})
}
