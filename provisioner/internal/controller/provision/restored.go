package provision

import (
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// checkNoneRestored keeps a workload from starting empty beside the PV that a backup has brought back for its claim.
// Whether that data is still wanted, only an admin knows. A claim with a data source has said what it wants.
func (c *Creator) checkNoneRestored(claim *v1.PersistentVolumeClaim) error {
	if dataSourceOf(claim) != nil {
		return nil
	}
	for _, pv := range c.Cluster.AllVolumes() {
		if wasRestoredFor(pv, claim) {
			return errcode.Restored.Errorf("PV %s was restored from a backup for a claim of this name; to give it to this claim, run: "+
				`kubectl patch pv %[1]s -p '{"spec":{"claimRef":{"uid":null}}}'. To start empty and keep its data, run: `+
				`kubectl patch pv %[1]s -p '{"metadata":{"annotations":{"%s":"%s"}},"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`,
				pv.Name, names.SeenBound, pv.UID)
		}
	}
	return nil
}

// wasRestoredFor goes by the PV's mark alone, since a slow API server can make a new PV look restored by the clock.
func wasRestoredFor(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	ref := pv.Spec.ClaimRef
	if ref == nil || ref.Name != claim.Name || ref.Namespace != claim.Namespace {
		return false
	}
	mark := pv.Annotations[names.SeenBound]
	// A kept volume's claim had been deleted before the backup was made.
	return mark != "" && mark != string(pv.UID) && !kept.HasBegun(pv)
}
