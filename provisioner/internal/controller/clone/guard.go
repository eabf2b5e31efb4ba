package clone

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
)

// Guard keeps a released volume until the clones of it that a pod has asked for are made. A finalizer on the claim
// cannot do that alone: a claim that is being deleted takes no new one, and another may go before its copy begins.
type Guard struct{ Cluster *cluster.Cluster }

// Check says why the PV's data must stay.
func (g Guard) Check(_ context.Context, pv *v1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	for _, claim := range g.Cluster.ClaimsIn(ref.Namespace) {
		if SourceName(claim) != ref.Name || !g.isDue(claim) {
			continue
		}
		if meant := g.Cluster.VolumeAt(cache.NewObjectName(ref.Namespace, ref.Name), claim.CreationTimestamp); meant != nil && meant.Name == pv.Name {
			return errcode.StillWanted.Errorf("a clone was asked of it, claim %s/%s, so the data is kept until that is made, or is deleted",
				claim.Namespace, claim.Name)
		}
	}
	return nil
}

// isDue also counts a clone that is between two nodes, by its pod.
func (g Guard) isDue(claim *v1.PersistentVolumeClaim) bool {
	if claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil {
		return false
	}
	return metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnSelectedNode) || len(g.Cluster.PodsAwaiting(claim)) > 0
}
