package kept

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// The data of an ephemeral claim is meant to go with its pod, and a node that runs many such pods would fill up with it.
// The mark is the claim's UID, so it does not hold for another claim that is given the PV.

// volSyncCleanupLabel is on the copy of a volume that VolSync makes for each backup, and deletes afterwards.
const volSyncCleanupLabel = "volsync.backube/cleanup"

func isTemporary(claim *v1.PersistentVolumeClaim) bool {
	return volume.IsEphemeral(claim) || metav1.HasLabel(claim.ObjectMeta, volSyncCleanupLabel)
}

func isEphemeral(pv *v1.PersistentVolume) bool {
	ref := pv.Spec.ClaimRef
	return ref != nil && ref.UID != "" && pv.Annotations[names.Ephemeral] == string(ref.UID)
}

// markIfEphemeral marks only a PV that would otherwise be kept.
func markIfEphemeral(pv *v1.PersistentVolume, storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim) {
	if !isTemporary(claim) {
		delete(pv.Annotations, names.Ephemeral)
	} else if length, err := Period(pv, storageClass); length > 0 || err != nil {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Ephemeral, string(claim.UID))
	}
}
