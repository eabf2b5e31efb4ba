package fill

import (
	"context"
	"fmt"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// CheckShares has a helper look for each share on the node, and fails with an UnsuitedError if one is missing.
// What earlier helpers found will not do: most nodes have never been asked, and a share may have been mounted since.
func (f *Filler) CheckShares(ctx context.Context, nodeName string, bases []string) error {
	for _, base := range bases {
		node := f.Inventories.Cluster.Node(nodeName)
		if node == nil {
			return errNodeGone
		}
		scan, err := f.await(ctx, dispatch.Job{
			Node: nodeName, Key: "look for the share " + base, Task: task.Task{Scan: &task.Scan{}}, Bases: f.Inventories.Of(node).AsShares(base),
		})
		if fault := scan.Disks[base].Fault; fault != nil && fault.Cause == task.NoShare {
			return &UnsuitedError{Err: fmt.Errorf("a pod also uses a shared volume: %w", &dispatch.FaultError{Faults: []task.Fault{*fault}})}
		} else if err != nil {
			return fmt.Errorf("cannot tell whether node %s has the share %s, which a pod also uses: %w", nodeName, base, err)
		}
	}
	return nil
}
