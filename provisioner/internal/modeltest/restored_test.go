//go:build linux

package modeltest

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func onOwnAndInheritedVolume(t *testing.T, test func(*world, *v1.PersistentVolume)) {
	t.Run("own", func(t *testing.T) {
		inWorld(t, 1, func(w *world) { test(w, w.provision("data", plainClass, on("n1"))) })
	})
	t.Run("inherited", func(t *testing.T) {
		inWorld(t, 1, func(w *world) {
			w.takeOver()
			test(w, w.inherit("data", "n1"))
		})
	})
	t.Run("saved before the takeover", func(t *testing.T) {
		inWorld(t, 1, func(w *world) {
			w.takeOver()
			w.kill()
			pv := w.inherit("data", "n1")
			w.after(6*time.Second, w.startController)
			test(w, pv)
		})
	})
}

func TestClaimThatNamesAReleasedVolumeGetsItOnlyIfThatWasRestored(t *testing.T) {
	onOwnAndInheritedVolume(t, func(w *world, pv *v1.PersistentVolume) {
		w.pass(5 * time.Second)
		w.restoreFromBackup(w.claim("data"))
		w.pass(time.Minute + time.Second)
		w.awaitBound("data", 5*time.Second)
		w.expectData(pv, true)

		w.retain(pv.Name)
		w.deleteClaim("data")
		w.pass(5 * time.Second)
		w.addClaim("data", pv.Spec.StorageClassName, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name })
		w.expectUnbound("data")
	})
}

func TestNewClaimDoesNotWaitForAVolumeThatWasRetainedBeforeTheTakeover(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.takeOver()
		w.kill()
		pv := w.inherit("data", "n1")
		w.signAsOldController(pv)
		w.retain(pv.Name)
		w.deleteClaim("data")
		w.pass(5 * time.Second)
		w.startController()
		if made := w.provision("data", oldClass, on("n1")); made.Name == pv.Name {
			t.Error("the new claim has the retained volume")
		}
	})
}

func TestVolumeFromBeforeTheTakeoverIsGivenBackOnceTheOldControllerHasStopped(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.takeOver()
		w.kill()
		w.scaleOldController(1)
		pv := w.inherit("data", "n1")
		w.signAsOldController(pv)
		w.retain(pv.Name)
		w.pass(time.Minute)
		w.restoreFromBackup(w.claim("data"))
		w.startController()
		w.pass(time.Minute + time.Second)
		w.expectUnbound("data")

		w.scaleOldController(0)
		w.awaitBound("data", time.Minute)
		w.expectData(pv, true)
	})
}

func (w *world) expectUnbound(claim string) {
	w.t.Helper()
	w.pass(time.Minute)
	w.must(complain(w.claim(claim).Status.Phase == v1.ClaimBound, "claim %s is Bound", claim))
}

func TestClaimDoesNotStartEmptyBesideItsRestoredVolume(t *testing.T) {
	onOwnAndInheritedVolume(t, func(w *world, pv *v1.PersistentVolume) {
		w.pass(5 * time.Second)
		claim := w.claim("data")
		w.restoreFromBackup(claim)
		// The claim comes a minute later, and as a StatefulSet would make it.
		claim.Spec.VolumeName = ""
		w.awaitEvent("data", "was restored from a backup for a claim of this name", 2*time.Minute)
		w.pass(time.Minute)
		if volumes := w.volumes(); len(volumes) != 1 {
			t.Fatalf("there are %d PVs", len(volumes))
		}

		w.editVolume(pv.Name, func(pv *v1.PersistentVolume) {
			pv.Annotations[names.SeenBound], pv.Spec.PersistentVolumeReclaimPolicy = string(pv.UID), v1.PersistentVolumeReclaimRetain
		})
		w.awaitBound("data", time.Minute)
		w.expectData(pv, true)
	})
}
