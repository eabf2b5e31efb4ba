package provision

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// withKeptSpace adds to a NoRoom error how much the node's kept volumes hold, since an admin can free that by purging them.
func (c *Creator) withKeptSpace(node *v1.Node, err error) error {
	if !dispatch.HasCause(err, task.NoRoom) {
		return err
	}
	var held resource.Quantity
	for _, pv := range c.Cluster.VolumesOn(node) {
		if kept.Waits(pv) {
			held.Add(*pv.Spec.Capacity.Storage())
		}
	}
	if held.IsZero() {
		return err
	}
	return fmt.Errorf("%w. Kept volumes of deleted claims hold %s on this node; list them with: kubectl anynode volumes -A, "+
		"and free one with: kubectl anynode purge", err, &held)
}
