// Package rebind binds PVs and claims again after they were restored from a backup.
//
// A restored claim has a new UID, so Kubernetes takes its PV for Released and
// never binds the two again. Until they are bound, the PV's data is kept.
package rebind

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Judge says whether a PV was restored from a backup, and is kept for its claim.
type Judge func(context.Context, *v1.PersistentVolume) (bool, error)

// Native judges the volumes that anynode has made.
func Native(_ context.Context, pv *v1.PersistentVolume) (bool, error) {
	return volume.AwaitsClaim(pv), nil
}

// Binder marks each of anynode's own PVs once it is Bound, and gives restored PVs back to their claims.
type Binder struct {
	cluster     *cluster.Cluster
	awaitsClaim Judge
	events      record.EventRecorder
	loop        *loop.Loop[string]
}

// NewBinder starts to collect work, which Run does.
func NewBinder(c *cluster.Cluster, awaitsClaim Judge, events record.EventRecorder) (*Binder, error) {
	b := &Binder{cluster: c, awaitsClaim: awaitsClaim, events: events}
	b.loop = loop.New("restored volumes", b.reconcile)
	return b, errors.Join(
		loop.OnChange(c.Volumes.Informer(), func(pv *v1.PersistentVolume) {
			if volume.LacksMark(pv) || pv.Status.Phase != v1.VolumeBound {
				b.loop.Add(pv.Name)
			}
		}),
		loop.OnChange(c.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) {
			if claim.Spec.VolumeName != "" {
				b.loop.Add(claim.Spec.VolumeName)
			}
		}),
	)
}

// Run works until ctx ends.
func (b *Binder) Run(ctx context.Context) { b.loop.Run(ctx, 2) }

func (b *Binder) reconcile(ctx context.Context, name string) error {
	pv, err := b.cluster.Volumes.Lister().Get(name)
	if err != nil || pv.Spec.ClaimRef == nil {
		return nil //nolint:nilerr // A PV that is not there yet comes here when it is.
	}
	// Only the claim that the PV was bound to, by namespace and name, may have it back.
	ref := pv.Spec.ClaimRef
	claim, err := b.cluster.Claims.Lister().PersistentVolumeClaims(ref.Namespace).Get(ref.Name)
	if err != nil || claim.Spec.VolumeName != pv.Name {
		return nil //nolint:nilerr // Likewise for the claim.
	}

	// Where the backup left the old UID out, the PV is Available, but a claim that was saved as bound turns Lost.
	unbound := pv.Status.Phase == v1.VolumeReleased || pv.Status.Phase == v1.VolumeAvailable && claim.Status.Phase == v1.ClaimLost
	switch {
	case pv.Status.Phase == v1.VolumeBound && ref.UID == claim.UID && volume.LacksMark(pv):
		return b.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
			metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.SeenBound, string(pv.UID))
		})
	case unbound && ref.UID != claim.UID:
		if awaits, err := b.awaitsClaim(ctx, pv); !awaits {
			return err
		}
		if err := b.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
			pv.Spec.ClaimRef.UID, pv.Spec.ClaimRef.ResourceVersion = claim.UID, ""
		}); err != nil {
			return err
		}
		b.events.Eventf(pv, v1.EventTypeNormal, names.ReasonVolumeRebound, "Gave the restored PV back to claim %s/%s", ref.Namespace, ref.Name)
	}
	return nil
}
