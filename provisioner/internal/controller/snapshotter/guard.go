package snapshotter

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Guard keeps a released volume until the snapshots that were asked of it are taken. A finalizer on the claim cannot
// do that alone: a claim that is being deleted takes no new one, and another may go before it has been given one.
type Guard struct {
	API  snapshot.Client
	View *state.View
}

// Check says why the PV's data must stay. It reads live, since a snapshot may be younger than a cache.
func (g Guard) Check(ctx context.Context, pv *v1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	if ref == nil || !volume.IsNative(pv) {
		return nil
	}
	list, err := g.API.VolumeSnapshots(ref.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil // The cluster lacks the CRDs.
	} else if err != nil {
		return fmt.Errorf("look for snapshots that wait for it: %w", err)
	}
	for i := range list.Items {
		wanted := &list.Items[i]
		if !isAskedOf(wanted, ref.Name) {
			continue
		}
		if waits, err := g.waitsFor(ctx, wanted, pv); err != nil {
			return err
		} else if waits {
			return errcode.StillWanted.Errorf("snapshot %s/%s was asked of it and has not been taken, so the data is kept until it is, or is deleted; "+
				"see: kubectl anynode explain volumesnapshot/%[2]s -n %[1]s", wanted.Namespace, wanted.Name)
		}
	}
	return nil
}

func (g Guard) waitsFor(ctx context.Context, wanted *snapshot.Snapshot, pv *v1.PersistentVolume) (bool, error) {
	content, err := g.API.VolumeSnapshotContents().Get(ctx, snapshot.ContentName(wanted), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		meant := g.View.VolumeAt(cache.NewObjectName(wanted.Namespace, snapshot.ClaimOf(wanted)), wanted.CreationTimestamp)
		return meant != nil && meant.Name == pv.Name, nil
	} else if err != nil {
		return false, fmt.Errorf("read the content of snapshot %s: %w", wanted.Name, err)
	}
	return ptr.Deref(content.Spec.Source.VolumeHandle, "") == pv.Name && needsSource(content), nil
}

// isAskedOf says whether the snapshot names the claim, is still wanted, and is not ready.
func isAskedOf(wanted *snapshot.Snapshot, claim string) bool {
	return snapshot.ClaimOf(wanted) == claim && wanted.DeletionTimestamp == nil && !snapshot.IsReady(wanted)
}

// needsSource says whether the content's snapshot may yet be taken.
func needsSource(content *snapshot.Content) bool {
	stored, err := snapshot.Read(content)
	return err == nil && !stored.IsTaken() && stored.Failure == ""
}
