// Package hung reports base paths whose disks have stopped answering, and notices when they are back.
package hung

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// lookAgain is how often a hung path is scanned. Until the next scan,
// its return and any orphan that a stuck helper left go unnoticed.
const lookAgain = time.Minute

// Watcher does nothing until a helper reports a path that hangs.
type Watcher struct {
	inventories cluster.Inventories
	dispatcher  *dispatch.Dispatcher
	events      record.EventRecorder
	loop        *loop.Loop[string]

	mu     sync.Mutex
	byNode map[string]sets.Set[string]
}

// NewWatcher starts to collect work, which Run does.
func NewWatcher(inventories cluster.Inventories, dispatcher *dispatch.Dispatcher, events record.EventRecorder) *Watcher {
	w := &Watcher{inventories: inventories, dispatcher: dispatcher, events: events, byNode: map[string]sets.Set[string]{}}
	w.loop = loop.New("hung disks", w.look)
	dispatcher.Observe(w.note)
	return w
}

// Run works until ctx ends.
func (w *Watcher) Run(ctx context.Context) { w.loop.Run(ctx, 4) }

func (w *Watcher) note(report dispatch.Report) {
	node, err := w.inventories.Cluster.Nodes.Lister().Get(report.Node)
	if err != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for path, disk := range report.Disks {
		switch hangs, hung := disk.Fault != nil && disk.Fault.Cause == task.Hung, w.byNode[node.Name].Has(path); {
		case disk.Shared:
			// It is no disk of this node, and each job that needs it says so on its own claim or PV.
		case hangs && !hung:
			w.byNode[node.Name] = w.byNode[node.Name].Union(sets.New(path))
			w.warn(node, path)
			w.loop.AddAfter(node.Name, lookAgain)
		case hung && !hangs:
			w.byNode[node.Name].Delete(path)
			klog.InfoS("A base path answers again", "node", node.Name, "path", path)
			w.events.Eventf(node, v1.EventTypeNormal, names.ReasonDiskBack, "%s answers again", path)
		}
	}
}

func (w *Watcher) warn(node *v1.Node, path string) {
	fault := &dispatch.FaultError{Faults: []task.Fault{{Cause: task.Hung, Detail: path + " does not answer, so only the node's other disks serve"}}}
	klog.InfoS("A base path does not answer", "node", node.Name, "path", path)
	w.events.Event(node, v1.EventTypeWarning, names.ReasonDiskHung, fault.Error())
}

func (w *Watcher) pathsOn(node string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return sets.List(w.byNode[node])
}

// look scans the node's hung paths; the answer reaches note like
// any other report. It repeats the warning, since events expire.
func (w *Watcher) look(ctx context.Context, name string) error {
	node, err := w.inventories.Cluster.Nodes.Lister().Get(name)
	paths := w.pathsOn(name)
	if err != nil || len(paths) == 0 {
		w.forgetIfSettled(name, err != nil)
		return nil //nolint:nilerr // A node that is gone has no disks.
	}
	_, err = w.dispatcher.Wait(ctx, dispatch.Job{
		Node: name, Key: "hung disks", Task: task.Task{Scan: &task.Scan{}}, Bases: w.inventories.Of(node).Bases(paths...),
	})
	for _, path := range w.pathsOn(name) {
		w.warn(node, path)
	}
	w.loop.AddAfter(name, lookAgain)
	return err
}

func (w *Watcher) forgetIfSettled(node string, isGone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if isGone || w.byNode[node].Len() == 0 {
		delete(w.byNode, node)
	}
}
