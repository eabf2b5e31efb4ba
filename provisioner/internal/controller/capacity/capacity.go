// Package capacity publishes a CSIStorageCapacity for each node and class, so that
// the scheduler passes over nodes that would refuse a claim.
//
// The figures are taken from the answers of helpers that run anyway, those of package usage included. A node is
// scanned only when such an answer misses one of its disks, when it lacks an object, or when a pod fits nowhere.
package capacity

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// debounce lets a burst of changes share one scan and one round of writes.
	debounce = time.Second
	// workers is the most nodes that are scanned at once.
	workers = 32
	byNode  = "node"
)

// Dispatcher is what a Publisher needs of a *dispatch.Dispatcher.
type Dispatcher interface {
	Wait(context.Context, dispatch.Job) (dispatch.Outcome, error)
	Observe(func(dispatch.Report))
	CheckNode(*v1.Node) error
}

// Config says in which namespace the objects are kept, and who owns them for garbage collection.
type Config struct {
	Namespace string
	Owners    []metav1.OwnerReference
	// Recheck, unless zero, is how often the nodes are scanned for a pod that still fits nowhere.
	Recheck time.Duration
}

// Publisher keeps the objects current.
type Publisher struct {
	config      Config
	cluster     *cluster.Cluster
	inventories cluster.Inventories
	dispatcher  Dispatcher
	events      record.EventRecorder
	objects     cache.SharedIndexInformer
	changes     changes
	loop        *loop.Loop[string]
}

// New starts to collect work, which Run does.
func New(inventories cluster.Inventories, dispatcher Dispatcher, events record.EventRecorder, config Config) (*Publisher, error) {
	c := inventories.Cluster
	p := &Publisher{
		config: config, cluster: c, inventories: inventories, dispatcher: dispatcher, events: events,
		changes: changes{byNode: map[string]nodeChanges{}},
	}
	p.loop = loop.New("capacity", p.reconcile)
	p.objects = storageinformers.NewFilteredCSIStorageCapacityInformer(c.Client, config.Namespace, 0,
		cache.Indexers{byNode: func(object any) ([]string, error) {
			return []string{object.(*storagev1.CSIStorageCapacity).Annotations[names.Node]}, nil
		}},
		func(options *metav1.ListOptions) { options.LabelSelector = driverLabel + "=" + names.Provisioner })

	dispatcher.Observe(func(report dispatch.Report) {
		if outdatesFigures(report) {
			p.changes.record(report)
			p.enqueue(report.Node)
		}
	})
	return p, errors.Join(
		onAnyChange(c.Nodes.Informer(), func(node *v1.Node) { p.enqueue(node.Name) }),
		onAnyChange(p.objects, func(object *storagev1.CSIStorageCapacity) { p.enqueue(object.Annotations[names.Node]) }),
		onAnyChange(c.Classes.Informer(), func(*storagev1.StorageClass) {
			for _, node := range c.AllNodes() {
				p.enqueue(node.Name)
			}
		}),
		p.watchDemand(),
	)
}

// Run works until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	go p.objects.RunWithContext(ctx)
	if cache.WaitForCacheSync(ctx.Done(), p.objects.HasSynced) {
		if p.config.Recheck > 0 {
			go wait.Until(p.recheckDemand, p.config.Recheck, ctx.Done())
		}
		p.loop.Run(ctx, workers)
	}
}

// enqueue has the node reconciled. That makes no API request if the node has all its objects and its disks have not changed.
func (p *Publisher) enqueue(node string) { p.loop.AddAfter(node, debounce) }

func onAnyChange[T any](informer cache.SharedInformer, handle func(T)) error {
	return errors.Join(loop.OnChange(informer, handle), loop.OnDelete(informer, handle))
}
