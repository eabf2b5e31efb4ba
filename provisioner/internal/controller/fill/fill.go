// Package fill is the one way to give a volume a disk and its files: for a new claim, a clone or
// a restore, an import, a move, a rollback, and a snapshot that is carried off its node.
//
// Plan checks that the node can take the volume. Reserve has the node's disks choose a place, Copy makes
// that equal to a source, and NewPV describes it. Commit or Discard ends a job's hold on it. Each step can be
// repeated, and none keeps state: the caller stores what it needs, in a journal or in its own object.
package fill

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// slowStart is how long a helper may take to start before its job says so.
const slowStart = 20 * time.Second

// Filler does the steps. It is safe for concurrent use.
type Filler struct {
	Inventories cluster.Inventories
	Dispatcher  *dispatch.Dispatcher
	Transfers   *transfer.Runner
	Events      record.EventRecorder
	// Mark, if set, adapts a new PV to the provisioner that anynode replaces.
	Mark func(*v1.PersistentVolume, *storagev1.StorageClass, *v1.Node)
	// GoneGracePeriod is how long a node or a disk that is gone is waited for.
	GoneGracePeriod time.Duration
	// BytesPerSecond limits each Pass that is Limited. Zero is no limit.
	BytesPerSecond int64
}

// Work is the copies that one job makes on one node.
type Work struct {
	// Attempt is zero for a clone, whose copy is an unfinished volume like any other.
	Attempt task.Attempt
	Node    string
	Parts   []Part
	// Moves says that the sources are removed afterwards, so that no copy may be on a less lasting medium.
	Moves bool
	// OnProgress, if set, is called every few seconds during Reserve and Copy, and not after they have returned.
	OnProgress func(Progress)
}

// Part is one copy.
type Part struct {
	// Name is the source's in a message, such as "claim data".
	Name string
	// About gets the events.
	About *v1.ObjectReference
	From  transfer.Source
	move.Copy
	// leaves is the source's medium, once it has been measured for a move.
	leaves task.Medium
}

func (w Work) target(part Part) task.Held {
	return task.Held{Location: *part.Target, Attempt: w.Attempt}
}

var errNodeGone = errors.New("the node is gone")

// Do runs a job's task to its end. The key tells it from the other tasks of its kind and attempt.
// A helper that is slow to start is a *dispatch.PendingError, and the next call rejoins it.
func (f *Filler) Do(ctx context.Context, node string, attempt task.Attempt, key string, t task.Task) (dispatch.Outcome, error) {
	job, err := f.job(node, attempt, key, t)
	if err != nil {
		return dispatch.Outcome{}, err
	}
	return f.await(ctx, job)
}

func (f *Filler) job(nodeName string, attempt task.Attempt, key string, t task.Task) (dispatch.Job, error) {
	node, err := f.Inventories.Cluster.Nodes.Lister().Get(nodeName)
	if err != nil {
		return dispatch.Job{}, errNodeGone
	}
	inventory := f.Inventories.Of(node)
	job := dispatch.Job{
		Node: nodeName, Key: fmt.Sprintf("%s %s for %s/%d", t.Kind(), key, attempt.Job, attempt.Number),
		Task: t, Bases: inventory.Bases(t.BasePaths()...),
	}
	if t.Create != nil {
		// Another base path on the same filesystem may have promised its room.
		job.Beside, job.Others = inventory.Beside(t.BasePaths()...), inventory.AllBases
	}
	return job, nil
}

func (f *Filler) await(ctx context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	for start := time.Now(); ; loop.Sleep(ctx, loop.LookEvery) {
		outcome, err := f.Dispatcher.Do(ctx, job)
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

// GracePeriodExpired says whether err tells of a node or a disk that is gone, and has been waited for long enough.
func (f *Filler) GracePeriodExpired(err error, since time.Time) bool {
	isGone := errors.Is(err, errNodeGone) || dispatch.DiskGone.In(err)
	return isGone && time.Since(since) > f.GoneGracePeriod
}
