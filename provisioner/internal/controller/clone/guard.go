package clone

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
)

// Guard keeps a released volume until its clones are made, also those that no pod uses yet: their owner may take them for copies.
// A finalizer on the claim cannot do that alone: a claim that is being deleted takes no new one, and another may go before its copy begins.
type Guard struct{ Cluster *cluster.Cluster }

// Check says why the PV's data must stay.
func (g Guard) Check(_ context.Context, pv *v1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	for _, claim := range g.Cluster.ClaimsIn(ref.Namespace) {
		isDue := claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil
		if SourceName(claim) != ref.Name || !isDue {
			continue
		}
		if meant := g.Cluster.VolumeAt(cache.NewObjectName(ref.Namespace, ref.Name), claim.CreationTimestamp); meant != nil && meant.Name == pv.Name {
			return errcode.StillWanted.Errorf("a clone was asked of it, claim %s/%s, so the data is kept until that is made, or is deleted",
				claim.Namespace, claim.Name)
		}
	}
	return nil
}
