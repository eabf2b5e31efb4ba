package switcher

import (
	"context"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// SelectedNodes corrects, at start-up, the claims that an earlier release has moved and left naming their former node.
type SelectedNodes struct{ Cluster *cluster.Cluster }

// Run works until ctx ends.
func (s SelectedNodes) Run(ctx context.Context) {
	stale := loop.New("selected nodes", s.correct)
	for _, pv := range s.Cluster.AllVolumes() {
		if s.staleClaimOf(pv) != nil {
			stale.Add(pv.Name)
		}
	}
	stale.Run(ctx, 1)
}

func (s SelectedNodes) staleClaimOf(pv *v1.PersistentVolume) *v1.PersistentVolumeClaim {
	if pv == nil || !volume.IsNative(pv) || volume.IsMoving(pv) {
		return nil
	}
	claim := s.Cluster.ClaimOf(pv)
	if claim == nil || !selectsAnother(claim, pv.Annotations[names.Node]) {
		return nil
	}
	// A PV's annotation is only for people, so its affinity must agree.
	if node, err := s.Cluster.NodeOf(pv); err != nil || node.Name != pv.Annotations[names.Node] {
		return nil
	}
	return claim
}

func (s SelectedNodes) correct(ctx context.Context, name string) error {
	pv := s.Cluster.Volume(name)
	if claim := s.staleClaimOf(pv); claim != nil {
		return selectNode(ctx, s.Cluster, claim, pv.Annotations[names.Node])
	}
	return nil
}

func selectsAnother(claim *v1.PersistentVolumeClaim, node string) bool {
	selected := claim.Annotations[storagehelpers.AnnSelectedNode]
	return selected != "" && selected != node
}

// selectNode corrects the node that the scheduler once wrote on the claim. When a node goes, clean-up controllers delete the claims that name it.
func selectNode(ctx context.Context, c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node string) error {
	if !selectsAnother(claim, node) {
		return nil
	}
	return c.PatchClaim(ctx, claim, func(claim *v1.PersistentVolumeClaim) { claim.Annotations[storagehelpers.AnnSelectedNode] = node })
}
