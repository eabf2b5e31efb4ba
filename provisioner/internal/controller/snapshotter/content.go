package snapshotter

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// bindPatience is far longer than a snapshot-controller takes to bind a content.
const bindPatience = 20 * time.Second

var errNoController = errcode.NoSnapshotController.Errorf("no snapshot-controller has bound the snapshot to its content, so nothing has been saved; " +
	"install the one from kubernetes-csi/external-snapshotter")

// reconcileContent takes the next step for a content of anynode's that is not ready, must leave its disk, or is deleted.
func (s *Snapshotter) reconcileContent(ctx context.Context, name string) error {
	content := s.contents.get(cache.ObjectName{Name: name})
	if content == nil || content.Spec.Driver != names.Provisioner || s.isAtRest(content) {
		return nil
	}
	// Both are read live, since data is removed and a claim is held on their word.
	content, err := s.API.VolumeSnapshotContents().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	owner, err := s.liveSnapshot(ctx, content)
	if err != nil {
		return err
	}
	switch stored, _ := snapshot.Read(content); { // One that cannot be read is not taken, and the steps say why.
	case content.DeletionTimestamp != nil:
		return s.settle(ctx, content, s.remove(ctx, content, owner))
	case snapshot.AwaitedHandle(content) != "":
		return s.settle(ctx, content, s.link(ctx, content, snapshot.AwaitedHandle(content)))
	case stored.IsTaken() && s.isLost(stored):
		return s.showLoss(ctx, content, owner, stored)
	case !snapshot.IsContentReady(content):
		return s.settle(ctx, content, s.complete(ctx, content, owner))
	}
	// The snapshot is sound where it is, so what holds up its move is no error in its status.
	err = s.carry(ctx, content)
	if pending, isPending := errors.AsType[*dispatch.PendingError](err); isPending && (pending.Running || pending.Healthy) {
		s.contentLoop.AddAfter(name, rejoinInterval)
		return nil
	} else if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
		s.Events.Event(&content.Spec.VolumeSnapshotRef, v1.EventTypeWarning, names.ReasonMoveWaiting, errcode.Labelled(err).Error())
	}
	return err
}

// liveSnapshot returns the snapshot that the content is bound to, or nil if there is none.
func (s *Snapshotter) liveSnapshot(ctx context.Context, content *snapshot.Content) (*snapshot.Snapshot, error) {
	ref := content.Spec.VolumeSnapshotRef
	owner, err := s.API.VolumeSnapshots(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !snapshot.IsContentFor(content, owner) {
		return nil, nil
	}
	return owner, err
}

// complete brings a content one step nearer to being ready.
func (s *Snapshotter) complete(ctx context.Context, content *snapshot.Content, owner *snapshot.Snapshot) error {
	stored, err := snapshot.Read(content)
	switch {
	case err != nil:
		return err
	case stored.IsTaken():
		// An adopted content starts here, and so does one that was restored from a backup without its status.
		return s.API.SetStatus(ctx, content, stored.Status())
	case owner == nil || owner.DeletionTimestamp != nil:
		// Whatever the policy, there is no data to retain, and nobody is left to wait for it.
		return s.API.VolumeSnapshotContents().Delete(ctx, content.Name, *metav1.NewPreconditionDeleteOptions(string(content.UID)))
	case stored.Failure != "":
		return s.cleanUpFailed(ctx, content, stored)
	case snapshot.StatusOf(content).ReadyToUse == nil || snapshot.StatusOf(content).Error != nil:
		// The snapshot-controller binds a content at once only if that has a status. An error there would say that it has failed.
		return s.API.SetStatus(ctx, content, snapshot.ContentStatus{ReadyToUse: new(false)})
	case snapshot.ContentOf(owner) == content.Name:
		return s.take(ctx, content, owner, stored)
	}
	// Without that controller nothing would delete the content with its snapshot, so the data would stay unseen.
	if left := bindPatience - time.Since(content.CreationTimestamp.Time); left > 0 {
		s.contentLoop.AddAfter(content.Name, left)
		return nil
	}
	return errNoController
}
