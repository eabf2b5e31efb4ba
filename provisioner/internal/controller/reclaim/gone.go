package reclaim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// isGone says whether the volume's node or disk is known to be absent.
// A node that is down or a disk that fails is not: it is there, and may be mended.
func isGone(err error) bool {
	return errors.Is(err, volume.ErrNoNode) || dispatch.DiskGone.In(err)
}

// dropAfterGrace returns nil, so that the PV goes without its data, once the grace
// period is over. The period's start is kept on the PV, where a restart cannot lose it.
func (d *Deleter) dropAfterGrace(ctx context.Context, pv *v1.PersistentVolume, cause error) error {
	since, err := time.Parse(time.RFC3339, pv.Annotations[names.GoneSince])
	// The PV may have been bound and released again while no controller was there to end the period.
	if err != nil || pv.Annotations[names.GoneClaim] != claimOf(pv) {
		since = time.Now()
		if err := d.Cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
			metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.GoneSince, since.UTC().Format(time.RFC3339))
			metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.GoneClaim, claimOf(pv))
		}); err != nil {
			return fmt.Errorf("%w (%w)", cause, err)
		}
	}
	if end := since.Add(d.GracePeriod); time.Now().Before(end) {
		return fmt.Errorf("%w. Unless it is back by %s, the PV is dropped without its data", cause, end.UTC().Format(time.RFC3339))
	}
	if err := d.checkReleased(ctx, pv); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Dropping a PV without its data", "claim", claimRefOf(pv), "pv", pv.Name, "path", volume.PathOf(pv), "cause", cause)
	d.Events.Eventf(pv, v1.EventTypeWarning, names.ReasonVolumeDropped,
		"Dropped the PV after %s without its node or disk; should the disk return, the directory is an orphan (%v)", d.GracePeriod, cause)
	return nil
}

// endGrace forgets that the node or disk was gone, so that another absence gets a whole period.
func endGrace(ctx context.Context, c *cluster.Cluster, pv *v1.PersistentVolume) error {
	if !metav1.HasAnnotation(pv.ObjectMeta, names.GoneSince) {
		return nil
	}
	return c.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
		delete(pv.Annotations, names.GoneSince)
		delete(pv.Annotations, names.GoneClaim)
	})
}

// claimOf returns the UID of the claim that the PV is or was bound to.
func claimOf(pv *v1.PersistentVolume) string {
	return string(ptr.Deref(pv.Spec.ClaimRef, v1.ObjectReference{}).UID)
}

func claimRefOf(pv *v1.PersistentVolume) klog.ObjectRef {
	ref := ptr.Deref(pv.Spec.ClaimRef, v1.ObjectReference{})
	return klog.KRef(ref.Namespace, ref.Name)
}
