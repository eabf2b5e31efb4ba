package rollback

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/undelete"
)

// Restore makes the volume with the snapshot's data, and returns the handover that gives it to the claim.
// It stops no pod, and waits for as long as the copy takes. Warn is told of each warning on the interim claim.
func (r Rollback) Restore(ctx context.Context, client kubernetes.Interface, warn func(string)) (undelete.Handover, error) {
	claims := client.CoreV1().PersistentVolumeClaims(r.Interim.Namespace)
	if _, err := claims.Create(ctx, r.Interim, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return undelete.Handover{}, err
	}
	bound, err := r.awaitBound(ctx, client, warn)
	if err != nil {
		return undelete.Handover{}, fmt.Errorf("%w. Claim %s is as it was; run the command again to go on, or give up with: kubectl delete pvc %s -n %s",
			err, r.Displaced.Name, r.Interim.Name, r.Interim.Namespace)
	}
	h := r.Handover
	if h.Volume, err = r.keep(ctx, client, bound); err != nil {
		return undelete.Handover{}, err
	}
	h.Claim = successor(r.Displaced, h.Volume)
	return h, claims.Delete(ctx, bound.Name, *metav1.NewPreconditionDeleteOptions(string(bound.UID)))
}

func (r Rollback) awaitBound(ctx context.Context, client kubernetes.Interface, warn func(string)) (claim *v1.PersistentVolumeClaim, _ error) {
	told := map[string]bool{}
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (_ bool, err error) {
		if claim, err = client.CoreV1().PersistentVolumeClaims(r.Interim.Namespace).Get(ctx, r.Interim.Name, metav1.GetOptions{}); err != nil {
			return false, err
		}
		switch {
		case snapshot.NamedBy(claim) != r.Snapshot.Name || claim.DeletionTimestamp != nil:
			return false, fmt.Errorf("claim %s is in the way", claim.Name)
		case claim.Status.Phase == v1.ClaimBound:
			return true, nil
		}
		// Without the right to read events, the wait only lacks its reasons.
		if events, err := client.CoreV1().Events(claim.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.Set{"involvedObject.uid": string(claim.UID), "type": v1.EventTypeWarning}.String(),
		}); err == nil {
			for _, event := range events.Items {
				if !told[event.Message] {
					told[event.Message] = true
					warn(event.Message)
				}
			}
		}
		if !metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnSelectedNode) {
			return false, errors.New("the claim's node cannot take the restored volume beside the present one")
		}
		return false, nil
	})
	return claim, err
}

// keep lets the restored volume outlive the interim claim, and gives it the protection that the replaced one has.
func (r Rollback) keep(ctx context.Context, client kubernetes.Interface, interim *v1.PersistentVolumeClaim) (pv *v1.PersistentVolume, _ error) {
	volumes, old := client.CoreV1().PersistentVolumes(), r.DisplacedVolume
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if pv, err = volumes.Get(ctx, interim.Spec.VolumeName, metav1.GetOptions{}); err != nil {
			return err
		}
		if pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != interim.UID {
			return fmt.Errorf("PV %s is not bound to claim %s", pv.Name, interim.Name)
		}
		if old.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain && !kept.Is(old) {
			pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
		}
		if period, set := old.Annotations[names.KeepDeleted]; set {
			metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeepDeleted, period)
		}
		kept.KeepUntilPurged(pv)
		pv, err = volumes.Update(ctx, pv, metav1.UpdateOptions{})
		return err
	})
	return pv, err
}
