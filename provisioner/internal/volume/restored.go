package volume

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// restoreGap is far longer than one try to save a new PV takes. A skewed
// clock errs on the safe side: the PV is kept until it has been Bound.
const restoreGap = 30 * time.Second

// AwaitsClaim says whether the PV was restored from a backup and has not been
// Bound since. Such a PV turns Released although nobody deleted its claim.
func AwaitsClaim(pv *v1.PersistentVolume) bool {
	v, err := Read(pv)
	// The mark is the PV's UID, so one that a backup brought along does not count.
	return err == nil && pv.CreationTimestamp.Sub(v.ProvisionedAt) > restoreGap &&
		pv.Annotations[names.SeenBound] != string(pv.UID)
}

// Redated returns a copy of a PV that New made, with another time of provisioning.
func Redated(pv *v1.PersistentVolume, at time.Time) *v1.PersistentVolume {
	pv = pv.DeepCopy()
	pv.Annotations[names.ProvisionedAt] = at.UTC().Format(time.RFC3339)
	return pv
}
