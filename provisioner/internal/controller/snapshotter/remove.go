package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// remove lets a deleted content go, once no snapshot has a use for it and its data is dealt with.
func (s *Snapshotter) remove(ctx context.Context, content *snapshot.Content, owner *snapshot.Snapshot) error {
	// The snapshot-controller holds its mark back while a claim waits to be filled from the snapshot.
	wanted := owner != nil && !metav1.HasAnnotation(content.ObjectMeta, snapshot.BeingDeleted)
	if wanted || !slices.Contains(content.Finalizers, snapshot.ContentFinalizer) {
		return nil
	}
	// Without the annotation, the content was written by hand and has never had data.
	if metav1.HasAnnotation(content.ObjectMeta, names.Snapshot) {
		if err := s.removeData(ctx, content); err != nil {
			return err
		}
	}
	return s.API.PatchContent(ctx, content, snapshot.Patch{Finalizers: without(content.Finalizers, snapshot.ContentFinalizer)})
}

func (s *Snapshotter) removeData(ctx context.Context, content *snapshot.Content) error {
	stored, err := snapshot.Read(content)
	if err != nil {
		return err
	}
	s.Taker.Forget(stored.Name)
	if err := s.releaseClaim(ctx, content, stored.Claim); err != nil {
		return err
	}
	if stored.Spare != nil {
		if err := s.discardSpare(ctx, content, stored); err != nil {
			return err
		}
	}
	if stored.IsTaken() && content.Spec.DeletionPolicy != snapshot.Delete || stored.IsShared(content, s.contents.all()) {
		return nil
	}
	switch err := s.discard(ctx, content, stored, stored.Place); {
	case err == nil:
	case !isGone(err):
		return fmt.Errorf("cannot remove the snapshot from node %s: %w", stored.Node, err)
	case time.Since(content.DeletionTimestamp.Time) < s.GracePeriod:
		return fmt.Errorf("the snapshot's node or disk is gone (%w); unless it is back by %s, the snapshot is dropped without its data",
			err, content.DeletionTimestamp.Add(s.GracePeriod).UTC().Format(time.RFC3339))
	default:
		s.Events.Eventf(&content.Spec.VolumeSnapshotRef, v1.EventTypeWarning, names.ReasonSnapshotDropped, "Dropped the snapshot without its data, %s in %s "+
			"on node %s. If that disk comes back, see: kubectl anynode snapshots", stored.Name, stored.Base, stored.Node)
	}
	return nil
}

// discard removes the snapshot from its disk, finished or not, and keeps a late helper from making it again.
func (s *Snapshotter) discard(ctx context.Context, content *snapshot.Content, stored snapshot.Stored, place snapshot.Place) error {
	node, err := volume.OnlyNode(place.Affinity, s.cluster.AllNodes())
	if err != nil {
		return err
	}
	_, err = s.Dispatcher.Do(ctx, dispatch.Job{
		Node: node.Name, Key: fmt.Sprint("discard ", stored.Name, " ", place.Attempt),
		Task: task.Task{Discard: new(place.Holding(stored.Name))}, Bases: s.Inventories.Of(node).Bases(place.Base),
		Check: func(ctx context.Context) error {
			live, err := s.API.VolumeSnapshotContents().Get(ctx, content.Name, metav1.GetOptions{})
			if err == nil && live.Spec.DeletionPolicy != content.Spec.DeletionPolicy {
				return errors.New("its deletionPolicy has just been changed")
			}
			return err
		},
	})
	if err != nil || !stored.IsTaken() {
		return err
	}
	owner := content.Spec.VolumeSnapshotRef
	klog.FromContext(ctx).Info("Removed a snapshot's files", "snapshot", klog.KRef(owner.Namespace, owner.Name),
		"claim", klog.KRef(owner.Namespace, stored.Claim), "handle", stored.Name, "node", node.Name, "path", place.Base)
	s.Events.Eventf(node, v1.EventTypeNormal, names.ReasonSnapshotRemoved, "Removed %s from %s, which was snapshot %s/%s of claim %s",
		stored.Name, place.Base, owner.Namespace, owner.Name, stored.Claim)
	return nil
}

// isGone has the meaning that it has for a PV: a node that is down, or a disk that fails, is not gone.
func isGone(err error) bool {
	return errors.Is(err, volume.ErrNoNode) || dispatch.DiskGone.In(err)
}
