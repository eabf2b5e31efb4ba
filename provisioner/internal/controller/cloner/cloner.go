// Package cloner fills a claim's new volume from its source, on the same node or another.
//
// A copy may take hours, so it runs apart from the provisioner library's workers. It has no journal:
// the claim names source and node, the disk has the reservation, and a new leader takes up the helpers.
package cloner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/clonesource"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	// patience is how long Copy waits, so that a small clone is made in one call.
	patience = 8 * time.Second
	// copiesPerNode is how many clones read from one node at once.
	copiesPerNode = 2
)

// ErrUnderWay says that the copy goes on. The claim is changed when it ends, which brings it to Provision again.
var ErrUnderWay = errors.New("its copy is under way")

// Config is what a Cloner works with.
type Config struct {
	Inventories cluster.Inventories
	Dispatcher  *dispatch.Dispatcher
	Transfers   *transfer.Runner
	Events      record.EventRecorder
	// Sweep has nodes scanned for directories without a PV.
	Sweep func(nodes ...string)
}

// Order is a clone that is wanted.
type Order struct {
	Claim  *v1.PersistentVolumeClaim
	Source *clonesource.Source
	// Create is the job that would make the claim an empty volume.
	Create dispatch.Job
}

func (o Order) volume() string { return o.Create.Task.Create.Volume }

// Made is a volume that is ready for its PV.
type Made struct {
	task.Location
	Placement task.Placement
}

// Cloner runs the copies. It is safe for concurrent use, with one Copy for each claim at a time.
type Cloner struct {
	Config
	cluster *cluster.Cluster
	// leading ends the work on all copies, and leaves their helpers running.
	leading context.Context
	loop    *loop.Loop[string]

	// mu also guards the fields of each clone.
	mu sync.Mutex
	// clones are known from their first Copy until their claim is bound or deleted, by the name of their volume.
	clones  map[string]*clone
	readers map[string]*semaphore.Weighted
}

type clone struct {
	// claim gives only the name and the UID.
	claim *v1.PersistentVolumeClaim
	// try is nil once its outcome has been collected.
	try *try
	// awaited says that a Copy is waiting for the try.
	awaited bool
	// reserved are the places that tries have begun to fill.
	reserved []transfer.Target
	// delivered is the place that was given out for a PV, if any.
	delivered *transfer.Target
	// inherited says that the claim was bound or deleted before this leader saw it wait, so a pod may have used the copy.
	inherited bool
}

// try is one go at a copy. Its outcome may be read once done is closed.
type try struct {
	node   string
	cancel context.CancelFunc
	done   chan struct{}
	made   Made
	err    error
}

// New starts to collect work, which Run does. Copies run until ctx ends.
func New(ctx context.Context, config Config) (*Cloner, error) {
	c := &Cloner{Config: config, cluster: config.Inventories.Cluster, leading: ctx, clones: map[string]*clone{}, readers: map[string]*semaphore.Weighted{}}
	c.loop = loop.New("clones", c.follow)
	settled := func(claim *v1.PersistentVolumeClaim) {
		if claim.Spec.DataSource != nil {
			c.loop.Add(volume.NameFor(claim))
		}
	}
	claims := c.cluster.Claims.Informer()
	return c, errors.Join(loop.OnDelete(claims, settled), loop.OnChange(claims, func(claim *v1.PersistentVolumeClaim) {
		if claim.Spec.VolumeName != "" {
			settled(claim)
		}
	}))
}

// Run works until ctx ends.
func (c *Cloner) Run(ctx context.Context) {
	c.loop.Add(leftovers)
	c.loop.Run(ctx, 4)
}

// HasBegun says whether the claim's volume is being filled on the node, or has been in part.
func (c *Cloner) HasBegun(claim *v1.PersistentVolumeClaim, node string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.clones[volume.NameFor(claim)]
	return known != nil && (known.try != nil && known.try.node == node ||
		slices.ContainsFunc(known.reserved, func(t transfer.Target) bool { return t.Node == node }))
}

// Copy starts the copy or rejoins it, and fails with ErrUnderWay if that takes long. After another error, the next Copy resumes it.
func (c *Cloner) Copy(ctx context.Context, order Order) (Made, error) {
	known, t := c.join(order)
	select {
	case <-t.done:
	case <-time.After(patience):
	case <-ctx.Done():
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	known.awaited = false
	// The claim may have been deleted meanwhile.
	defer c.loop.Add(order.volume())
	if !t.isDone() {
		return Made{}, ErrUnderWay
	}
	if known.try = nil; t.err == nil {
		known.delivered = &transfer.Target{Node: t.node, Held: task.Held{Location: t.made.Location}}
	}
	return t.made, t.err
}

func (c *Cloner) join(order Order) (*clone, *try) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.clones[order.volume()]
	if known == nil {
		known = &clone{claim: order.Claim}
		c.clones[order.volume()] = known
	}
	if known.try == nil || known.try.node != order.Create.Node {
		known.try = c.start(order, known)
	}
	known.awaited = true
	return known, known.try
}

// start begins a try, in the place of one on another node.
func (c *Cloner) start(order Order, known *clone) *try {
	ctx, cancel := context.WithCancel(c.leading)
	t, earlier := &try{node: order.Create.Node, cancel: cancel, done: make(chan struct{})}, known.try
	if c.readers[order.Source.Node.Name] == nil {
		c.readers[order.Source.Node.Name] = semaphore.NewWeighted(copiesPerNode)
	}
	work := &copying{Cloner: c, Order: order, known: known, turns: c.readers[order.Source.Node.Name]}
	go func() {
		defer cancel()
		earlier.stop()
		t.made, t.err = work.run(ctx)
		close(t.done)
		c.loop.Add(order.volume())
	}()
	return t
}

func (t *try) isDone() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// stop returns when the try, which may be nil, has ended. Its helpers go on.
func (t *try) stop() {
	if t != nil {
		t.cancel()
		<-t.done
	}
}
