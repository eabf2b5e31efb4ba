package keeper

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Hold is called before each delete of a released PV, and starts its keepDeleted
// period if it has one. The delete may go on only if Hold returns false and no error.
func (k *Keeper) Hold(ctx context.Context, pv *v1.PersistentVolume) (held bool, err error) {
	// A PV that was restored from a backup gets no period, since nobody
	// deleted its claim. The delete itself refuses it, and says why.
	if pv.Spec.ClaimRef == nil || kept.HasBegun(pv) || volume.AwaitsClaim(pv) {
		return false, nil
	}
	storageClass, err := k.liveClass(ctx, pv.Spec.StorageClassName)
	if err != nil {
		return false, err
	}
	period, err := kept.Period(pv, storageClass)
	if err != nil {
		return false, k.holdUndecided(ctx, pv, storageClass, err)
	} else if period == 0 {
		return false, nil
	}
	until := time.Now().Add(period).UTC().Format(time.RFC3339)
	err = k.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
		kept.Record(pv, storageClass, nil)
		kept.Begin(pv, until)
		kept.ExcludeFromBackups(pv)
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return true, nil // The change that the cache missed brings the PV here again.
	} else if err != nil {
		return false, err
	}
	k.announce(pv, until)
	return true, nil
}

// holdUndecided returns why the delete waits. The PV may have been released before the loop could mark it.
func (k *Keeper) holdUndecided(ctx context.Context, pv *v1.PersistentVolume, storageClass *storagev1.StorageClass, cause error) error {
	if !metav1.HasAnnotation(pv.ObjectMeta, names.KeepDeleted) {
		if err := k.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { kept.Record(pv, storageClass, nil) }); err != nil {
			return err
		}
	}
	return errcode.InvalidClass.Errorf("keeping %s until this is corrected: %w", volume.PathOf(pv), cause)
}

// liveClass returns nil if the class is gone. The cache could miss that keepDeleted has just been turned on.
func (k *Keeper) liveClass(ctx context.Context, name string) (*storagev1.StorageClass, error) {
	list, err := k.cluster.Client.StorageV1().StorageClasses().List(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil {
		return nil, fmt.Errorf("read class %q: %w", name, err)
	}
	for i := range list.Items {
		if list.Items[i].Name == name {
			return &list.Items[i], nil
		}
	}
	return nil, nil
}

func (k *Keeper) announce(pv *v1.PersistentVolume, until string) {
	ref := pv.Spec.ClaimRef
	if pv.DeletionTimestamp != nil {
		k.events.Eventf(pv, v1.EventTypeWarning, names.ReasonVolumeKept, "Claim %s/%s and its PV were both deleted, so %s stays as an orphan, "+
			"which does not expire; see: kubectl anynode orphans", ref.Namespace, ref.Name, volume.PathOf(pv))
		return
	}
	k.events.Eventf(pv, v1.EventTypeNormal, names.ReasonVolumeKept, "Claim %s/%s was deleted, and its data is kept until %s; "+
		"to get it back, run: kubectl anynode undelete %[2]s -n %[1]s", ref.Namespace, ref.Name, until)
}
