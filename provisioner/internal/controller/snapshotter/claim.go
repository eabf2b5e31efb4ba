package snapshotter

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// holdClaim keeps a deleted claim's data until the snapshot has it. The snapshot-controller adds this
// finalizer only with a content of its own making, but takes it off once the snapshot is ready or deleted.
func (s *Snapshotter) holdClaim(ctx context.Context, owner *snapshot.Snapshot) error {
	claim := s.cluster.Claim(claimOf(owner))
	// A claim that is being deleted takes no new finalizer. The Guard then keeps its volume.
	if claim == nil || claim.DeletionTimestamp != nil || slices.Contains(claim.Finalizers, snapshot.SourceFinalizer) {
		return nil
	}
	return s.cluster.PatchClaim(ctx, claim, func(claim *v1.PersistentVolumeClaim) {
		claim.Finalizers = append(claim.Finalizers, snapshot.SourceFinalizer)
	})
}

// releaseClaim is for a snapshot that was deleted just as its claim was held, which the snapshot-controller misses.
func (s *Snapshotter) releaseClaim(ctx context.Context, content *snapshot.Content, name string) error {
	claim, err := s.cluster.Client.CoreV1().PersistentVolumeClaims(content.Spec.VolumeSnapshotRef.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || !slices.Contains(claim.Finalizers, snapshot.SourceFinalizer) ||
		slices.ContainsFunc(s.snapshotsWaitingFor(claim), func(other *snapshot.Snapshot) bool { return !snapshot.IsContentFor(content, other) }) {
		return err
	}
	return s.cluster.PatchClaim(ctx, claim, removeSourceFinalizer)
}

// releaseDeletedClaim lets a claim of anynode's go once no snapshot of it can still be taken. The snapshot-controller
// would keep it for each that is not ready, and so for ever if one has failed or is on a node that is gone.
func (s *Snapshotter) releaseDeletedClaim(ctx context.Context, name cache.ObjectName) error {
	claim, pv := s.cluster.Claim(name), s.cluster.VolumeOf(name)
	if claim == nil || !isHeldAfterDeletion(claim) {
		return nil
	}
	if pv == nil || !volume.IsNative(pv) || len(s.snapshotsWaitingFor(claim)) > 0 {
		return nil
	}
	return s.cluster.PatchClaim(ctx, claim, removeSourceFinalizer)
}

func isHeldAfterDeletion(claim *v1.PersistentVolumeClaim) bool {
	return claim.DeletionTimestamp != nil && slices.Contains(claim.Finalizers, snapshot.SourceFinalizer)
}

func removeSourceFinalizer(claim *v1.PersistentVolumeClaim) {
	claim.Finalizers = without(claim.Finalizers, snapshot.SourceFinalizer)
}

// without never returns nil, so its result in a patch always replaces the list.
func without(finalizers []string, name string) []string {
	return slices.DeleteFunc(append([]string{}, finalizers...), func(f string) bool { return f == name })
}
