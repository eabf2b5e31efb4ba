package cluster

import (
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
)

// Inventories makes each node's inventory from the caches.
type Inventories struct {
	Cluster *Cluster
	Classes class.Resolver
}

// Of returns the node's inventory as of now.
func (i Inventories) Of(node *v1.Node) *inventory.Inventory {
	return inventory.New(node, i.Cluster.VolumesOn(node), i.Cluster.ClassesOn(node, i.Classes)).WithHistory(&i.Cluster.Mounts)
}
