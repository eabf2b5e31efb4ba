// Package resize grows a volume's reservation and quota when its claim asks for more.
//
// The size goes into the claim's allocatedResources, which its ResourceQuota counts even if the request is
// lowered again. Then the disk is changed, then the PV, then the claim's capacity. Each step can be
// repeated, and the claim shows work to do until the last, so a restart loses nothing.
package resize

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	// retryRefusal is how long a disk that somebody has enlarged or mended can go unnoticed.
	retryRefusal = 5 * time.Minute
	// workers is enough for the resizes of one node to share a helper.
	workers = 32
)

// Dispatcher is what a Resizer needs of a *dispatch.Dispatcher.
type Dispatcher interface {
	Do(context.Context, dispatch.Job) (dispatch.Outcome, error)
	Observe(func(dispatch.Report))
}

// Resizer works on the bound claims that ask for more than they have.
type Resizer struct {
	cluster     *cluster.Cluster
	inventories cluster.Inventories
	dispatcher  Dispatcher
	events      record.EventRecorder
	loop        *loop.Loop[cache.ObjectName]
}

// New starts to collect work, which Run does.
func New(inventories cluster.Inventories, dispatcher Dispatcher, events record.EventRecorder) (*Resizer, error) {
	r := &Resizer{cluster: inventories.Cluster, inventories: inventories, dispatcher: dispatcher, events: events}
	r.loop = loop.New("resize", r.reconcile)
	dispatcher.Observe(r.retryAfterDelete)
	_, err := r.cluster.Claims.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(claim any) { r.consider(claim.(*v1.PersistentVolumeClaim)) },
		UpdateFunc: func(oldObject, newObject any) {
			before, after := oldObject.(*v1.PersistentVolumeClaim), newObject.(*v1.PersistentVolumeClaim)
			// Only a new request starts a resize. Otherwise writing a refusal
			// into the claim's status would start another helper at once.
			if !isUnsettled(before) || asksAnew(before, after) {
				r.consider(after)
			}
		},
	})
	return r, err
}

// asksAnew is also true when one resize has ended, and the request has changed meanwhile.
func asksAnew(before, after *v1.PersistentVolumeClaim) bool {
	return before.UID != after.UID || !requestOf(before).Equal(requestOf(after)) || !targetOf(before).Equal(targetOf(after))
}

// Run works until ctx ends.
func (r *Resizer) Run(ctx context.Context) { r.loop.Run(ctx, workers) }

func (r *Resizer) consider(claim *v1.PersistentVolumeClaim) {
	if isUnsettled(claim) {
		r.loop.Add(cache.MetaObjectToName(claim))
	}
}

func (r *Resizer) retryAfterDelete(report dispatch.Report) {
	node, err := r.cluster.Nodes.Lister().Get(report.Node)
	if err != nil || !report.Work.FreesRoom() || !report.Changed {
		return
	}
	for _, pv := range r.cluster.VolumesOn(node) {
		for _, claim := range r.cluster.ClaimsNaming(pv.Name) {
			r.consider(claim)
		}
	}
}

func (r *Resizer) reconcile(ctx context.Context, name cache.ObjectName) error {
	claim, err := r.cluster.Claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if err != nil || !isUnsettled(claim) {
		return nil //nolint:nilerr // A claim that is gone needs no more room.
	}
	pv, err := r.cluster.Volumes.Lister().Get(claim.Spec.VolumeName)
	if err != nil {
		return err
	}
	if !volume.IsBoundTo(pv, claim) {
		return fmt.Errorf("PV %s is not bound to the claim", pv.Name)
	}
	size := targetOf(claim)
	switch fits := size.Cmp(*pv.Spec.Capacity.Storage()) <= 0; {
	case !volume.IsNative(pv) && (fits || !r.servesClassOf(claim, pv)):
		return nil
	case fits:
		return r.succeed(ctx, claim, *pv.Spec.Capacity.Storage())
	case volume.IsMoving(pv):
		return fmt.Errorf("PV %s is being moved, and grows afterwards", pv.Name)
	}

	logger := klog.FromContext(ctx).WithValues("claim", klog.KObj(claim), "pv", pv.Name, "size", &size)
	logger.Info("Growing a volume")
	job, err := r.job(claim, pv)
	if err != nil {
		return r.fail(ctx, claim, refusedError{err})
	}
	if err := r.allocate(ctx, claim); err != nil {
		return err
	}
	if err := r.growOnDisk(ctx, job); err != nil {
		return r.fail(ctx, claim, err)
	}
	err = r.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { pv.Spec.Capacity[v1.ResourceStorage] = size })
	if err != nil {
		return err
	}
	logger.Info("Grew the volume")
	return r.succeed(ctx, claim, size)
}
