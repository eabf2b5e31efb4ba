package switcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Replace makes the PV of a volume again, as change edits it, unless isDone holds for it. A PV's path and affinity cannot be changed in place.
//
// The old PV is in the journal before it goes, in the very version that is removed. So a crash loses
// no PV, and an edit that an admin makes at any moment, such as to Retain, reaches the new one.
// The reclaim policy is never touched: the job's mark is what keeps a delete off both.
func (s *Switch) Replace(ctx context.Context, i int, isDone func(*v1.PersistentVolume) bool, change func(*v1.PersistentVolume)) error {
	volumes, name := s.cluster().Client.CoreV1().PersistentVolumes(), s.Volumes[i].PV.Name
	// A delete, the finalizers and the create take three rounds. The rest is for conflicts.
	for range 8 {
		pv, err := volumes.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			if err = s.recreate(ctx, s.Volumes[i], change); err == nil {
				return nil
			}
		case err != nil:
		case pv.DeletionTimestamp == nil && isDone(pv):
			return nil
		default:
			err = s.remove(ctx, i, pv)
		}
		if err != nil && !isWorthAnotherRound(err) {
			return fmt.Errorf("cannot replace PV %s: %w", name, err)
		}
	}
	return fmt.Errorf("cannot replace PV %s, since something keeps changing it", name)
}

// journalError is a failed write to the journal.
type journalError struct{ error }

// isWorthAnotherRound holds if somebody else changed the PV first. A conflict on the journal is different: another leader may have decided otherwise.
func isWorthAnotherRound(err error) bool {
	if errors.As(err, new(journalError)) {
		return false
	}
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// remove takes the PV one step towards being gone.
func (s *Switch) remove(ctx context.Context, i int, pv *v1.PersistentVolume) error {
	pv.ManagedFields = nil
	if err := s.Store(ctx, i, pv); err != nil {
		return journalError{err}
	}
	s.Volumes[i].PV = pv
	if pv.DeletionTimestamp != nil {
		return s.cluster().PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { pv.Finalizers = nil })
	}
	return s.cluster().Client.CoreV1().PersistentVolumes().Delete(ctx, pv.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &pv.UID, ResourceVersion: &pv.ResourceVersion},
	})
}

func (s *Switch) recreate(ctx context.Context, v Volume, change func(*v1.PersistentVolume)) error {
	old := v.PV.DeepCopy()
	pv := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, Finalizers: old.Finalizers, OwnerReferences: old.OwnerReferences,
		},
		Spec: old.Spec,
	}
	if pv.Spec.ClaimRef == nil {
		// Without one, any claim could be given the data.
		pv.Spec.ClaimRef = v.Claim
	}
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Moving, s.JobID)
	change(pv)
	if s.StillFenced {
		requireDirectory(pv)
	}
	// With the old date and mark, it would look restored from a backup, and outlive a claim that is deleted
	// just now. One that was restored must go on looking so.
	if volume.IsNative(pv) && !volume.AwaitsClaim(v.PV) {
		delete(pv.Annotations, names.SeenBound)
		pv = volume.Redated(pv, time.Now())
	}
	_, err := s.cluster().Client.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
	return err
}
