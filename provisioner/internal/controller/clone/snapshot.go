package clone

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

func findSnapshot(ctx context.Context, c *cluster.Cluster, api *snapshot.Client, claim *v1.PersistentVolumeClaim) (*Source, error) {
	if api == nil {
		return nil, errors.New("anynode's snapshots are turned off; set the chart value snapshots.enabled, or remove the data source")
	}
	found, stored, err := api.FindReady(ctx, claim.Namespace, snapshot.NamedBy(claim))
	if errors.Is(err, snapshot.ErrMissing) {
		return nil, fmt.Errorf("%w. %s", err, fromBackup)
	} else if err != nil {
		return nil, err
	}
	if err := checkFits(resource.NewQuantity(stored.Bytes, resource.BinarySI), claim); err != nil {
		return nil, err
	}
	node, err := volume.OnlyNode(stored.Affinity, c.AllNodes())
	if err != nil {
		return nil, err
	}
	return &Source{Snapshot: found.Name, CopiedInUse: stored.Method == task.CopiedInUse, Node: node, Location: stored.Held().Location}, nil
}
