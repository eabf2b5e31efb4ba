// Package keeper makes the data of a deleted claim wait for the class's keepDeleted before it is removed.
package keeper

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Keeper starts a volume's period in Hold. Its loop ends the period
// when it is over, and copies each class's keepDeleted onto its PVs.
type Keeper struct {
	cluster      *cluster.Cluster
	events       record.EventRecorder
	provisioners []string
	loop         *loop.Loop[string]
}

// New starts to collect work, which Run does. Replaced is the provisioner that anynode replaces, or empty.
func New(c *cluster.Cluster, events record.EventRecorder, replaced string) (*Keeper, error) {
	k := &Keeper{cluster: c, events: events, provisioners: []string{names.Provisioner}}
	if replaced != "" {
		k.provisioners = append(k.provisioners, replaced)
	}
	k.loop = loop.New("kept volumes", k.reconcile)
	return k, errors.Join(
		loop.OnChange(c.Volumes.Informer(), func(pv *v1.PersistentVolume) { k.loop.Add(pv.Name) }),
		loop.OnChange(c.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) { k.loop.Add(claim.Spec.VolumeName) }),
		loop.OnChange(c.Classes.Informer(), func(storageClass *storagev1.StorageClass) {
			k.warnIfInvalid(storageClass)
			for _, pv := range c.AllVolumes() {
				if pv.Spec.StorageClassName == storageClass.Name {
					k.loop.Add(pv.Name)
				}
			}
		}),
	)
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) { k.loop.Run(ctx, 4) }

func (k *Keeper) reconcile(ctx context.Context, name string) error {
	pv, err := k.cluster.Volumes.Lister().Get(name)
	if err != nil || !slices.Contains(k.provisioners, pv.Annotations[storagehelpers.AnnDynamicallyProvisioned]) || volume.IsMoving(pv) {
		return nil //nolint:nilerr // The PV is gone.
	}
	switch {
	case pv.Status.Phase == v1.VolumeBound && pv.Spec.ClaimRef != nil:
		return k.updateBound(ctx, pv)
	case kept.Waits(pv) && !kept.IsExcludedFromBackups(pv):
		return k.cluster.PatchVolume(ctx, pv, kept.ExcludeFromBackups)
	case kept.Waits(pv):
		return k.expireWhenDue(ctx, pv)
	case kept.Is(pv) && k.hasLostClaim(pv):
		// It was undeleted and deleted again while no controller ran. Hold gives it a new period.
		return k.cluster.PatchVolume(ctx, pv, kept.Revive)
	}
	return nil
}

// hasLostClaim goes by the claim too, since a PV that undelete has just bound is still Released for a moment.
func (k *Keeper) hasLostClaim(pv *v1.PersistentVolume) bool {
	hadClaim := pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID != ""
	return hadClaim && pv.Status.Phase == v1.VolumeReleased && k.cluster.ClaimOf(pv) == nil
}

func (k *Keeper) updateBound(ctx context.Context, pv *v1.PersistentVolume) error {
	wanted := pv.DeepCopy()
	kept.IncludeInBackups(wanted)
	// The volume of a claim that is on its way out may be marked while that claim still exists.
	if _, expires := kept.Until(pv); kept.Is(pv) && (expires || !kept.HasBegun(pv)) {
		kept.Revive(wanted)
	}
	storageClass, _ := k.cluster.Classes.Lister().Get(pv.Spec.StorageClassName) // It is nil if it is gone.
	claim, err := k.cluster.Claims.Lister().PersistentVolumeClaims(pv.Spec.ClaimRef.Namespace).Get(pv.Spec.ClaimRef.Name)
	if err != nil || claim.UID != pv.Spec.ClaimRef.UID {
		claim = nil
	}
	kept.Record(wanted, storageClass, claim)
	if claim != nil && kept.OutlivesClaim(wanted) && !kept.Remembers(pv, claim) {
		// The cache has no field managers.
		live, err := k.cluster.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && live.UID == claim.UID {
			kept.RememberClaim(wanted, live)
		}
	}
	if equality.Semantic.DeepEqual(pv.ObjectMeta, wanted.ObjectMeta) {
		return nil
	}
	return k.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { *pv = *wanted })
}

func (k *Keeper) expireWhenDue(ctx context.Context, pv *v1.PersistentVolume) error {
	until, expires := kept.Until(pv)
	if !expires {
		return nil
	}
	if left := time.Until(until); left > 0 {
		k.loop.AddAfter(pv.Name, left)
		return nil
	}
	storageClass := k.cluster.Class(pv.Spec.StorageClassName)
	if isUnreadable := storageClass != nil && class.CheckKeys(storageClass) != nil; isUnreadable {
		return nil // The class's next change brings the PV here again.
	}
	// This fails if an undelete has changed the PV since the cache saw it.
	if err := k.cluster.PatchVolume(ctx, pv, kept.Expire); err != nil {
		return err
	}
	k.events.Eventf(pv, v1.EventTypeNormal, names.ReasonKeepingExpired, "The data of the deleted claim %s/%s was kept until %s, and is now removed",
		pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, pv.Annotations[names.KeptUntil])
	return nil
}
