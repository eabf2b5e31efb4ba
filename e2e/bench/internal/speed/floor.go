package speed

import (
	"context"
	"errors"
	"log"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

const (
	floorName        = "floor"
	floorProvisioner = "floor.bench.anynode.io"
)

// startFloor adds the provisioner that no other can beat. It writes a PV as soon as
// Kubernetes asks for one, and deletes it as soon as it is released.
func (t *track) startFloor(ctx context.Context) error {
	_, classErr := t.client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: t.namespace},
		Provisioner:       floorProvisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{})

	volumes := t.client.CoreV1().PersistentVolumes()
	_, claimErr := t.cache.PersistentVolumeClaims().Informer().AddEventHandler(whenever(
		func(claim *v1.PersistentVolumeClaim) bool {
			return claim.Annotations[storagehelpers.AnnStorageProvisioner] == floorProvisioner && claim.Namespace == t.namespace
		},
		func(claim *v1.PersistentVolumeClaim) error {
			_, err := volumes.Create(ctx, floorVolume(claim), metav1.CreateOptions{})
			return err
		}))
	_, volumeErr := t.cache.PersistentVolumes().Informer().AddEventHandler(whenever(
		func(pv *v1.PersistentVolume) bool {
			return pv.Spec.StorageClassName == t.namespace && pv.Status.Phase == v1.VolumeReleased
		},
		func(pv *v1.PersistentVolume) error { return volumes.Delete(ctx, pv.Name, metav1.DeleteOptions{}) }))
	return errors.Join(classErr, claimErr, volumeErr)
}

// whenever acts once on each object that comes to meet the condition.
func whenever[T any](condition func(T) bool, act func(T) error) cache.ResourceEventHandler {
	return cache.FilteringResourceEventHandler{
		FilterFunc: func(object any) bool {
			typed, ok := object.(T)
			return ok && condition(typed)
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			go func() {
				if err := act(object.(T)); err != nil && !apierrors.IsNotFound(err) {
					log.Printf("the floor failed: %v", err)
				}
			}()
		}},
	}
}

func floorVolume(claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	return &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "pvc-" + string(claim.UID),
			Annotations: map[string]string{storagehelpers.AnnDynamicallyProvisioned: floorProvisioner},
		},
		Spec: v1.PersistentVolumeSpec{
			ClaimRef:                      &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			StorageClassName:              *claim.Spec.StorageClassName,
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			PersistentVolumeReclaimPolicy: v1.PersistentVolumeReclaimDelete,
			// A directory that every node has already. The pods write nothing.
			PersistentVolumeSource: v1.PersistentVolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/mnt"}},
		},
	}
}
