package takeover

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// wakeAll is called when the old controller has stopped. It touches the claims and PVs that were
// skipped while that one ran, because the informers do not resync and would never deliver them again.
func (t *Takeover) wakeAll() {
	for _, claim := range t.Cluster.AllClaims() {
		if claim.Spec.VolumeName == "" && t.isOldClaim(claim) {
			t.wakeups.Add(cache.MetaObjectToName(claim))
		}
	}
	for _, pv := range t.Cluster.AllVolumes() {
		if t.hasOldName(pv) && (pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete || pv.Status.Phase != v1.VolumeBound) {
			t.wakeups.Add(cache.MetaObjectToName(pv))
		}
	}
}

// wake writes an annotation on a claim, or on a PV if the name has no namespace.
func (t *Takeover) wake(ctx context.Context, name cache.ObjectName) (err error) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, takenOverAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	if core := t.Cluster.Client.CoreV1(); name.Namespace == "" {
		_, err = core.PersistentVolumes().Patch(ctx, name.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	} else {
		_, err = core.PersistentVolumeClaims(name.Namespace).Patch(ctx, name.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
