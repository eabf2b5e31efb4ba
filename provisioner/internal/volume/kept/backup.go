package kept

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// Velero restores a retained PV without the UID in its claimRef. Kubernetes would then give a kept PV to the live claim
// of the same name, which would start from deleted data, or on a node that the new cluster lacks.
const veleroExcludeLabel = "velero.io/exclude-from-backup"

// ExcludeFromBackups keeps Velero from saving a PV whose claim is gone.
func ExcludeFromBackups(pv *v1.PersistentVolume) {
	metav1.SetMetaDataLabel(&pv.ObjectMeta, veleroExcludeLabel, "true")
}

// IsExcludedFromBackups says whether Velero passes the PV over.
func IsExcludedFromBackups(pv *v1.PersistentVolume) bool {
	return pv.Labels[veleroExcludeLabel] == "true"
}

// IncludeInBackups undoes ExcludeFromBackups. On a PV that has not been kept, the label is an admin's, and stays.
func IncludeInBackups(pv *v1.PersistentVolume) {
	if metav1.HasAnnotation(pv.ObjectMeta, names.KeptFor) {
		delete(pv.Labels, veleroExcludeLabel)
	}
}
