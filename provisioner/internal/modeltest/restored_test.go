//go:build linux

package modeltest

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func TestClaimDoesNotStartEmptyBesideItsRestoredVolume(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pv := w.provision("data", plainClass, on("n1"))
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
