// Package clone fills a claim's new volume from another claim or from a snapshot, on the same node or another.
//
// Find names the source, and Cloner.Fill is the whole copy, from its start to its end, on the worker that provisions the claim.
// The copy has no journal: the claim names source and node, the disk has the reservation, and a new leader takes up the helpers.
package clone

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/instant"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	// MaxWorkers is how many calls of Fill go on at once. A copy may take hours, and must leave workers for other claims.
	MaxWorkers = 64
	// copiesPerNode is how many clones read from one node at once.
	copiesPerNode = 2
)

var (
	// ErrQueued is no failure: the claim must ask again, since MaxWorkers are taken.
	ErrQueued = errors.New("the copy waits for other copies to end")
	// ErrUnwanted says that the claim has been deleted, bound or given another node.
	ErrUnwanted = errors.New("the claim no longer waits for this copy")
)

// Cloner makes the copies, and cleans up after them. It is safe for concurrent use, with one Fill for each claim at a time.
type Cloner struct {
	fill     *fill.Filler
	cluster  *cluster.Cluster
	taker    *instant.Taker
	instants journal.Journal[sourceInstant]
	// sweep has nodes scanned for directories without a PV.
	sweep    func(nodes ...string)
	cleanUps *loop.Loop[string]
	workers  *semaphore.Weighted

	mu sync.Mutex
	// traces are kept from a claim's first Fill until it is bound or deleted, by the name of its volume.
	traces map[string]trace
	// turns are those of the copies that read from each node.
	turns map[string]*semaphore.Weighted
}

// New starts to collect work, which Run does. The namespace is anynode's own.
func New(filler *fill.Filler, taker *instant.Taker, namespace string, sweep func(nodes ...string)) (*Cloner, error) {
	c := &Cloner{
		fill: filler, cluster: filler.Inventories.Cluster, sweep: sweep,
		taker: taker, instants: journal.Open[sourceInstant](filler.Inventories.Cluster.Client, namespace, journalKind),
		workers: semaphore.NewWeighted(MaxWorkers), traces: map[string]trace{}, turns: map[string]*semaphore.Weighted{},
	}
	c.cleanUps = loop.New("clones", c.cleanUp)
	changed := func(claim *v1.PersistentVolumeClaim) {
		if claim.Spec.DataSource != nil {
			c.cleanUps.Add(volume.NameFor(claim))
		}
	}
	return c, errors.Join(loop.OnChange(c.cluster.Claims.Informer(), changed), loop.OnDelete(c.cluster.Claims.Informer(), changed))
}

// Fill returns when the planned volume is a copy of the source, and is ready for its PV. After an error, the next Fill resumes the copy.
func (c *Cloner) Fill(ctx context.Context, plan fill.Plan, source *Source) (task.Location, error) {
	if !c.workers.TryAcquire(1) {
		return task.Location{}, ErrQueued
	}
	defer c.workers.Release(1)
	c.note(plan.Volume, func(t *trace) { t.claim, t.fillingOn = plan.Claim, plan.Node.Name })
	defer c.cleanUps.Add(plan.Volume)
	defer c.note(plan.Volume, func(t *trace) { t.fillingOn = "" })

	isUnwanted := func() bool { return !awaits(c.cluster.Claim(cache.MetaObjectToName(plan.Claim)), plan) }
	if isUnwanted() {
		return task.Location{}, ErrUnwanted
	}
	wanted, stop := loop.Until(ctx, isUnwanted)
	defer stop()
	target, err := c.copy(wanted, plan, source)
	if ctx.Err() == nil && wanted.Err() != nil {
		return task.Location{}, ErrUnwanted
	} else if err != nil {
		return task.Location{}, err
	}
	if err := c.checkStillWanted(ctx, plan); err != nil {
		return task.Location{}, err
	}
	c.note(plan.Volume, func(t *trace) { t.delivered = &target })
	return target.Location, nil
}

