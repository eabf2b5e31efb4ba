// Package nodeloss releases the claims of a class with onNodeLoss: recreate once their node has been
// lost for the grace period, so that their workload can start elsewhere with empty volumes.
package nodeloss

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/release"
)

// recheck is how often a claim that is due, and must wait for something, is looked at again.
const recheck = 30 * time.Second

// Recreator works on one claim at a time, so its maps need no lock. They are not
// saved: after a restart the grace period begins again, which errs on the safe side.
type Recreator struct {
	cluster     *cluster.Cluster
	events      record.EventRecorder
	gracePeriod time.Duration
	loop        *loop.Loop[struct{}]

	lost map[cache.ObjectName]loss
	// released has the time of the last release for each workload that has had one lately.
	released map[types.UID]time.Time
}

// loss is a claim whose node is lost.
type loss struct {
	claim *v1.ObjectReference
	due   time.Time
}

// New starts to collect work, which Run does.
func New(c *cluster.Cluster, events record.EventRecorder, gracePeriod time.Duration) (*Recreator, error) {
	r := &Recreator{cluster: c, events: events, gracePeriod: gracePeriod, released: map[types.UID]time.Time{}}
	r.loop = loop.New("lost nodes", func(ctx context.Context, _ struct{}) error { r.reconcile(ctx); return nil })
	changed := func(any) { r.loop.Add(struct{}{}) }
	return r, errors.Join(
		loop.OnChange(c.Nodes.Informer(), changed),
		loop.OnDelete(c.Nodes.Informer(), changed),
		loop.OnChange(c.Classes.Informer(), changed),
		loop.OnChange(c.Volumes.Informer(), changed),
	)
}

// Run works until ctx ends.
func (r *Recreator) Run(ctx context.Context) { r.loop.Run(ctx, 1) }

// WarnOfClasses stands in for a Recreator that is turned off, so that no class asks for one in vain.
func WarnOfClasses(c *cluster.Cluster, events record.EventRecorder) error {
	return loop.OnChange(c.Classes.Informer(), func(storageClass *storagev1.StorageClass) {
		if class.RecreatesOnNodeLoss(storageClass) {
			events.Event(storageClass, v1.EventTypeWarning, names.ReasonRecreateWaits,
				"onNodeLoss: recreate has no effect, since anynode may not delete claims; set the chart value nodeLoss.enabled")
		}
	})
}

func (r *Recreator) reconcile(ctx context.Context) {
	r.findLosses()
	maps.DeleteFunc(r.released, func(_ types.UID, at time.Time) bool { return time.Since(at) > settleTime })
	for _, name := range slices.SortedFunc(maps.Keys(r.lost), compareNames) {
		l, stillLost := r.lost[name]
		if !stillLost {
			continue // It went with another claim of its pod.
		}
		if left := time.Until(l.due); left > 0 {
			r.loop.AddAfter(struct{}{}, left)
			continue
		}
		if err := r.recreate(ctx, name); err != nil && ctx.Err() == nil {
			r.events.Eventf(l.claim, v1.EventTypeWarning, names.ReasonRecreateWaits, "The claim's node is lost, and it is not released yet: %v", err)
			r.lost[name] = loss{claim: l.claim, due: time.Now().Add(recheck)}
			r.loop.AddAfter(struct{}{}, recheck)
		}
	}
}

// findLosses forgets a claim whose node is back, so that another loss gets a whole period.
func (r *Recreator) findLosses() {
	classes := sets.New[string]()
	for _, storageClass := range r.cluster.AllClasses() {
		if class.RecreatesOnNodeLoss(storageClass) {
			classes.Insert(storageClass.Name)
		}
	}
	earlier, nodes := r.lost, r.cluster.AllNodes()
	locator := volume.NewLocator(nodes)
	r.lost = map[cache.ObjectName]loss{}
	for _, pv := range r.cluster.AllVolumes() {
		ref := pv.Spec.ClaimRef
		if !classes.Has(pv.Spec.StorageClassName) || pv.Status.Phase != v1.VolumeBound || ref == nil {
			continue
		}
		if volume.PathOf(pv) == "" || volume.IsShared(pv) || slices.ContainsFunc(locator.NodesOf(pv), release.MayBeAlive) {
			continue
		}
		name := cache.NewObjectName(ref.Namespace, ref.Name)
		l, known := earlier[name]
		if !known || l.claim.UID != ref.UID {
			l = loss{claim: ref, due: time.Now().Add(r.gracePeriod)}
			r.events.Eventf(ref, v1.EventTypeWarning, names.ReasonNodeLost, "The node with %s is deleted or out of service. Unless it is back by %s, "+
				"this claim is deleted, for its workload to make an empty one", volume.DescribeAffinity(pv.Spec.NodeAffinity), l.due.UTC().Format(time.RFC3339))
		}
		r.lost[name] = l
	}
}
