package reclaim

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Removals follows each delete from its last check to its end. If the data is wanted again
// meanwhile, it stops the helper, and then says whether that was in time.
type Removals struct {
	cluster    *cluster.Cluster
	dispatcher *dispatch.Dispatcher
	events     record.EventRecorder
	// loop has the names of the PVs that are wanted again.
	loop *loop.Loop[string]

	mu     sync.Mutex
	byName map[string]attempt
}

// attempt is a delete that has reached its last check, so that a helper may be running it.
type attempt struct {
	Removal
	// pv is the PV as it was at that check.
	pv *v1.PersistentVolume
	// nodes may each have a helper. A delete on a share can go on to another node while the first has yet to answer.
	nodes sets.Set[string]
	// helpers counts the helpers that passed the check, and checked is when the last one did.
	helpers int
	checked time.Time
	removed bool
}

// NewRemovals starts to collect work, which Run does.
func NewRemovals(c *cluster.Cluster, dispatcher *dispatch.Dispatcher, events record.EventRecorder) (*Removals, error) {
	r := &Removals{cluster: c, dispatcher: dispatcher, events: events, byName: map[string]attempt{}}
	r.loop = loop.New("cancelled deletes", r.reconcile)
	dispatcher.OnFinished(r.finished)
	_, err := c.Volumes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(pv any) { r.stopIfShared(pv.(*v1.PersistentVolume)) },
	})
	return r, errors.Join(err,
		loop.OnChange(c.Volumes.Informer(), func(pv *v1.PersistentVolume) {
			if r.stopIfWanted(pv.Name); !isDue(pv) && pv.Annotations[names.GoneSince] != "" {
				r.loop.Add(pv.Name)
			}
		}),
		loop.OnChange(c.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) { r.stopIfWanted(claim.Spec.VolumeName) }),
		loop.OnDelete(c.Volumes.Informer(), r.forget),
	)
}

// Run works until ctx ends.
func (r *Removals) Run(ctx context.Context) { r.loop.Run(ctx, 8) }

// watch makes the last check of a delete. It notes the PV first, so that no change after the check goes unnoticed.
func (r *Removals) watch(pv *v1.PersistentVolume, removal Removal, check func() error) error {
	note := func(a *attempt) {
		// A new set, since copies of the attempt are read without the mutex.
		a.pv, a.Removal, a.nodes = pv, removal, a.nodes.Union(sets.New(removal.Node.Name))
	}
	r.update(pv, note)
	if err := check(); err != nil {
		return err
	}
	r.update(pv, func(a *attempt) {
		note(a)
		a.checked = time.Now()
		a.helpers++
	})
	return nil
}

func (r *Removals) update(pv *v1.PersistentVolume, change func(*attempt)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, found := r.byName[pv.Name]
	if !found || a.pv.UID != pv.UID {
		a = attempt{pv: pv}
	}
	change(&a)
	r.byName[pv.Name] = a
}

func (r *Removals) get(name string) (attempt, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, found := r.byName[name]
	return a, found
}

func (r *Removals) find(matches func(attempt) bool) (found []attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.byName {
		if matches(a) {
			found = append(found, a)
		}
	}
	return found
}

func (r *Removals) forget(pv *v1.PersistentVolume) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a, found := r.byName[pv.Name]; found && a.pv.UID == pv.UID {
		delete(r.byName, pv.Name)
	}
}

func isDue(pv *v1.PersistentVolume) bool {
	return pv.Status.Phase == v1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete
}

// isWantedAgain says whether, going by the caches, the PV has been set to Retain or claimed again since it was checked.
func (r *Removals) isWantedAgain(due *v1.PersistentVolume) bool {
	pv, err := r.cluster.Volumes.Lister().Get(due.Name)
	if err != nil || pv.UID != due.UID {
		return false
	}
	// The cache may still have the claim whose deletion released the PV.
	isNew := func(claim *v1.PersistentVolumeClaim) bool { return string(claim.UID) != claimOf(due) }
	return !isDue(pv) || claimOf(pv) != claimOf(due) || slices.ContainsFunc(r.cluster.ClaimsNaming(pv.Name), isNew)
}

// recheck has each helper of the attempt replaced, which its check then refuses.
func (r *Removals) recheck(a attempt) {
	for node := range a.nodes {
		r.dispatcher.Recheck(node, keyOf(a.pv))
	}
}

func (r *Removals) stopIfWanted(name string) {
	if a, found := r.get(name); found && r.isWantedAgain(a.pv) {
		r.recheck(a)
		r.loop.Add(name)
	}
}

// stopIfShared is for a new PV, which somebody may have written to save a directory.
func (r *Removals) stopIfShared(pv *v1.PersistentVolume) {
	for _, a := range r.find(func(a attempt) bool {
		return task.Overlap(volume.PathOf(a.pv), volume.PathOf(pv)) && a.pv.Name != pv.Name
	}) {
		if a.Directory(a.pv).UseBy(pv, r.cluster.AllNodes()) != volume.Unused {
			r.recheck(a)
		}
	}
}

// finished reports each removal as soon as the helper has answered. The caller
// of the delete may have stopped waiting, and never collect the outcome.
func (r *Removals) finished(job dispatch.Finished) {
	a, found := r.get(nameIn(job.Key))
	switch {
	case !found || job.Key != keyOf(a.pv) || a.removed:
	case job.Err == nil:
		r.update(a.pv, func(a *attempt) { a.removed = true })
		path, claim := volume.PathOf(a.pv), claimRefOf(a.pv)
		klog.InfoS("Removed the data", "claim", claim, "pv", a.pv.Name, "node", a.Node.Name, "path", path)
		r.events.Eventf(a.pv, v1.EventTypeNormal, names.ReasonVolumeDeleted, "Removed %s on node %s, the data of claim %s in PV %s", path, a.Node.Name, claim, a.pv.Name)
		r.stopIfWanted(a.pv.Name)
	case a.helpers <= 1 && !errors.Is(job.Err, helperpod.ErrUnknown):
		// The failure's own event says what became of the data.
		r.forget(a.pv)
	}
}
