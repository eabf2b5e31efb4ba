// Package reclaim removes the data of released PVs. It is the only way in which the controller removes the directory
// that a PV points to, so the rules that guard it are all here. Spare copies, snapshots and empty orphans have no PV,
// and are removed by packages fill, clone, snapshotter and orphan.
package reclaim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Removal is the task that removes a PV's data, and the node to run it on.
type Removal struct {
	Node *v1.Node
	Task task.Task
	// Shared says that the data is on a shared filesystem, so that another node would do as well.
	Shared bool
}

// Directory is what the removal takes from the PV.
func (r Removal) Directory(pv *v1.PersistentVolume) volume.Directory {
	dir := volume.DirectoryOf(pv, r.Node)
	dir.Record.Shared = r.Shared
	return dir
}

// Planner returns the removal of a PV, or why its data must not be touched.
// An error that wraps volume.ErrNoNode starts the grace period.
type Planner func(*v1.PersistentVolume) (Removal, error)

// Native is the Planner of the PVs that anynode made.
func Native(c *cluster.Cluster) Planner {
	return func(pv *v1.PersistentVolume) (Removal, error) {
		v, err := volume.Read(pv)
		if err != nil {
			return Removal{}, errcode.UnreadablePV.Wrap(err)
		}
		node, err := c.HostOf(pv)
		if err != nil {
			return Removal{}, fmt.Errorf("it was made on node %s, and %w", v.Node, err)
		}
		return Removal{Node: node, Task: task.Task{Delete: &v.Location}, Shared: v.Shared}, nil
	}
}

// Guard says why a PV's data must be kept, beyond the rules of this package.
type Guard func(context.Context, *v1.PersistentVolume) error

// Deleter removes the data of released PVs.
type Deleter struct {
	Cluster    *cluster.Cluster
	Plan       Planner
	Guards     []Guard
	Removals   *Removals
	Dispatcher *dispatch.Dispatcher
	Events     record.EventRecorder
	// GracePeriod is how long a node or disk must be gone before its released PVs are dropped.
	GracePeriod time.Duration
}

// Delete removes the PV's data. When it returns nil, the library deletes the PV.
// An error's text becomes an event on the PV.
func (d *Deleter) Delete(ctx context.Context, pv *v1.PersistentVolume) error {
	err := d.removeData(ctx, pv)
	var pending *dispatch.PendingError
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case isGone(err):
		err = d.dropAfterGrace(ctx, pv, err)
	case err != nil && !errors.As(err, &pending) && !errors.Is(err, ErrNotDue):
		if patchErr := endGrace(ctx, d.Cluster, pv); patchErr != nil {
			err = fmt.Errorf("%w (%w)", err, patchErr)
		}
	}
	return err
}

func (d *Deleter) removeData(ctx context.Context, pv *v1.PersistentVolume) error {
	path := volume.PathOf(pv)
	// The live check decides. This one gives the event without queueing behind a helper.
	if volume.AwaitsClaim(pv) {
		return fmt.Errorf("keeping %s: %w", path, awaitsClaimError(pv))
	}
	removal, err := d.Plan(pv)
	if err != nil {
		return fmt.Errorf("cannot delete %s: %w", path, err)
	}
	_, err = d.Dispatcher.Do(ctx, dispatch.Job{
		Node:    removal.Node.Name,
		Key:     keyOf(pv),
		Task:    removal.Task,
		Bases:   basesOf(d.Cluster, removal),
		Expires: true,
		Check: func(ctx context.Context) error {
			return d.Removals.watch(pv, removal, func() error { return d.check(ctx, pv, removal) })
		},
	})
	if err != nil {
		return fmt.Errorf("cannot delete %s on node %s: %w", path, removal.Node.Name, err)
	}
	if d.Removals.isWantedAgain(pv) {
		// The PV stays, with the warning that its data has gone.
		return ErrNotDue
	}
	return nil
}

func keyOf(pv *v1.PersistentVolume) string {
	return "delete " + pv.Name + " " + string(pv.UID)
}

// nameIn is the reverse of keyOf.
func nameIn(key string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(key, "delete "), " ")
	return name
}

func basesOf(c *cluster.Cluster, removal Removal) []task.Base {
	if removal.Task.Delete != nil {
		// It names its own disk, which saves reading every PV of the node for each delete.
		return []task.Base{{Path: removal.Task.Delete.Base}}
	}
	onNode := inventory.New(removal.Node, c.VolumesOn(removal.Node), nil).WithHistory(&c.Mounts)
	if removal.Shared {
		return onNode.AsShares(removal.Task.BasePaths()...)
	}
	return onNode.Bases(removal.Task.BasePaths()...)
}
