package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// PatchVolume saves what change does to a copy of the PV.
// It fails with a conflict if the PV is no longer as the caller saw it.
func (c *Cluster) PatchVolume(ctx context.Context, pv *v1.PersistentVolume, change func(*v1.PersistentVolume)) error {
	patch, err := difference(pv, change)
	if err == nil {
		_, err = c.Client.CoreV1().PersistentVolumes().Patch(ctx, pv.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("update PV %s: %w", pv.Name, err)
	}
	return nil
}

// PatchClaim is like PatchVolume, for a claim or its subresource "status".
func (c *Cluster) PatchClaim(ctx context.Context, claim *v1.PersistentVolumeClaim, change func(*v1.PersistentVolumeClaim), subresources ...string) error {
	patch, err := difference(claim, change)
	if err == nil {
		_, err = c.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).
			Patch(ctx, claim.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, subresources...)
	}
	if err != nil {
		return fmt.Errorf("update claim %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	return nil
}

type copyable[T any] interface {
	metav1.Object
	DeepCopy() T
}

func difference[T copyable[T]](object T, change func(T)) ([]byte, error) {
	before, after := object.DeepCopy(), object.DeepCopy()
	change(after)
	// This puts the resource version into the patch, where it is a precondition.
	before.SetResourceVersion("")
	beforeJSON, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	afterJSON, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(beforeJSON, afterJSON, object)
}
