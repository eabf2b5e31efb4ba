package provision

import (
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
)

// companions returns the keys of the creates that the claim's pod needs as well. In one
// helper they are in time for the scheduler's first look, and in two they cost the pod a second.
func (c *Creator) companions(r request) (keys []string) {
	for _, claim := range nodepick.Companions(c.Cluster, r.PVC, r.SelectedNode) {
		storageClass, err := c.Cluster.Classes.Lister().Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
		if err != nil || claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil {
			continue
		}
		if served, _ := c.Classes(storageClass, claim); served != nil {
			keys = append(keys, inventory.CreateKey("pvc-"+string(claim.UID)))
		}
	}
	return keys
}
