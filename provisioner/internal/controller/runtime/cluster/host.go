package cluster

import (
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// HostOf returns the node for a helper that works on the PV's directory where it is: its own node, or one that may have its share.
// What rests on the data being on one node asks NodeOf, which refuses a shared PV.
func (c *Cluster) HostOf(pv *v1.PersistentVolume) (*v1.Node, error) {
	if volume.IsShared(pv) {
		return c.Shares.Pick(pv, pv.Annotations[names.BasePath], c.AllNodes())
	}
	return c.NodeOf(pv)
}
