package mover

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// swap replaces the PV of a volume, since its path and its affinity cannot be changed, unless isDone holds for it.
//
// The old PV is in the journal before it goes, in the very version that is removed. So a crash loses
// no PV, and an edit that an admin makes at any moment, such as to Retain, reaches the new one.
// The reclaim policy is never touched: the move's mark is what keeps a delete off both.
func (j *job) swap(ctx context.Context, i int, isDone func(*v1.PersistentVolume) bool, change func(*v1.PersistentVolume)) error {
	volumes, name := j.cluster.Client.CoreV1().PersistentVolumes(), j.Entry().Job.Volumes[i].PV.Name
	// A delete, the finalizers and the create take three rounds. The rest is for conflicts.
	for range 8 {
		pv, err := volumes.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			if err = j.recreate(ctx, i, change); err == nil {
				return nil
			}
		case err != nil:
		case pv.DeletionTimestamp == nil && isDone(pv):
			return nil
		default:
			err = j.remove(ctx, i, pv)
		}
		if errors.As(err, new(journalError)) || err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("cannot replace PV %s: %w", name, err)
		}
	}
	return fmt.Errorf("cannot replace PV %s, since something keeps changing it", name)
}

// journalError ends a swap even if it is a conflict: another leader may have decided otherwise.
type journalError struct{ error }

// remove takes the PV one step towards being gone.
func (j *job) remove(ctx context.Context, i int, pv *v1.PersistentVolume) error {
	pv.ManagedFields = nil
	if err := j.Update(ctx, func(e *move.Entry) { e.Job.Volumes[i].PV = pv }); err != nil {
		return journalError{err}
	}
	if pv.DeletionTimestamp != nil {
		return j.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { pv.Finalizers = nil })
	}
	return j.cluster.Client.CoreV1().PersistentVolumes().Delete(ctx, pv.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &pv.UID, ResourceVersion: &pv.ResourceVersion},
	})
}

func (j *job) recreate(ctx context.Context, i int, change func(*v1.PersistentVolume)) error {
	job := j.Entry().Job
	v := job.Volumes[i]
	old := v.PV.DeepCopy()
	pv := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, Finalizers: old.Finalizers, OwnerReferences: old.OwnerReferences,
		},
		Spec: old.Spec,
	}
	if pv.Spec.ClaimRef == nil {
		// Without one, any claim could be given the data.
		pv.Spec.ClaimRef = claimReference(job.Namespace, v.Claim, v.ClaimUID)
	}
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Moving, j.ID)
	change(pv)
	// With the old date and mark, it would look restored from a backup, and outlive a claim that is deleted
	// just now. One that was restored must go on looking so.
	if volume.IsNative(pv) && !volume.AwaitsClaim(v.PV) {
		delete(pv.Annotations, names.SeenBound)
		pv = volume.Redated(pv, time.Now())
	}
	_, err := j.cluster.Client.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
	return err
}

func (j *job) rebindClaims(ctx context.Context) {
	job := j.Entry().Job
	_ = loop.Each(job.Volumes, func(_ int, v move.Volume) error {
		j.cluster.Rebind(ctx, claimReference(job.Namespace, v.Claim, v.ClaimUID), v.PV.Name)
		return nil
	})
}

// letGo takes the move's mark off its PVs, and with it each request that isSettled.
func (j *job) letGo(ctx context.Context, isSettled func(move.Volume, move.Request) bool) error {
	return loop.Each(j.Entry().Job.Volumes, func(_ int, v move.Volume) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			} else if err != nil || pv.Annotations[names.Moving] != j.ID {
				return err
			}
			return j.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
				if delete(pv.Annotations, names.Moving); isSettled(v, move.RequestOf(pv)) {
					move.Withdraw(pv)
				}
			})
		})
	})
}
