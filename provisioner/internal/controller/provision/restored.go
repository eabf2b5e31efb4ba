package provision

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// checkNoneRestored keeps a workload from starting empty beside the PV that a backup has brought back for its claim.
// Whether that data is still wanted, only an admin knows. A claim with a data source has said what it wants.
func (c *Creator) checkNoneRestored(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	if dataSourceOf(claim) != nil {
		return nil
	}
	for _, pv := range c.Cluster.AllVolumes() {
		if restored, err := c.wasRestoredFor(ctx, pv, claim); err != nil {
			return err
		} else if restored {
			return errcode.Restored.Errorf("PV %s was restored from a backup for a claim of this name; to give it to this claim, run: "+
				`kubectl patch pv %[1]s -p '{"spec":{"claimRef":{"uid":null}}}'. To start empty and keep its data, run: `+
				`kubectl patch pv %[1]s -p '{"metadata":{"annotations":{"%s":"%s"}},"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`,
				pv.Name, names.SeenBound, pv.UID)
		}
	}
	return nil
}

func (c *Creator) wasRestoredFor(ctx context.Context, pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) (bool, error) {
	switch ref := pv.Spec.ClaimRef; {
	case ref == nil || ref.Name != claim.Name || ref.Namespace != claim.Namespace || ref.UID == claim.UID:
		return false, nil
	case kept.HasBegun(pv):
		// Its claim had been deleted before the backup was made.
		return false, nil
	case volume.IsNative(pv) && !metav1.HasAnnotation(pv.ObjectMeta, names.SeenBound):
		// A slow API server can make a new PV look restored by the clock.
		return false, nil
	}
	return c.Restored(ctx, pv)
}
