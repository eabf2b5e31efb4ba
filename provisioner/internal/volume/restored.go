package volume

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// restoreGap is far longer than one try to save a new PV takes.
const restoreGap = 30 * time.Second

// AwaitsClaim says whether the PV was restored from a backup and has not been
// Bound since. Such a PV turns Released although nobody deleted its claim.
//
// Each PV is marked with its own UID once it is Bound, so a backup brings along a mark that does not fit. Only a PV without
// any mark is judged by the clocks, and a skew either way errs on the safe side: the PV is kept until it has been Bound.
func AwaitsClaim(pv *v1.PersistentVolume) bool {
	v, err := Read(pv)
	if mark := pv.Annotations[names.SeenBound]; mark != "" || err != nil {
		return err == nil && mark != string(pv.UID)
	}
	return pv.CreationTimestamp.Sub(v.ProvisionedAt).Abs() > restoreGap
}

// LacksMark says whether the PV is anynode's, and has not been seen Bound under its present UID.
func LacksMark(pv *v1.PersistentVolume) bool {
	return IsNative(pv) && pv.Annotations[names.SeenBound] != string(pv.UID)
}

// Redated returns a copy of a PV that New made, with another time of provisioning.
func Redated(pv *v1.PersistentVolume, at time.Time) *v1.PersistentVolume {
	pv = pv.DeepCopy()
	pv.Annotations[names.ProvisionedAt] = at.UTC().Format(time.RFC3339)
	return pv
}

// IsRestoredByVelero holds for a claim whose data source may be only its history. Its pod shows whether Velero fills it instead.
func IsRestoredByVelero(claim *v1.PersistentVolumeClaim) bool {
	return metav1.HasLabel(claim.ObjectMeta, "velero.io/restore-name")
}
