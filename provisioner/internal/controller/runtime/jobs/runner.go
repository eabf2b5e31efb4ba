// Package jobs runs the work that has a journal, such as a move or an import, with one goroutine for each job.
//
// A phase is stored before anything is done in it, and all that is done can be repeated, so a new leader
// takes a job up by running its phase again. However a job ends, its helpers and its key go with its journal.
package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// ErrDone is what a Worker's last step returns.
var ErrDone = errors.New("the job is done")

// Worker does one job.
type Worker interface {
	// Step works on the stored phase, and returns nil once it has stored the next.
	// An error other than ErrDone becomes the job's cause, and the step is tried again.
	Step(context.Context) error
	// IsCancelled says whether the next Step would turn back. It reads only caches, and is called from any goroutine.
	IsCancelled() bool
	// TellWaiting gives the job's objects an event. An empty cause says that the wait is over.
	TellWaiting(eventType, cause string)
	// Nodes are those on which the job may have reserved a disk. They are scanned if its journal is lost.
	Nodes() []string
	// Close is called when the job has ended or the controller stops, once the Runner no longer lists it.
	Close()
}

// Runner runs the jobs of one kind. It is safe for concurrent use.
type Runner[T any, W Worker] struct {
	host      *Host
	journal   journal.Journal[T]
	newWorker func(*Job[T]) W
	written   *loop.Loop[string]
	running   sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*Job[T]
}

// NewRunner must be called before the host runs.
func NewRunner[T any, W Worker](host *Host, of journal.Journal[T], newWorker func(*Job[T]) W) *Runner[T, W] {
	r := &Runner[T, W]{host: host, journal: of, newWorker: newWorker, jobs: map[string]*Job[T]{}}
	r.written = loop.New(of.Kind()+" journals", r.startIfStored)
	host.journals = append(host.journals, of)
	return r
}

// Run starts the jobs that an earlier leader left and those given to TakeUp, and works until ctx ends.
func (r *Runner[T, W]) Run(ctx context.Context) {
	r.Resume(ctx)
	r.written.Run(ctx, 1)
	r.Wait()
}

// Resume starts the jobs that an earlier leader left. All have their workers before any runs.
// With Start and Wait it takes the place of Run, for a kind whose journals the controller writes itself.
func (r *Runner[T, W]) Resume(ctx context.Context) {
	for backoff := loop.Backoff[struct{}](); ctx.Err() == nil; loop.Sleep(ctx, backoff.When(struct{}{})) {
		entries, err := r.journal.List(ctx)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot take up every long job")
		}
		if err == nil || errors.Is(err, journal.ErrUnreadable) {
			r.Start(ctx, entries...)
			return
		}
	}
}

// Start runs jobs that have been saved and are not running, until they end or ctx does.
func (r *Runner[T, W]) Start(ctx context.Context, entries ...journal.Entry[T]) {
	var added []*Job[T]
	for _, entry := range entries {
		job := &Job[T]{ID: entry.ID, journal: r.journal}
		job.entry.Store(&entry)
		job.worker = r.newWorker(job)
		added = append(added, job)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, job := range added {
		r.jobs[job.ID] = job
		r.running.Go(func() { r.run(ctx, job) })
	}
}

// Wait returns when no job runs.
func (r *Runner[T, W]) Wait() { r.running.Wait() }

// TakeUp has Run start the job of a journal that another program wrote. An id without a journal is no error.
func (r *Runner[T, W]) TakeUp(id string) { r.written.Add(id) }

func (r *Runner[T, W]) startIfStored(ctx context.Context, id string) error {
	r.mu.Lock()
	_, isRunning := r.jobs[id]
	r.mu.Unlock()
	if isRunning {
		return nil
	}
	entry, err := r.journal.Get(ctx, id)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	r.Start(ctx, entry)
	return nil
}

// All returns the workers of the running jobs, oldest phase first.
func (r *Runner[T, W]) All() []W {
	r.mu.Lock()
	defer r.mu.Unlock()
	var workers []W
	for _, job := range slices.SortedFunc(maps.Values(r.jobs), func(a, b *Job[T]) int { return a.Entry().Since.Compare(b.Entry().Since) }) {
		workers = append(workers, job.worker.(W))
	}
	return workers
}

func (r *Runner[T, W]) run(ctx context.Context, job *Job[T]) {
	defer r.forget(job)
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues(r.journal.Kind(), job.ID))
	for backoff := loop.Backoff[struct{}](); ctx.Err() == nil; {
		err := job.step(ctx)
		if isLost := errors.Is(err, errJournalLost); isLost || errors.Is(err, ErrDone) {
			if err = r.end(ctx, job, isLost); err == nil {
				return
			}
		}
		if err == nil {
			backoff.Forget(struct{}{})
		} else if ctx.Err() == nil {
			waitOut(ctx, job, err, backoff.When(struct{}{}))
		}
	}
}

// end removes the journal last, so that a successor finishes what is cut short here.
func (r *Runner[T, W]) end(ctx context.Context, job *Job[T], isLost bool) error {
	if err := r.host.Transfers.End(ctx, job.ID); err != nil {
		return err
	}
	if isLost {
		klog.FromContext(ctx).Info("Stopped a job whose journal is gone", "phase", job.Entry().Phase)
		r.host.OnEnded(job.ID, job.worker.Nodes()...)
		return nil
	}
	if err := r.journal.Delete(ctx, job.ID); err != nil {
		return err
	}
	r.host.OnEnded(job.ID)
	return nil
}

func (r *Runner[T, W]) forget(job *Job[T]) {
	r.mu.Lock()
	delete(r.jobs, job.ID)
	r.mu.Unlock()
	job.worker.Close()
}

// waitOut tells why the job waits, and waits.
func waitOut[T any](ctx context.Context, job *Job[T], cause error, period time.Duration) {
	if job.worker.IsCancelled() {
		// The cause is most likely the cancelling itself, but may be an API server that refuses to store it.
		loop.Sleep(ctx, loop.LookEvery)
		return
	}
	job.WaitFor(ctx, v1.EventTypeWarning, cause.Error())
	wanted, stop := job.WhileWanted(ctx)
	defer stop()
	loop.Sleep(wanted, period)
}
