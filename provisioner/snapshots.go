package provisioner

import (
	"errors"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/snapshotter"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// snapshotAPI is nil while snapshots are off.
func (c *controllers) snapshotAPI() *snapshot.Client {
	if !c.options.snapshots {
		return nil
	}
	return &snapshot.Client{SnapshotV1Interface: c.snapshots}
}

func (c *controllers) addSnapshots() error {
	if !c.options.snapshots {
		return nil
	}
	snapshots, err := snapshotter.New(snapshotter.Config{
		API: *c.snapshotAPI(), Inventories: c.inventories, Dispatcher: c.dispatcher, Filler: c.filler, Events: c.events,
		Taker: c.taker, GracePeriod: c.options.goneGracePeriod,
	})
	return errors.Join(c.add(snapshots, err), c.registry.Register(snapshots))
}

// sourceGuards keep a deleted claim's volume for the copies that were asked of it.
func (c *controllers) sourceGuards() []reclaim.Guard {
	guards := []reclaim.Guard{clone.Guard{Cluster: c.cluster}.Check}
	if api := c.snapshotAPI(); api != nil {
		guards = append(guards, snapshotter.Guard{API: *api, View: c.cluster.View}.Check)
	}
	return guards
}
