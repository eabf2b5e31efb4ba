// Package mover moves volumes, with their data, to another node or drive.
//
// Two rules hold at every step of a move. The source is the truth until the journal says Switching,
// and the target from then on. And a pod can start on at most one of them: the PV admits no node
// while the last changes are copied, and the source directory is by then under another name.
package mover

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// Config is what moves work with.
type Config struct {
	Cluster *cluster.Cluster
	Classes class.Resolver
	Filler  *fill.Filler
	Jobs    *jobs.Host
	Events  record.EventRecorder
	// Namespace is anynode's own, which has the journals.
	Namespace string
	// Takeover is the provisioner that anynode replaces, if any.
	Takeover string
	// Removal finds a source's directory. A move ends by removing it, so the rules of a delete apply.
	Removal reclaim.Planner
	// GracePeriod is how long a new copy must have been in use before the old one is removed.
	GracePeriod time.Duration
	// MaxPause is the longest that a move may keep pods stopped, unless its PVs say otherwise.
	MaxPause time.Duration
	// Parallel is how many moves may leave a node at once.
	Parallel int
}

// Mover starts a job for each request to move, and sees it through.
type Mover struct {
	Config
	journal  journal.Journal[move.Job]
	requests *loop.Loop[string]
	metrics  *metrics
	runner   *jobs.Runner[move.Job, *job]
	// unsaved has, by PV, the id of a journal whose creation failed and may have taken effect. Only the requests' one worker uses it.
	unsaved map[string]string
	// choosing is held from reading where other moves go until this one's node is stored.
	choosing sync.Mutex
	turns    *turns

	mu         sync.Mutex
	evacuating sets.Set[string]
}

// New starts to collect work, which Run does.
func New(config Config, registry prometheus.Registerer) (*Mover, error) {
	m := &Mover{
		Config: config, journal: move.Journal(config.Cluster.Client, config.Namespace),
		unsaved: map[string]string{}, turns: newTurns(config.Parallel), evacuating: sets.New[string](),
	}
	m.runner = jobs.NewRunner(config.Jobs, m.journal, m.newJob)
	m.requests = loop.New("moves", m.consider)
	m.metrics = newMetrics(m.entries)
	return m, errors.Join(
		registry.Register(m.metrics),
		loop.OnChange(m.Cluster.Volumes.Informer(), m.volumeChanged),
		loop.OnChange(m.Cluster.Claims.Informer(), m.claimChanged),
		loop.OnChange(m.Cluster.Nodes.Informer(), m.nodeChanged),
		loop.OnDelete(m.Cluster.Nodes.Informer(), func(node *v1.Node) { m.setEvacuating(node.Name, false) }),
	)
}

// Run works until ctx ends.
func (m *Mover) Run(ctx context.Context) {
	m.runner.Resume(ctx)
	m.requests.Run(ctx, 1)
	m.runner.Wait()
}

func (m *Mover) entries() []*move.Entry {
	var entries []*move.Entry
	for _, j := range m.runner.All() {
		entries = append(entries, j.Entry())
	}
	return entries
}
