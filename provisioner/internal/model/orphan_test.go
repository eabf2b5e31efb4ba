package model

import (
	"os"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// forgetVolume removes a PV as an admin would, finalizer and all.
func (w *world) forgetVolume(pv *v1.PersistentVolume) {
	w.editVolume(pv.Name, func(pv *v1.PersistentVolume) { pv.Finalizers = nil })
	w.must(w.volumesAPI().Delete(w.t.Context(), pv.Name, metav1.DeleteOptions{}))
}

func TestAfterACrashOnlyEmptyUnwantedOrphansAreRemoved(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		filled := w.provision("filled", retainClass, on("n1"))
		lostPV, unused := w.provision("lost-pv", plainClass, on("n1")), w.provision("unused", plainClass, on("n1"))
		for _, pv := range []*v1.PersistentVolume{lostPV, unused} {
			delete(w.precious, pv.Name)
			w.must(os.Remove(w.dirOf(pv) + "/data"))
			w.must(os.Remove(w.dirOf(pv) + "/link-" + pv.Name))
		}

		// The helper of this claim outlives the controller, and the claim does not.
		w.step(func() { w.addClaim("abandoned", plainClass, on("n1")) })
		w.kill()
		w.tick()
		w.deleteClaim("abandoned")
		w.deleteClaim("filled")
		w.forgetVolume(filled)
		w.forgetVolume(lostPV)
		w.startController()
		w.pass(time.Minute)

		w.awaitEvent("n1", "_shop_abandoned, which held nothing", 0)
		w.awaitEvent("n1", "Directories without a PV are left alone (2,", 0)
		w.expectData(filled, true)
		for _, pv := range []*v1.PersistentVolume{lostPV, unused} {
			if _, err := os.Stat(w.dirOf(pv)); err != nil {
				w.t.Errorf("an empty volume that a claim names is gone: %v", err)
			}
		}
		if len(w.pods()) > 0 {
			w.t.Error("a helper is left")
		}
	})
}

func TestRescheduledClaimLeavesNoDirectoryOnItsFirstNode(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.schedulerPaused = true
		w.mishaps = []mishap{mute}
		w.addClaim("data", plainClass, on("n1"))
		w.await(5*time.Second, func() error { return complain(len(w.made) == 0, "no helper has run") })
		w.editClaim("data", on("n2"))
		w.nodes["n2"].kubeletDown = true
		w.pass(10 * time.Second)
		if found := volumeDirs(w.nodes["n1"].bays[basePaths[0]].driveDir()); len(found) != 1 {
			w.t.Fatalf("while the claim may still come back, n1 has %v", found)
		}
		w.nodes["n2"].kubeletDown = false
		w.awaitBound("data", time.Minute)
		w.await(time.Minute, w.leaks)
	})
}
