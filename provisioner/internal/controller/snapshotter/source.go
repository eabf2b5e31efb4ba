package snapshotter

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

func claimOf(wanted *snapshot.Snapshot) cache.ObjectName {
	return cache.NewObjectName(wanted.Namespace, snapshot.ClaimOf(wanted))
}

// volumeAskedOf returns the PV that a new snapshot is to be taken of. Its claim may have gone meanwhile.
func (s *Snapshotter) volumeAskedOf(wanted *snapshot.Snapshot) (*v1.PersistentVolume, error) {
	if pv := s.cluster.VolumeAt(claimOf(wanted), wanted.CreationTimestamp); pv != nil {
		return pv, nil
	}
	return s.volumeOf(wanted.Namespace, snapshot.ClaimOf(wanted))
}

// sourceOf keeps to the volume that the claim had when the snapshot was asked for. A Guard keeps that if the claim goes.
func (s *Snapshotter) sourceOf(content *snapshot.Content, owner *snapshot.Snapshot) (*v1.PersistentVolume, error) {
	claim := claimOf(owner)
	pv := s.cluster.Volume(ptr.Deref(content.Spec.Source.VolumeHandle, ""))
	switch {
	case pv == nil || !s.isOrWasOf(pv, claim):
		return nil, fmt.Errorf("the volume that claim %s had when the snapshot was asked for is gone or is another claim's, "+
			"and nothing has been saved; delete the snapshot", claim.Name)
	case volume.IsMoving(pv):
		return nil, fmt.Errorf("claim %s is being moved; the snapshot is taken afterwards", claim.Name)
	}
	return pv, nil
}

func (s *Snapshotter) isOrWasOf(pv *v1.PersistentVolume, claim cache.ObjectName) bool {
	return volume.IsBoundTo(pv, s.cluster.Claim(claim)) || s.cluster.HasOutlived(pv, claim)
}