// awaits says whether the claim, which may be nil, is the plan's and still needs a volume on the plan's node.
func awaits(claim *v1.PersistentVolumeClaim, plan fill.Plan) bool {
	if claim == nil || claim.UID != plan.Claim.UID {
		return false
	}
	return claim.Spec.VolumeName == "" && claim.Annotations[storagehelpers.AnnSelectedNode] == plan.Node.Name
}

// checkStillWanted reads live, since a class that retains its volumes would keep the copy of a deleted claim for ever.
func (c *Cloner) checkStillWanted(ctx context.Context, plan fill.Plan) error {
	claim, err := c.cluster.Client.CoreV1().PersistentVolumeClaims(plan.Claim.Namespace).Get(ctx, plan.Claim.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && !awaits(claim, plan)) {
		return ErrUnwanted
	}
	return err
}

func (c *Cloner) copy(ctx context.Context, plan fill.Plan, source *Source) (transfer.Target, error) {
	if err := source.hold(ctx, c.cluster); err != nil {
		return transfer.Target{}, err
	}
	source, err := c.steadied(ctx, plan, source)
	if err != nil {
		return transfer.Target{}, err
	}
	endTurn, err := c.awaitTurn(ctx, plan.Claim, source)
	if err != nil {
		return transfer.Target{}, err
	}
	defer endTurn()

	part := fill.Part{Name: source.String(), About: volume.ClaimRef(plan.Claim), From: source.tree(), Copy: plan.Copy()}
	work := fill.Work{Node: plan.Node.Name, Parts: []fill.Part{part}, OnProgress: c.fill.InEvents(part, plan.Node.Name, names.ReasonProvisioningFailed)}
	copies, err := c.fill.Reserve(ctx, work)
	if err != nil {
		return transfer.Target{}, blameSource(err)
	}
	work.Parts[0].Copy = copies[0]
	target := transfer.Target{Node: work.Node, Held: task.Held{Location: *copies[0].Target}}
	c.note(plan.Volume, func(t *trace) { t.addReserved(target) })

	if source.CopiedInUse {
		c.warnOfTornCopy(plan.Claim, source)
	}
	klog.FromContext(ctx).Info("Copying a clone", "claim", klog.KObj(plan.Claim), "source", source.String(), "from", source.Node.Name, "to", work.Node)
	_, err = c.fill.Copy(ctx, work, fill.Pass{Final: true})
	if dispatch.HasCause(err, task.InUse) {
		return target, c.noteChange(ctx, plan, source, err)
	}
	return target, err
}

// blameSource keeps a fault of the source's node from passing for one that another node for the clone would cure.
func blameSource(err error) error {
	if errors.As(err, new(*fill.SourceError)) && !errors.As(err, new(*dispatch.PendingError)) {
		return errcode.CloneSource.Errorf("%s", err.Error())
	}
	return err
}

func (c *Cloner) awaitTurn(ctx context.Context, claim *v1.PersistentVolumeClaim, source *Source) (end func(), err error) {
	c.mu.Lock()
	turns := c.turns[source.Node.Name]
	if turns == nil {
		turns = semaphore.NewWeighted(copiesPerNode)
		c.turns[source.Node.Name] = turns
	}
	c.mu.Unlock()
	if !turns.TryAcquire(1) {
		c.fill.Events.Eventf(claim, v1.EventTypeNormal, names.ReasonCopying, "The copy of %s waits for other copies from node %s to end", source, source.Node.Name)
		err = turns.Acquire(ctx, 1)
	}
	return func() { turns.Release(1) }, err
}

// HasBegun says whether the claim's volume is being filled on the node, or has been in part.
func (c *Cloner) HasBegun(claim *v1.PersistentVolumeClaim, node string) bool {
	t, known := c.traceOf(volume.NameFor(claim))
	isThere := func(target transfer.Target) bool { return target.Node == node }
	return known && node != "" && (t.fillingOn == node || slices.ContainsFunc(t.reserved, isThere))
}
