package undelete

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// RetainTerminating keeps each PV that the text may mean and whose claim is Terminating, and returns those.
// Their data would go the moment that their pods stop, so this comes before any question or refusal.
func RetainTerminating(ctx context.Context, client kubernetes.Interface, namespace, typed string) (retained []v1.PersistentVolume, _ error) {
	meant, err := Meant(ctx, client, namespace, typed)
	if err != nil {
		return nil, err
	}
	for _, pv := range meant {
		claim, err := claimOfName(ctx, client, &pv)
		if err == nil && isLosing(&pv, claim) {
			if err = retain(ctx, client, &pv, claim); err == nil {
				retained = append(retained, pv)
			}
		}
		if err != nil {
			return retained, err
		}
	}
	return retained, nil
}

// retain keeps the PV until it is Bound to another claim or purged, so that no later step can lose the data. Claim is its Terminating one, or nil.
func retain(ctx context.Context, client kubernetes.Interface, shown *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) error {
	return change(ctx, client, shown, func(pv *v1.PersistentVolume) error {
		if pv.Status.Phase != v1.VolumeBound && kept.CheckSafe(pv) != nil {
			return fmt.Errorf("PV %s has been handed over for deletion since it was shown", pv.Name)
		}
		if claim != nil {
			kept.RememberClaim(pv, claim)
		}
		kept.KeepUntilPurged(pv)
		return nil
	})
}

// change saves an edit of a PV, provided that it is still the same PV, with the same claim.
func change(ctx context.Context, client kubernetes.Interface, shown *v1.PersistentVolume, edit func(*v1.PersistentVolume) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pv, err := client.CoreV1().PersistentVolumes().Get(ctx, shown.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		hasSameClaim := pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID == shown.Spec.ClaimRef.UID
		if pv.UID != shown.UID || !hasSameClaim {
			return fmt.Errorf("PV %s has changed since it was shown; run the command again", pv.Name)
		}
		if err := edit(pv); err != nil {
			return err
		}
		_, err = client.CoreV1().PersistentVolumes().Update(ctx, pv, metav1.UpdateOptions{})
		return err
	})
}
