package snapshotter

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

var errInUse = errors.New("nothing has been saved yet, since only a btrfs subvolume has a consistent snapshot while it is in use; " +
	"stop the pod, or use a VolumeSnapshotClass with whileInUse: copy")

// take has the node take the snapshot, and records that on the content.
func (s *Snapshotter) take(ctx context.Context, content *snapshot.Content, owner *snapshot.Snapshot, stored snapshot.Stored) error {
	pv, err := s.sourceOf(content, owner)
	if err != nil {
		return err
	}
	place, err := snapshot.Beside(pv)
	if err != nil {
		return err
	}
	if err := s.holdClaim(ctx, owner); err != nil {
		return err
	}
	if place.Base != stored.Base || !place.Is(stored.Place) {
		// The volume was moved while the snapshot waited.
		if err := s.discard(ctx, content, stored, stored.Place); err != nil && !isGone(err) {
			return err
		}
		place.Attempt = stored.Attempt + 1
		stored.Place = place
		return s.store(ctx, content, stored)
	}
	job, err := s.job(pv, owner, stored)
	if err != nil {
		return err
	}
	taken, err := s.run(ctx, content.Name, job, owner)
	if err != nil {
		return fmt.Errorf("cannot take the snapshot on node %s: %w", job.Node, err)
	}
	stored = stored.With(taken)
	klog.FromContext(ctx).Info("Took a snapshot", "snapshot", klog.KObj(owner), "pv", pv.Name, "node", job.Node, "method", stored.Method)
	if stored.Method == task.CopiedInUse {
		s.Events.Eventf(snapshot.Reference(owner), v1.EventTypeWarning, names.ReasonCopiedInUse,
			"Claim %s was in use, and was copied file by file. A database starts from this snapshot only if it was in backup mode", snapshot.ClaimOf(owner))
	}
	return s.store(ctx, content, stored)
}

func (s *Snapshotter) job(pv *v1.PersistentVolume, owner *snapshot.Snapshot, stored snapshot.Stored) (dispatch.Job, error) {
	from, err := volume.Read(pv)
	if err != nil {
		return dispatch.Job{}, err
	}
	node, err := s.cluster.NodeOf(pv)
	if err != nil {
		return dispatch.Job{}, err
	}
	order := &task.Snapshot{
		Of: from.Location, Attempt: stored.Held().Attempt,
		Claim: task.Claim{Namespace: owner.Namespace, Name: snapshot.ClaimOf(owner)}, Name: owner.Name, WhileInUse: task.WaitUntilIdle,
	}
	if class := s.classes.get(cache.ObjectName{Name: snapshot.ClassOf(owner)}); class != nil {
		if copies, err := snapshot.CopiesWhileInUse(class); err != nil {
			return dispatch.Job{}, err
		} else if copies {
			order.WhileInUse = task.CopyAnyway
		}
	}
	inventory := s.Inventories.Of(node)
	job := dispatch.Job{Node: node.Name, Task: task.Task{Snapshot: order}, Bases: inventory.Bases(from.Base)}
	if order.Overcommit = s.overcommitOf(pv); order.Overcommit > 0 {
		job.Bases = append(job.Bases, inventory.AllBases()...)
	}
	return job, nil
}

// overcommitOf is zero, which is no cap, if the volume's class is gone or invalid.
func (s *Snapshotter) overcommitOf(pv *v1.PersistentVolume) float64 {
	if storageClass, err := s.cluster.Classes.Lister().Get(pv.Spec.StorageClassName); err == nil {
		if c, _ := s.Inventories.Classes(storageClass, nil); c != nil {
			return c.Overcommit
		}
	}
	return 0
}

// run first asks for what takes no time, in a lane without copies. That also finds a copy that an earlier leader finished.
func (s *Snapshotter) run(ctx context.Context, contentName string, job dispatch.Job, owner *snapshot.Snapshot) (task.HeldRecord, error) {
	order := *job.Task.Snapshot
	_, order.Copy = s.needsCopy.Load(contentName)
	job.Task.Snapshot, job.Key = &order, fmt.Sprintf("snapshot %v %t", order.Attempt, order.Copy)
	if order.Copy && order.WhileInUse == task.WaitUntilIdle {
		job.Check = func(ctx context.Context) error { return s.checkIdle(ctx, owner) }
	}
	outcome, err := s.Dispatcher.Do(ctx, job)
	switch {
	case err != nil:
		return task.HeldRecord{}, err
	case len(outcome.Held) == 1 && outcome.Held[0].Taken.Method != "":
		s.needsCopy.Delete(contentName)
		return outcome.Held[0], nil
	case order.Copy:
		return task.HeldRecord{}, errors.New("the helper has not told of the copy; check that its image is of the controller's release")
	}
	s.needsCopy.Store(contentName, true)
	return s.run(ctx, contentName, job, owner)
}

func (s *Snapshotter) checkIdle(ctx context.Context, owner *snapshot.Snapshot) error {
	if s.hasOutlivedItsClaim(owner) {
		return nil
	}
	pod, err := s.cluster.PodUsing(ctx, cache.NewObjectName(owner.Namespace, snapshot.ClaimOf(owner)))
	if err == nil && pod != "" {
		return errcode.Code(task.InUse).Errorf("pod %s uses claim %s; %w", pod, snapshot.ClaimOf(owner), errInUse)
	}
	return err
}

// store brings the content to its loop again, for the next step.
func (s *Snapshotter) store(ctx context.Context, content *snapshot.Content, stored snapshot.Stored) error {
	return s.API.PatchContent(ctx, content, stored.Patch())
}
