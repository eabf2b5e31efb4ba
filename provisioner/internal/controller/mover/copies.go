package mover

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// slowStart is how long a helper may take to start before its job says so.
const slowStart = 20 * time.Second

// order returns a copy that is yet to be reserved on one of these base paths.
func (c Config) order(node *v1.Node, bases []string, name string, claim *v1.PersistentVolumeClaim, of *class.Class) (move.Copy, error) {
	dir, err := of.Dir(name, claim)
	if err != nil {
		return move.Copy{}, err
	}
	affinity, err := volume.Affinity(node, of.NodeAffinityKeys)
	if err != nil {
		return move.Copy{}, err
	}
	narrowed := *of
	narrowed.Paths, narrowed.NodePaths = bases, nil
	job, err := c.Of(node).CreateJob(inventory.Order{Volume: name, Claim: claim, Class: &narrowed, Dir: dir})
	return move.Copy{Order: job.Task.Create, Affinity: affinity}, err
}

// do runs a task to its end. A key tells it from the other tasks of its attempt.
// A helper that is slow to start is an error, and the next call rejoins it.
func (c Config) do(ctx context.Context, nodeName string, attempt task.Attempt, key string, t task.Task) (dispatch.Outcome, error) {
	node, err := c.Cluster.Nodes.Lister().Get(nodeName)
	if err != nil {
		return dispatch.Outcome{}, errNodeGone
	}
	inventory := c.Of(node)
	job := dispatch.Job{
		Node: nodeName, Key: fmt.Sprintf("%s %s for %s/%d", t.Kind(), key, attempt.Job, attempt.Number),
		Task: t, Bases: inventory.Bases(t.BasePaths()...),
	}
	if t.Create != nil {
		job.Bases = append(job.Bases, inventory.AllBases()...)
	}
	for start := time.Now(); ; sleep(ctx, lookEvery) {
		outcome, err := c.Dispatcher.Do(ctx, job)
		pending, isPending := errors.AsType[*dispatch.PendingError](err)
		switch {
		case !isPending:
			return outcome, err
		case ctx.Err() != nil:
			return outcome, ctx.Err()
		case pending.Running:
			start = time.Now()
		case time.Since(start) > slowStart:
			return outcome, err
		}
	}
}

var errNodeGone = errors.New("the node is gone")

func (c Config) estimate(ctx context.Context, node string, attempt task.Attempt, name string, source task.Source) (task.Size, error) {
	outcome, err := c.do(ctx, node, attempt, name, task.Task{Estimate: &source})
	if err != nil {
		return task.Size{}, fmt.Errorf("cannot measure the data on node %s: %w", node, err)
	}
	return outcome.Size, nil
}

// reserve has the node's disks choose a place for the order.
func (c Config) reserve(ctx context.Context, node string, attempt task.Attempt, order task.Create, needs task.Size) (*task.Location, *task.Placement, error) {
	order.Reserve = &task.Reserve{Attempt: attempt, Needs: needs}
	outcome, err := c.do(ctx, node, attempt, order.Volume, task.Task{Create: &order})
	if err != nil {
		return nil, nil, err
	}
	placed := outcome.Placement
	return &task.Location{Volume: order.Volume, Base: order.Bases[placed.Base], Dir: order.Dir, Disk: placed.Disk, Quota: order.Quota}, placed, nil
}

// discardCopy removes a copy that was never committed.
func (c Config) discardCopy(ctx context.Context, claim *v1.ObjectReference, node string, attempt task.Attempt, made move.Copy) error {
	if made.Target != nil {
		err := c.discard(ctx, node, task.Held{Location: *made.Target, Attempt: attempt})
		if err == nil {
			c.tellRemoved(ctx, claim, "unfinished", node, *made.Target)
		}
		return err
	}
	// A helper may have reserved it without being heard, or may yet, on any of the base paths.
	return each(made.Order.Bases, func(_ int, base string) error {
		err := c.discard(ctx, node, task.Held{Location: task.Location{Volume: made.Order.Volume, Base: base, Quota: made.Order.Quota}, Attempt: attempt})
		if dispatch.DiskUnreadable.In(err) {
			// Most likely it took nothing for the same reason, and it must not keep the volume from another node.
			return nil
		}
		return err
	})
}

func (c Config) discard(ctx context.Context, node string, held task.Held) error {
	if _, err := c.do(ctx, node, held.Attempt, path.Join(held.Base, held.Volume), task.Task{Discard: &held}); err != nil {
		return fmt.Errorf("cannot remove the spare copy in %s on node %s: %w", held.Base, node, err)
	}
	return nil
}

func (c Config) tellRemoved(ctx context.Context, claim *v1.ObjectReference, which, node string, at task.Location) {
	dir := path.Join(at.Base, at.Dir)
	klog.FromContext(ctx).Info("Removed a spare copy", "copy", which, "claim", klog.KRef(claim.Namespace, claim.Name), "pv", at.Volume, "node", node, "path", dir)
	c.Events.Eventf(claim, v1.EventTypeNormal, names.ReasonCopyRemoved, "Removed the %s copy of PV %s, %s on node %s", which, at.Volume, dir, node)
}

// isPastHope says whether err tells of a node or disk that is gone, and the job has waited for it long enough.
func (c Config) isPastHope(err error, since time.Time) bool {
	return (errors.Is(err, errNodeGone) || dispatch.DiskGone.In(err)) && time.Since(since) > c.GoneGracePeriod
}

// each runs do for all items at once, so that their tasks share a helper, and returns the first error.
func each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}
