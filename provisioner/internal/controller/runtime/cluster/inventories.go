package cluster

import (
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// Inventories makes each node's inventory from the caches.
type Inventories struct {
	Cluster *Cluster
	Classes class.Resolver
}

// Of returns the node's inventory as of now. Invalid classes are left out, and those that
// exclude the node, since the kubelet would make their base paths there.
func (i Inventories) Of(node *v1.Node) *inventory.Inventory {
	var classes []*class.Class
	for _, storageClass := range i.Cluster.AllClasses() {
		if c, err := i.Classes(storageClass, nil); err == nil && c != nil && nodefit.InTopology(node, storageClass.AllowedTopologies) {
			classes = append(classes, c)
		}
	}
	return inventory.New(node, i.Cluster.VolumesOn(node), classes)
}
