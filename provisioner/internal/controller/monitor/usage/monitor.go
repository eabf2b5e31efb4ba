// Package usage has a helper measure each node that has volumes, once in each interval.
//
// It keeps what the volumes hold. The helper's answer also describes the node's disks,
// which the metrics, the published capacity and the sweeper take from any answer.
package usage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// MinInterval leaves a helper the time to start and to end.
const MinInterval = 5 * time.Second

// Config says how often to measure, and what.
type Config struct {
	Interval time.Duration
	// Takeover names a replaced provisioner, whose volumes are measured too.
	Takeover string
}

// Monitor measures the nodes, and keeps the last figures of their volumes.
type Monitor struct {
	Config
	cluster     *cluster.Cluster
	inventories cluster.Inventories
	dispatcher  *dispatch.Dispatcher
	events      record.EventRecorder
	started     time.Time
	// busy holds the names of the nodes, and the ids of the shares, that are being measured.
	busy sync.Map

	mu sync.Mutex
	// readings go by UID, since a PV that has moved keeps its name.
	readings map[types.UID]reading
}

// New returns a monitor that starts no helper before Run.
func New(inventories cluster.Inventories, dispatcher *dispatch.Dispatcher, events record.EventRecorder, config Config) *Monitor {
	return &Monitor{
		Config: config, cluster: inventories.Cluster, inventories: inventories, dispatcher: dispatcher, events: events,
		started: time.Now(), readings: map[types.UID]reading{},
	}
}

// budget is how long the walks on one node may take.
func (m *Monitor) budget() time.Duration { return m.Interval / 5 }

// Run works until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var measuring sync.WaitGroup
	defer measuring.Wait()
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		for id, targets := range m.sharedTargets() {
			measuring.Go(func() { m.measureShare(ctx, id, targets) })
		}
		nodes := m.beginRound()
		for i, node := range nodes {
			// The last node still has its budget before the interval ends.
			delay := (m.Interval - m.budget()) / time.Duration(len(nodes)) * time.Duration(i)
			measuring.Go(func() {
				select {
				case <-time.After(delay):
					m.measure(ctx, node)
				case <-ctx.Done():
				}
			})
		}
	}, m.Interval)
}

// beginRound returns the nodes that have volumes, and forgets the volumes that have gone.
// The order is fixed, so that a node keeps its place in the interval.
func (m *Monitor) beginRound() (nodes []string) {
	existing := map[types.UID]bool{}
	for _, node := range m.cluster.AllNodes() {
		targets := m.targetsOn(node)
		if len(targets) > 0 {
			nodes = append(nodes, node.Name)
		}
		for _, t := range targets {
			existing[t.pv.UID] = true
		}
	}
	for _, pv := range m.cluster.SharedVolumes() {
		existing[pv.UID] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.readings, func(uid types.UID, _ reading) bool { return !existing[uid] })
	slices.Sort(nodes)
	return nodes
}

// measure does not retry a failure. The next round does, and until then the metrics show the figures' growing age.
func (m *Monitor) measure(ctx context.Context, name string) {
	if _, isBusy := m.busy.LoadOrStore(name, true); isBusy {
		return
	}
	defer m.busy.Delete(name)
	node, err := m.cluster.Nodes.Lister().Get(name)
	if err != nil || !isReady(node) {
		return
	}
	job := dispatch.Job{Node: name, Key: "measure", Bases: m.inventories.Of(node).UsedBases()}
	m.walk(ctx, job, m.targetsOn(node), func(dispatch.Outcome) bool { return true })
}

// walk gives the job its tasks, and says whether it has noted them all. It stops at an outcome that does not count.
func (m *Monitor) walk(ctx context.Context, job dispatch.Job, all []target, counts func(dispatch.Outcome) bool) bool {
	// A volume without a claim has no series, so it is spared the walk. Its disk is still looked at.
	batches := inBatches(slices.DeleteFunc(slices.Clone(all), func(t target) bool { return t.pv.Status.Phase == v1.VolumeReleased }))
	for _, targets := range batches {
		measure := &task.Measure{Budget: m.budget() / time.Duration(len(batches))}
		for _, t := range targets {
			measure.Volumes = append(measure.Volumes, t.Location)
		}
		job.Task = task.Task{Measure: measure}
		outcome, err := m.dispatcher.Wait(ctx, job)
		if err != nil {
			klog.FromContext(ctx).Info("Cannot measure the node's volumes", "node", job.Node, "cause", err)
			return false
		}
		if !counts(outcome) {
			return false
		}
		for _, t := range targets {
			if i := slices.IndexFunc(outcome.Usages, func(u task.Usage) bool { return u.Volume == t.Volume }); i >= 0 {
				m.note(t, outcome.Usages[i], outcome.Disks[t.Base])
			}
		}
	}
	return true
}

func isReady(node *v1.Node) bool {
	_, isDown := nodefit.DownSince(node)
	return !isDown
}
