package explain

import (
	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

func isToBeDeleted(pv *v1.PersistentVolume) bool {
	released := pv.Status.Phase == v1.VolumeReleased || pv.Status.Phase == v1.VolumeFailed
	return released && pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimRetain
}

// explainReleased returns what keeps a released PV from being deleted.
func (w *world) explainReleased(pv *v1.PersistentVolume) []Finding {
	if !isToBeDeleted(pv) {
		return nil
	}
	found := firstOf(w, pv, releasedRules)
	overdue := pv.Status.LastPhaseTransitionTime != nil && w.isSettled(pv.Status.LastPhaseTransitionTime.Time)
	if found == nil && (overdue || pv.Status.Phase == v1.VolumeFailed || w.hasEvent(pv, names.ReasonVolumeFailedDelete)) {
		found = one(w.locate(w.noRuleFits("The released PV is not deleted", eventSource{volumeTarget(pv), pv}), pv))
	}
	return affecting(found, volumeTarget(pv))
}

func (w *world) isOursToDelete(pv *v1.PersistentVolume) bool {
	return pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete &&
		w.Install.Serves(pv.Annotations[storagehelpers.AnnDynamicallyProvisioned])
}

func deleteFailed(w *world, pv *v1.PersistentVolume) []Finding {
	if !w.isOursToDelete(pv) {
		return nil
	}
	if found := w.withoutController(pv); found != nil {
		return found
	}
	if found := w.underWay(pv, names.ReasonVolumeFailedDelete); found != nil {
		return found
	}
	return w.recognizeForVolume(w.latest(pv, names.ReasonVolumeFailedDelete))
}

func foreignDeleteStuck(w *world, pv *v1.PersistentVolume) []Finding {
	return w.helperStuck(pv.Name, "delete PV "+pv.Name)
}

// noDeleter is for a directory that Kubernetes itself was left to delete or recycle, and could not.
func noDeleter(w *world, pv *v1.PersistentVolume) []Finding {
	recycled := pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRecycle
	if pv.Status.Phase != v1.VolumeFailed || volume.PathOf(pv) == "" || !recycled && !isHandWritten(pv) {
		return nil
	}
	f := problem(NoDeleter, "The PV's reclaim policy is %s, and no provisioner does that for it. Its data is still there.", pv.Spec.PersistentVolumeReclaimPolicy)
	if pv.Status.Message != "" {
		f = f.detail("Kubernetes says: %s", pv.Status.Message)
	}
	return one(w.locate(f, pv).fix(kubectl.Say("If the data is not needed, remove the directory on its node, and delete the PV.")))
}
