// Package mover moves volumes, with their data, to another node or drive, and imports directories.
//
// Two rules hold at every step of a move. The source is the truth until the journal says Switching,
// and the target from then on. And a pod can start on at most one of them: the PV admits no node
// while the last changes are copied, and the source directory is by then under another name.
//
// A phase is stored before anything is done in it, and all that is done can be repeated,
// so a new leader takes a job up by running its phase again.
package mover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// Config is what moves and imports work with.
type Config struct {
	cluster.Inventories
	Dispatcher *dispatch.Dispatcher
	Transfers  *transfer.Runner
	Events     record.EventRecorder
	// Namespace is anynode's own, which has the journals.
	Namespace string
	// Takeover is the provisioner that anynode replaces, if any.
	Takeover string
	// Removal finds a source's directory. A move ends by removing it, so the rules of a delete apply.
	Removal reclaim.Planner
	// OnEnded is told the id of each job whose journal has been removed.
	OnEnded func(id string)
	// GracePeriod is how long a new copy must have been in use before the old one is removed.
	GracePeriod time.Duration
	// GoneGracePeriod is how long a spare copy is waited for if its node or disk is gone.
	GoneGracePeriod time.Duration
	// BytesPerSecond limits each job's copying while its pods run. Zero is no limit.
	BytesPerSecond int64
}

// Mover starts a job for each request to move, and sees it through.
type Mover struct {
	Config
	journal  journal.Journal[move.Job]
	requests *loop.Loop[string]
	metrics  *metrics
	running  sync.WaitGroup
	// unsaved has, by PV, the id of a journal whose creation failed and may have taken effect. Only the requests' one worker uses it.
	unsaved map[string]string
	// choosing is held from reading where other moves go until this one's node is stored.
	choosing sync.Mutex

	mu   sync.Mutex
	jobs map[string]*job
	// turns lets one move at a time leave each node.
	turns      map[string]*semaphore.Weighted
	evacuating sets.Set[string]
}

// New starts to collect work, which Run does.
func New(config Config, registry prometheus.Registerer) (*Mover, error) {
	m := &Mover{
		Config: config, journal: move.Journal(config.Cluster.Client, config.Namespace),
		unsaved: map[string]string{}, jobs: map[string]*job{}, turns: map[string]*semaphore.Weighted{}, evacuating: sets.New[string](),
	}
	m.requests = loop.New("moves", m.consider)
	m.metrics = newMetrics(m.entries)
	return m, errors.Join(
		registry.Register(m.metrics),
		loop.OnChange(m.Cluster.Volumes.Informer(), m.volumeChanged),
		loop.OnChange(m.Cluster.Nodes.Informer(), m.nodeChanged),
		loop.OnDelete(m.Cluster.Nodes.Informer(), func(node *v1.Node) { m.setEvacuating(node.Name, false) }),
	)
}

// Run works until ctx ends.
func (m *Mover) Run(ctx context.Context) {
	// All are registered before any runs, so that the moves under way have their turns back first.
	var resumed []*job
	for _, entry := range listOnce(ctx, m.journal) {
		j := m.add(entry)
		if entry.Phase != move.Checking && !move.IsOver(entry.Phase) {
			j.hasTurn = m.turnOf(entry.Job.From).TryAcquire(1)
		}
		resumed = append(resumed, j)
	}
	for _, j := range resumed {
		m.running.Go(func() { j.run(ctx) })
	}
	m.requests.Run(ctx, 1)
	m.running.Wait()
}

// listOnce tries until it has the jobs that an earlier leader left, or ctx ends.
func listOnce[T any](ctx context.Context, of journal.Journal[T]) []journal.Entry[T] {
	for backoff := loop.Backoff[struct{}](); ctx.Err() == nil; sleep(ctx, backoff.When(struct{}{})) {
		entries, err := of.List(ctx)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot take up every long job")
		}
		if err == nil || errors.Is(err, journal.ErrUnreadable) {
			return entries
		}
	}
	return nil
}

func (m *Mover) add(entry move.Entry) *job {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.jobs[entry.ID] = &job{Mover: m, Running: m.journal.Resume(entry), id: entry.ID}
	return m.jobs[entry.ID]
}

func (m *Mover) forget(j *job) {
	m.mu.Lock()
	delete(m.jobs, j.id)
	m.mu.Unlock()
	for _, v := range j.Entry().Job.Volumes {
		m.requests.Add(v.PV.Name)
	}
}

// allJobs returns the jobs, oldest phase first.
func (m *Mover) allJobs() []*job {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.jobs), func(a, b *job) int { return a.Entry().Since.Compare(b.Entry().Since) })
}

func (m *Mover) entries() []*move.Entry {
	var entries []*move.Entry
	for _, j := range m.allJobs() {
		entries = append(entries, j.Entry())
	}
	return entries
}

func (m *Mover) turnOf(node string) *semaphore.Weighted {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.turns[node] == nil {
		m.turns[node] = semaphore.NewWeighted(1)
	}
	return m.turns[node]
}

func sleep(ctx context.Context, period time.Duration) {
	select {
	case <-time.After(period):
	case <-ctx.Done():
	}
}
