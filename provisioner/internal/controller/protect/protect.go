// Package protect keeps autoscalers from removing the nodes that hold data. They take
// a node for idle when no pod runs there, and its volumes would go with it.
package protect

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

const (
	// debounce lets a burst of changes share one look at the nodes.
	debounce = time.Second
	// recheckCopies is how often the journals and snapshots are read while they alone hold a node.
	recheckCopies = 20 * time.Second
)

// Config says where data other than anynode's own PVs is recorded.
type Config struct {
	// Namespace has the journals.
	Namespace string
	// Takeover is the provisioner that anynode replaces, or empty.
	Takeover string
	// Snapshots is nil while they are turned off.
	Snapshots *snapshot.Client
}

// Protector looks at all nodes at once, with one worker.
type Protector struct {
	config  Config
	cluster *cluster.Cluster
	loop    *loop.Loop[struct{}]

	// withCopies are the nodes that had a snapshot or a job's copy at copiesReadAt. Those are in no shared cache.
	withCopies   sets.Set[string]
	copiesReadAt time.Time
	// copyMade says that a helper has made one since then.
	copyMade atomic.Bool
}

// New starts to collect work, which Run does.
func New(c *cluster.Cluster, dispatcher *dispatch.Dispatcher, config Config) (*Protector, error) {
	p := &Protector{config: config, cluster: c}
	p.loop = loop.New("protected nodes", p.reconcile)
	p.copyMade.Store(true)
	dispatcher.OnFinished(func(job dispatch.Finished) {
		reserves := job.Task.Create != nil && job.Task.Create.Reserve != nil
		if reserves || job.Task.Snapshot != nil {
			p.copyMade.Store(true)
			p.lookAfter(debounce)
		}
	})
	changed := func(any) { p.lookAfter(debounce) }
	return p, errors.Join(
		loop.OnChange(c.Nodes.Informer(), changed),
		loop.OnChange(c.Volumes.Informer(), changed),
		loop.OnDelete(c.Volumes.Informer(), changed),
		loop.OnChange(c.Claims.Informer(), changed),
	)
}

// Run works until ctx ends.
func (p *Protector) Run(ctx context.Context) { p.loop.Run(ctx, 1) }

func (p *Protector) lookAfter(delay time.Duration) { p.loop.AddAfter(struct{}{}, delay) }

func (p *Protector) reconcile(ctx context.Context, _ struct{}) error {
	var problems []error
	var others []*v1.Node
	withVolumes := p.nodesWithVolumes()
	for _, node := range p.cluster.AllNodes() {
		if withVolumes.Has(node.Name) {
			problems = append(problems, p.annotate(ctx, node, protect))
		} else {
			others = append(others, node)
		}
	}
	if err := p.refreshCopies(ctx, others); err != nil {
		return errors.Join(append(problems, err)...)
	}
	for _, node := range others {
		if p.withCopies.Has(node.Name) {
			problems = append(problems, p.annotate(ctx, node, protect))
			p.lookAfter(recheckCopies - time.Since(p.copiesReadAt))
		} else {
			problems = append(problems, p.annotate(ctx, node, unprotect))
		}
	}
	return errors.Join(problems...)
}

// refreshCopies reads them anew if that may change what happens to one of these nodes, which have no volumes.
func (p *Protector) refreshCopies(ctx context.Context, nodes []*v1.Node) error {
	isDue := p.copyMade.Swap(false)
	for _, node := range nodes {
		if p.withCopies.Has(node.Name) {
			isDue = isDue || time.Since(p.copiesReadAt) >= recheckCopies
		} else {
			isDue = isDue || isProtected(node)
		}
	}
	if !isDue {
		return nil
	}
	withCopies, err := p.nodesWithCopies(ctx)
	if err != nil {
		p.copyMade.Store(true)
		return err
	}
	p.withCopies, p.copiesReadAt = withCopies, time.Now()
	return nil
}
