package snapshotter

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// A snapshot that has been taken is ready for as long as its node exists. One that stayed ready
// without it would pass for a backup, and be kept by a schedule in the place of one that can be restored.

func (s *Snapshotter) isLost(stored snapshot.Stored) bool {
	if node := s.cluster.Node(stored.Node); node != nil && volume.Matcher(stored.Affinity)(node) {
		return false
	}
	_, err := volume.OnlyNode(stored.Affinity, s.cluster.AllNodes())
	return errors.Is(err, volume.ErrNoNode)
}

// isAtRest says, by the caches, whether the content's snapshot is taken, may stay where it is, and has the status that it should.
func (s *Snapshotter) isAtRest(content *snapshot.Content) bool {
	stored, err := snapshot.Read(content)
	switch {
	case content.DeletionTimestamp != nil:
		return false
	case err != nil || !stored.IsTaken():
		return snapshot.IsContentReady(content)
	case s.isLost(stored):
		ref := content.Spec.VolumeSnapshotRef
		return showsLoss(content) && !claimsToBeReady(s.snapshots.get(cache.NewObjectName(ref.Namespace, ref.Name)), content)
	}
	return snapshot.IsContentReady(content) && !s.mustBeCarried(content)
}

func showsLoss(content *snapshot.Content) bool {
	return !snapshot.IsContentReady(content) && snapshot.StatusOf(content).Error != nil
}

func claimsToBeReady(owner *snapshot.Snapshot, content *snapshot.Content) bool {
	return owner != nil && snapshot.IsContentFor(content, owner) && snapshot.IsReady(owner)
}

// showLoss also writes to the VolumeSnapshot, which may be nil, since the snapshot-controller copies a content's status only until it is ready.
func (s *Snapshotter) showLoss(ctx context.Context, content *snapshot.Content, owner *snapshot.Snapshot, stored snapshot.Stored) error {
	cause := errcode.NodeGone.Errorf("the snapshot is on node %s, which is gone; it is ready again once a node has %s, and otherwise delete it",
		stored.Node, volume.DescribeAffinity(stored.Affinity))
	failure := &snapshot.Failure{Time: new(metav1.Now()), Message: new(errcode.Labelled(cause).Error())}
	if !showsLoss(content) {
		status := stored.Status()
		status.ReadyToUse, status.Error = new(false), failure
		if err := s.API.SetStatus(ctx, content, status); err != nil {
			return err
		}
		s.warn(&content.Spec.VolumeSnapshotRef, cause)
	}
	if !claimsToBeReady(owner, content) {
		return nil
	}
	return s.API.SetUnready(ctx, owner, failure)
}
