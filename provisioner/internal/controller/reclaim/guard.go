package reclaim

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// ErrNotDue is no failure: the caller's cache was behind, and there is nothing to delete.
var ErrNotDue = errors.New("the PV is gone, or no longer Released with policy Delete")

// check repeats every guard, just before a helper starts. The job may have been queued for long.
func (d *Deleter) check(ctx context.Context, pv *v1.PersistentVolume, planned Removal) error {
	for _, guard := range d.Guards {
		if err := guard(ctx, pv); err != nil {
			return err
		}
	}
	if now, err := d.Plan(pv); err != nil {
		return err
	} else if (now.Node.Name != planned.Node.Name && !planned.Shared) || !reflect.DeepEqual(now.Task, planned.Task) {
		return errors.New("its node or its base path has changed meanwhile; it will be tried again")
	}
	if err := d.checkReleased(ctx, pv); err != nil {
		return err
	}
	return d.checkUnshared(pv, planned)
}

// checkReleased asks the API server, not a cache, whether the PV's data is still unwanted.
func (d *Deleter) checkReleased(ctx context.Context, cached *v1.PersistentVolume) error {
	pv, err := d.Cluster.Client.CoreV1().PersistentVolumes().Get(ctx, cached.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return ErrNotDue
	case err != nil:
		return fmt.Errorf("read the PV: %w", err)
	case pv.UID != cached.UID, pv.Spec.ClaimRef == nil, pv.Status.Phase != v1.VolumeReleased,
		pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete:
		return ErrNotDue
	case pv.DeletionTimestamp != nil && !slices.Contains(pv.Finalizers, storagehelpers.PVDeletionProtectionFinalizer):
		// The delete is done. The library's own changes to the PV have brought it here once more.
		return ErrNotDue
	case volume.IsMoving(pv):
		// The move takes its mark off when it ends, which brings the PV here again.
		return ErrNotDue
	case volume.AwaitsClaim(pv):
		return awaitsClaimError(pv)
	}
	return d.checkUnclaimed(ctx, pv)
}

// checkUnclaimed fails if any claim names the PV. The phase Released
// does not rule that out, since it lags behind the claims.
func (d *Deleter) checkUnclaimed(ctx context.Context, pv *v1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	// The PV's own claim is read live; the cache is for any other that names the PV.
	claims := slices.DeleteFunc(d.Cluster.ClaimsNaming(pv.Name), func(claim *v1.PersistentVolumeClaim) bool {
		return claim.Namespace == ref.Namespace && claim.Name == ref.Name
	})
	live, err := d.Cluster.Client.CoreV1().PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("read claim %s/%s: %w", ref.Namespace, ref.Name, err)
	case err == nil && (live.Spec.VolumeName == pv.Name || live.Spec.VolumeName == "" && (live.UID == ref.UID || ref.UID == "")):
		claims = append(claims, live)
	}
	if len(claims) > 0 {
		return errcode.StillClaimed.Errorf("claim %s/%s still names this PV, so the data is kept; delete that claim if it is not needed",
			claims[0].Namespace, claims[0].Name)
	}
	return nil
}

// checkUnshared spares data that somebody has made a second PV for.
func (d *Deleter) checkUnshared(pv *v1.PersistentVolume, removal Removal) error {
	if other, _ := d.Cluster.UserOf(removal.Directory(pv), pv.Name); other != nil {
		return errcode.SharedDirectory.Errorf("PV %s uses %s too, so the data is kept; delete that PV, or set this one's reclaim policy to Retain",
			other.Name, volume.PathOf(other))
	}
	return nil
}

func awaitsClaimError(pv *v1.PersistentVolume) error {
	return errcode.Restored.Errorf("the PV looks restored from a backup, and has not been Bound since; restore its claim, "+
		"or, to delete the data, run: kubectl annotate --overwrite pv %s %s=%s", pv.Name, names.SeenBound, pv.UID)
}
