package switcher

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Release takes the job's mark off the PVs, in one write with what settle does to each.
//
// If they were parked, a PV whose claim has been deleted is kept until it is purged. Several operators delete a claim whose PV
// admits no node, or whose pod stays Pending, and then nobody meant the data to go.
func (s *Switch) Release(ctx context.Context, wereParked bool, settle func(i int, pv *v1.PersistentVolume)) error {
	return loop.Each(s.Volumes, func(i int, v Volume) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			return s.release(ctx, v, wereParked, func(pv *v1.PersistentVolume) { settle(i, pv) })
		})
	})
}

func (s *Switch) release(ctx context.Context, v Volume, wasParked bool, settle func(*v1.PersistentVolume)) error {
	pv, err := s.cluster().Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil || pv.Annotations[names.Moving] != s.JobID {
		return err
	}
	keep := false
	if wasParked && pv.Spec.ClaimRef != nil {
		claim, err := s.liveClaim(ctx, v)
		if err != nil {
			return err
		}
		keep = claim == nil || claim.DeletionTimestamp != nil
	}
	err = s.cluster().PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
		delete(pv.Annotations, names.Moving)
		settle(pv)
		if keep {
			kept.KeepUntilPurged(pv)
			// It must not start to move when it is given a claim again.
			move.Withdraw(pv)
		} else if wasParked && !kept.OutlivesClaim(pv) {
			kept.ForgetClaim(pv)
		}
	})
	if err == nil && keep {
		s.Filler.Events.Eventf(pv, v1.EventTypeWarning, names.ReasonVolumeKept, "Claim %s/%s was deleted while its PV was parked, as some operators do by themselves, "+
			"so its data is kept. To get it back, run: kubectl anynode undelete %s. To remove it, run: kubectl anynode purge %[3]s",
			v.Claim.Namespace, v.Claim.Name, pv.Name)
	}
	return err
}
