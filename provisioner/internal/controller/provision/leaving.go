package provision

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// maxLeaving keeps a request short while a whole namespace is being emptied.
const maxLeaving = 32

// leaving returns the node's volumes that should not count as the claim's siblings,
// because their own claims are deleted. The list is cut short, so the likeliest siblings
// come first: an earlier volume of the same claim name, and those with the same labels.
func (c *Creator) leaving(node *v1.Node, claim *v1.PersistentVolumeClaim) []string {
	if inventory.SiblingGroup(claim) == "" {
		return nil
	}
	var leaving []string
	for _, pv := range c.Cluster.VolumesOn(node) {
		switch ref := pv.Spec.ClaimRef; {
		case ref == nil || ref.Namespace != claim.Namespace || !c.isLeaving(pv):
		case ref.Name == claim.Name || inventory.SiblingGroup(kept.Claim(pv)) == inventory.SiblingGroup(claim):
			leaving = slices.Insert(leaving, 0, pv.Name)
		default:
			leaving = append(leaving, pv.Name)
		}
	}
	return leaving[:min(len(leaving), maxLeaving)]
}

// isLeaving goes by the claim, since the PV's phase lags behind it.
func (c *Creator) isLeaving(pv *v1.PersistentVolume) bool {
	ref := pv.Spec.ClaimRef
	if pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete && !kept.Is(pv) || ref.UID == "" {
		return false
	}
	claim, err := c.Cluster.Claims.Lister().PersistentVolumeClaims(ref.Namespace).Get(ref.Name)
	if err == nil && (claim.UID == ref.UID || claim.Spec.VolumeName == pv.Name) {
		return claim.DeletionTimestamp != nil
	}
	return !volume.AwaitsClaim(pv)
}
