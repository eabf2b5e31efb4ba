// Package dispatch gets tasks done on nodes, in as few helper pods as it can.
//
// The first job for a node starts a helper at once. Jobs that arrive meanwhile
// ride together in the next one.
package dispatch

import (
	"context"
	"fmt"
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
	// Owners take the helpers along when they are deleted. With none, a helper belongs to its node.
	Owners []metav1.OwnerReference
	// Replica, if set, is the name of this process's pod, to show on its helpers.
	Replica string
	// MayStart, if set, has the last word before each pod is created.
	MayStart func() error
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
	missing   missingPaths
	clocks    nodeClocks

	// Helpers outlive the calls that ask for them, so they have a context of their own.
	helpers     context.Context
	stopHelpers context.CancelFunc
	serving     sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	lanes   map[laneKey]*lane
	tickets map[ticketKey]*ticket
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
//
// The outcome always belongs to this call's task. If the one that is waiting to be collected is stale, the job runs again.
func (d *Dispatcher) Do(ctx context.Context, job Job) (Outcome, error) {
	return d.ask(job, func(t *ticket) error { return d.awaitBriefly(ctx, t) })
}

// Submit queues the jobs in this order, so that they can share a helper. Do or Wait then collects each.
func (d *Dispatcher) Submit(jobs ...Job) {
	var keys []string
	for _, job := range jobs {
		keys = append(keys, job.Key)
	}
	for _, job := range jobs {
		job.Companions = keys
		d.join(job, false)
	}
}

// Wait is like Do, but waits for as long as the job takes.
func (d *Dispatcher) Wait(ctx context.Context, job Job) (Outcome, error) {
	return d.ask(job, func(t *ticket) error {
		select {
		case <-t.done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (d *Dispatcher) ask(job Job, await func(*ticket) error) (Outcome, error) {
	if workOf(job.Task.Kind()) == "" {
		return Outcome{}, fmt.Errorf("no lane carries the task of %q; report this as a bug in anynode", job.Key)
	}
	for again := false; ; again = true {
		a := d.join(job, again)
		if err := await(a.ticket); err != nil {
			return Outcome{}, err
		}
		if !a.isStale() {
			d.forget(a.ticket)
			return a.ticket.outcome, a.ticket.err
		}
		d.abandon(a.ticket)
	}
}

func (d *Dispatcher) awaitBriefly(ctx context.Context, t *ticket) error {
	for !t.isDone() {
		remaining, pending := d.patienceFor(t.lane)
		if remaining <= 0 {
			return pending
		}
		select {
		case <-t.done:
		case <-time.After(remaining):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Recheck is for a job whose Check may no longer pass. If the job has a helper, that is removed at
// once, and the checks of all its jobs are made again for the next.
func (d *Dispatcher) Recheck(node, key string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.tickets[ticketKey{node, key}]; t != nil && !t.isDone() {
		select {
		case t.replace <- struct{}{}:
		default: // The job is still queued, or its helper is about to be replaced already.
		}
	}
}

// Forget drops what helpers have told of a node that is deleted. One that takes its name may be another machine.
func (d *Dispatcher) Forget(node string) {
	d.missing.forget(node)
	d.clocks.forget(node)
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
