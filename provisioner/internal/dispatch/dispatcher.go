// Package dispatch gets tasks done on nodes, in as few helper pods as it can.
//
// The first job for a node starts a helper at once. Jobs that arrive meanwhile
// ride together in the next one.
package dispatch

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// patience is how long one helper may keep Do's callers waiting.
	patience = 8 * time.Second
	// keepOutcome is how long an outcome waits for its caller. It outlasts the longest backoff.
	keepOutcome = 2 * time.Minute
)

// Config says where and as whom helpers run.
type Config struct {
	Settings
	Namespace string
	// StartedBy is names.ByController or names.ByPlugin.
	StartedBy string
	// Owners take the helpers along when they are deleted.
	Owners []metav1.OwnerReference
	// Shortcut is optional.
	Shortcut helperpod.Shortcut
}

// Dispatcher queues jobs and runs their helpers. It is safe for concurrent use.
type Dispatcher struct {
	config    Config
	runner    *helperpod.Runner
	observers []func(Report)
	finished  []func(Finished)
	abandoned []func(Job)
	bad       badMounts

	// Helpers outlive the calls that ask for them, so they have a context of their own.
	helpers     context.Context
	stopHelpers context.CancelFunc
	serving     sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	lanes   map[laneKey]*lane
	tickets map[ticketKey]*ticket
}

type ticketKey struct{ node, key string }

// ticket is a job from when it is queued until its outcome is collected.
type ticket struct {
	Job
	lane   *lane
	queued time.Time
	// outcome and err may be read once done is closed.
	done    chan struct{}
	outcome Outcome
	err     error
}

// New returns a dispatcher whose helpers end with ctx, or at Close.
func New(ctx context.Context, client kubernetes.Interface, config Config) *Dispatcher {
	d := &Dispatcher{
		config: config,
		runner: &helperpod.Runner{
			Client:          client,
			Namespace:       config.Namespace,
			ForbiddenTaints: config.ForbiddenTaints,
			StartTimeout:    config.StartTimeout,
			Shortcut:        config.Shortcut,
		},
		lanes:   map[laneKey]*lane{},
		tickets: map[ticketKey]*ticket{},
	}
	d.helpers, d.stopHelpers = context.WithCancel(ctx)
	return d
}

// Observe has a function told of each batch, before the batch's callers are.
// Call it before the first job.
func (d *Dispatcher) Observe(observer func(Report)) {
	d.observers = append(d.observers, observer)
}

// OnFinished has a function told of each job that ends, unless its Check withdrew
// it. Call it before the first job.
func (d *Dispatcher) OnFinished(observer func(Finished)) {
	d.finished = append(d.finished, observer)
}

// OnAbandoned has a function told of each job that succeeded and whose caller
// never came back for it. Call it before the first job.
func (d *Dispatcher) OnAbandoned(observer func(Job)) {
	d.abandoned = append(d.abandoned, observer)
}

// CheckNode says why no helper would be started on the node.
func (d *Dispatcher) CheckNode(node *v1.Node) error {
	return withRemedy(d.runner.CheckNode(node))
}

// RemoveLeftovers removes the helpers of an earlier process, and returns their nodes.
func (d *Dispatcher) RemoveLeftovers(ctx context.Context) ([]string, error) {
	return d.runner.RemoveLeftovers(ctx, labels.Set{names.HelperLabel: d.config.StartedBy})
}

// Do runs the job, or rejoins it. If a helper takes long it returns a
// *PendingError, and the job goes on: a stalled node ties up no caller.
// A task that failed on the node is a *FaultError.
func (d *Dispatcher) Do(ctx context.Context, job Job) (Outcome, error) {
	t := d.join(job)
	for {
		select {
		case <-t.done:
			return d.collect(t)
		default:
		}
		remaining, pending := d.patienceFor(t.lane)
		if remaining <= 0 {
			return Outcome{}, pending
		}
		select {
		case <-t.done:
		case <-time.After(remaining):
		case <-ctx.Done():
			return Outcome{}, ctx.Err()
		}
	}
}

// Wait is like Do, but waits for as long as the job takes.
func (d *Dispatcher) Wait(ctx context.Context, job Job) (Outcome, error) {
	t := d.join(job)
	select {
	case <-t.done:
		return d.collect(t)
	case <-ctx.Done():
		return Outcome{}, ctx.Err()
	}
}

// Close starts no more helpers, lets the running ones finish until ctx ends,
// and removes the rest. Jobs that are still queued are never answered.
func (d *Dispatcher) Close(ctx context.Context) {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	defer context.AfterFunc(ctx, d.stopHelpers)()
	d.serving.Wait()
	d.stopHelpers()
}

func (d *Dispatcher) join(job Job) *ticket {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := ticketKey{job.Node, job.Key}
	if d.tickets[key] == nil {
		d.tickets[key] = &ticket{Job: job, queued: time.Now(), done: make(chan struct{})}
		d.enqueue(d.tickets[key])
	}
	return d.tickets[key]
}

func (d *Dispatcher) finish(t *ticket, outcome Outcome, err error) {
	for _, observe := range d.finished {
		observe(Finished{Job: t.Job, Took: time.Since(t.queued), Err: err})
	}
	d.answer(t, outcome, err)
}

// answer hands the outcome to the job's callers.
func (d *Dispatcher) answer(t *ticket, outcome Outcome, err error) {
	t.outcome, t.err = outcome, err
	close(t.done)
	time.AfterFunc(keepOutcome, func() {
		if d.forget(t) && err == nil {
			for _, observe := range d.abandoned {
				observe(t.Job)
			}
		}
	})
}

func (d *Dispatcher) collect(t *ticket) (Outcome, error) {
	d.forget(t)
	return t.outcome, t.err
}

// forget says whether the ticket was still waiting to be collected.
func (d *Dispatcher) forget(t *ticket) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := ticketKey{t.Node, t.Key}
	if d.tickets[key] != t {
		return false
	}
	delete(d.tickets, key)
	return true
}
