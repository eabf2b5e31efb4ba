package clone

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Notices tells a clone that waits for a pod that it is no copy yet. No provisioner is asked
// about such a claim, so without this it would pass for a backup.
type Notices struct {
	inventories cluster.Inventories
	events      record.EventRecorder
	loop        *loop.Loop[cache.ObjectName]
}

// NewNotices starts to collect work, which Run does.
func NewNotices(inventories cluster.Inventories, events record.EventRecorder) (*Notices, error) {
	n := &Notices{inventories: inventories, events: events}
	n.loop = loop.New("waiting clones", n.tell)
	claims := inventories.Cluster.Claims
	add := func(claim *v1.PersistentVolumeClaim) {
		if SourceName(claim) != "" && claim.Spec.VolumeName == "" {
			n.loop.Add(cache.MetaObjectToName(claim))
		}
	}
	return n, errors.Join(loop.OnChange(claims.Informer(), add), loop.OnDelete(claims.Informer(), func(gone *v1.PersistentVolumeClaim) {
		neighbours, _ := claims.Lister().PersistentVolumeClaims(gone.Namespace).List(labels.Everything()) // A cache cannot fail.
		for _, claim := range neighbours {
			if SourceName(claim) == gone.Name {
				add(claim)
			}
		}
	}))
}

// Run works until ctx ends.
func (n *Notices) Run(ctx context.Context) { n.loop.Run(ctx, 1) }

func (n *Notices) tell(_ context.Context, name cache.ObjectName) error {
	clone := n.inventories.Cluster.Claim(name)
	if clone == nil || volume.IsRestoredByVelero(clone) {
		return nil
	}
	target := n.classIfWaiting(clone)
	if target == nil {
		return nil
	}
	source := cache.NewObjectName(clone.Namespace, SourceName(clone))
	switch pv := n.inventories.Cluster.VolumeAt(source, clone.CreationTimestamp); {
	case pv == nil && n.inventories.Cluster.Claim(source) == nil:
		n.events.Eventf(clone, v1.EventTypeWarning, names.ReasonSourceGone, "Cannot clone claim %s: %v", source.Name, errSourceGone(clone))
	case pv != nil && volume.IsShared(pv):
		refusal := errcode.CloneSource.Errorf("cannot clone claim %s: %w", source.Name, volume.ErrShared)
		n.events.Event(clone, v1.EventTypeWarning, names.ReasonProvisioningFailed, errcode.Labelled(refusal).Error())
	case target.Shared:
		n.events.Event(clone, v1.EventTypeWarning, names.ReasonProvisioningFailed, errcode.Labelled(inventory.ErrCopyToShare).Error())
	default:
		n.events.Eventf(clone, v1.EventTypeNormal, names.ReasonNothingCopied, "Nothing has been copied from claim %s yet: the copy is made "+
			"when a pod first uses this claim. To save the data as it is now, take a VolumeSnapshot", source.Name)
	}
	return nil
}

// classIfWaiting returns nil unless the claim is of a class of ours, and waits for a pod.
func (n *Notices) classIfWaiting(claim *v1.PersistentVolumeClaim) *class.Class {
	storageClass, err := n.inventories.Cluster.Classes.Lister().Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	if err != nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnSelectedNode) {
		return nil
	}
	if ptr.Deref(storageClass.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
		return nil
	}
	served, _ := n.inventories.Classes(storageClass, claim)
	return served
}
