package fill

import (
	"cmp"
	"context"
	"path"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Order is a volume that is wanted on a node.
type Order struct {
	// Volume is the name of its record, and of its PV.
	Volume       string
	Claim        *v1.PersistentVolumeClaim
	StorageClass *storagev1.StorageClass
	Class        *class.Class
	Node         *v1.Node
	// Size, if set, counts in place of what the claim asks for.
	Size *resource.Quantity
	// Bases, if set, are offered in place of all that the class has on the node.
	Bases []string
	// Leaving are the volumes that no longer count as siblings.
	Leaving []string
	// StartsEmpty says that the plan is for CreateEmpty.
	StartsEmpty bool
}

// Plan is an Order that has passed every check that needs no helper.
type Plan struct {
	Order
	create   dispatch.Job
	affinity *v1.VolumeNodeAffinity
}

// UnsuitedError marks a cause that lies with the node or its disks, so that another node may do.
type UnsuitedError struct{ Err error }

func (e *UnsuitedError) Error() string { return e.Err.Error() }
func (e *UnsuitedError) Unwrap() error { return e.Err }

// CheckNode is the part of Plan that is cheap enough to ask of every node.
func (f *Filler) CheckNode(node *v1.Node, storageClass *storagev1.StorageClass, c *class.Class) error {
	return cmp.Or(inventory.CheckSite(node, storageClass, c), f.Dispatcher.CheckNode(node))
}

// Plan checks the order, and settles all that the class has a say in.
func (f *Filler) Plan(order Order) (Plan, error) {
	order.Size = cmp.Or(order.Size, order.Claim.Spec.Resources.Requests.Storage())
	if err := volume.CheckSize(order.Size); err != nil {
		return Plan{}, errcode.InvalidClaim.Wrap(err)
	}
	dir, err := order.Class.Dir(order.Volume, order.Claim)
	if err != nil {
		return Plan{}, errcode.InvalidDirectory.Wrap(err)
	}
	if err := f.CheckNode(order.Node, order.StorageClass, order.Class); err != nil {
		return Plan{}, &UnsuitedError{err}
	}
	affinity, err := f.affinity(order)
	if err != nil {
		return Plan{}, err
	}
	create, err := f.Inventories.Of(order.Node).CreateJob(inventory.Order{
		Volume: order.Volume, Claim: order.Claim, Class: order.Class, Dir: dir, Bases: order.Bases,
		Leaving: order.Leaving, UsedWith: f.usedWith(order.Claim),
	})
	if err != nil {
		return Plan{}, err
	}
	create.Task.Create.Bytes = order.Size.Value()
	return Plan{Order: order, create: create, affinity: affinity}, nil
}

func (f *Filler) affinity(order Order) (*v1.VolumeNodeAffinity, error) {
	switch {
	case order.Class.Shared && order.StartsEmpty:
		return volume.SharedAffinity(order.StorageClass.AllowedTopologies), nil
	case order.Class.Shared:
		return nil, inventory.ErrCopyToShare
	}
	affinity, err := inventory.SoleAffinity(order.Node, order.Class, f.Inventories.Cluster.AllNodes())
	if err != nil {
		return nil, &UnsuitedError{err}
	}
	return affinity, nil
}

// Copy is the plan as a Part and a journal have it.
func (p Plan) Copy() move.Copy {
	return move.Copy{Order: p.create.Task.Create, Affinity: p.affinity}
}

// CreateEmpty makes a volume that has no source. It waits only briefly, as Dispatcher.Do does.
// The companions are the keys of the creates that should share its helper.
func (f *Filler) CreateEmpty(ctx context.Context, plan Plan, companions []string) (task.Location, error) {
	plan.create.Companions = companions
	outcome, err := f.Dispatcher.Do(ctx, plan.create)
	if err != nil {
		return task.Location{}, err
	}
	return f.placed(volume.ClaimRef(plan.Claim), plan.Node.Name, plan.create.Task.Create, *outcome.Placement), nil
}

// placed returns the place that a helper has chosen, and warns of what is wrong with it.
func (f *Filler) placed(about *v1.ObjectReference, node string, create *task.Create, placement task.Placement) task.Location {
	location := create.LocationAt(placement)
	dir := path.Join(location.Base, location.Dir)
	if placement.BesideSibling {
		f.Events.Eventf(about, v1.EventTypeWarning, names.ReasonSharedDisk, "On node %s, %s shares its disk with a sibling claim, "+
			"so they would fail together; add a disk, or set spread: required to wait for one", node, dir)
	}
	if placement.InMemory {
		f.Events.Eventf(about, v1.EventTypeWarning, names.ReasonVolumeInMemory, "On node %s, %s is in RAM, so its data is lost when the node "+
			"restarts; if a disk should be there, mount it, and make the claim again", node, dir)
	}
	return location
}

// NewPV returns the PV of a planned volume, reserved for its claim.
// A job that stores the PV before it knows the location gives it one later, with volume.PointTo.
func (f *Filler) NewPV(plan Plan, location task.Location) *v1.PersistentVolume {
	location.Volume = plan.Volume
	pv := volume.New(volume.Volume{Location: location, Node: plan.Node.Name, ProvisionedAt: time.Now()}, volume.Spec{
		Claim:         plan.Claim.Spec,
		Affinity:      plan.affinity,
		HostPath:      plan.Class.HostPath,
		ReclaimPolicy: ptr.Deref(plan.StorageClass.ReclaimPolicy, v1.PersistentVolumeReclaimDelete),
		MountOptions:  plan.StorageClass.MountOptions,
	})
	pv.Spec.Capacity[v1.ResourceStorage] = *plan.Size
	pv.Spec.StorageClassName, pv.Spec.ClaimRef = plan.StorageClass.Name, volume.ClaimRef(plan.Claim)
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned, plan.StorageClass.Provisioner)
	if f.Mark != nil {
		f.Mark(pv, plan.StorageClass, plan.Node)
	}
	// At once, since the class and the claim may both be gone before the PV is next seen.
	kept.Record(pv, plan.StorageClass, plan.Claim)
	return pv
}
