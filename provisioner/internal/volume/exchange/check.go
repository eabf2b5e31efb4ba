package exchange

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// CheckClaim says why the claim, which names this PV, cannot be given other data now. The job, if any, may hold the PV.
func CheckClaim(claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume, job string) error {
	switch {
	case claim.DeletionTimestamp != nil:
		return fmt.Errorf("claim %s is being deleted; to save it, run: kubectl anynode undelete %[1]s -n %s", claim.Name, claim.Namespace)
	case !volume.IsBoundTo(pv, claim):
		return fmt.Errorf("claim %s names PV %s, which is not bound to it; delete the claim first", claim.Name, pv.Name)
	case volume.PathOf(pv) == "":
		return fmt.Errorf("claim %s has PV %s, which is no local volume, so anynode cannot replace its data; "+
			"set that PV to Retain, and delete the claim first", claim.Name, pv.Name)
	case volume.IsShared(pv):
		return fmt.Errorf("claim %s is on a shared filesystem, where no node can prove that its data is out of use; "+
			"stop its workload, set PV %s to Retain, delete the claim, and run this command again", claim.Name, pv.Name)
	case volume.IsEphemeral(claim):
		return fmt.Errorf("claim %s is ephemeral, and would go when its pod is stopped", claim.Name)
	}
	return CheckFree(pv, job)
}

// CheckFree fails for a PV that is on its way out, or that another job than this one holds.
func CheckFree(pv *v1.PersistentVolume, job string) error {
	switch {
	case pv.DeletionTimestamp != nil:
		return fmt.Errorf("PV %s is being deleted", pv.Name)
	case volume.IsMoving(pv) && pv.Annotations[names.Moving] != job:
		return fmt.Errorf("PV %s is held by a move, a rollback or an undelete; wait until that has ended, or see: kubectl anynode moves -A", pv.Name)
	}
	return nil
}

// CheckFits refuses a kept PV whose class or size the claim cannot take, since a claim can neither change its class nor shrink.
func CheckFits(ctx context.Context, client kubernetes.Interface, claim *v1.PersistentVolumeClaim, spare *v1.PersistentVolume) error {
	const remedy = "stop its workload, set its PV to Retain, delete the claim, and run this command again"
	className := storagehelpers.GetPersistentVolumeClaimClass(claim)
	if has := storagehelpers.GetPersistentVolumeClass(spare); has != className {
		return fmt.Errorf("PV %s is of class %q, and the claim that is now called %s is of class %q; %s", spare.Name, has, claim.Name, className, remedy)
	}
	has, wants := spare.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	if has.Cmp(*wants) >= 0 {
		return nil
	}
	if className != "" {
		storageClass, err := client.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && ptr.Deref(storageClass.AllowVolumeExpansion, false) {
			return nil
		}
	}
	return fmt.Errorf("PV %s has %s and cannot grow, and the claim that is now called %s asks for %s; %s", spare.Name, has, claim.Name, wants, remedy)
}
