package jobs

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

var errJournalLost = errors.New("the job's journal is gone")

// Job is the journal of a job that this process works on. It never shows a change that has
// not been stored, so what a job does in a phase, a successor knows of. It is safe for concurrent use.
type Job[T any] struct {
	ID string

	journal journal.Journal[T]
	entry   atomic.Pointer[journal.Entry[T]]
	worker  Worker

	mu sync.Mutex
	// unsure is set when the stored entry may differ, as after a failed write that may have taken effect.
	unsure bool
	// abortStep ends the step that is running.
	abortStep context.CancelCauseFunc
}

// Entry returns the entry as last stored. The caller must not change it.
func (j *Job[T]) Entry() *journal.Entry[T] { return j.entry.Load() }

// Update stores what change does to a copy of the entry.
func (j *Job[T]) Update(ctx context.Context, change func(*journal.Entry[T])) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	entry, err := j.Entry().DeepCopy()
	if err != nil {
		return err
	}
	change(&entry)
	if entry, err = j.journal.Save(ctx, entry); err != nil {
		j.doubt(err)
		return err
	}
	j.entry.Store(&entry)
	return nil
}

// Enter stores the next phase, together with what change does. change may be nil.
func (j *Job[T]) Enter(ctx context.Context, phase journal.Phase, change func(*T)) error {
	err := j.Update(ctx, func(e *journal.Entry[T]) {
		e.Enter(phase)
		if change != nil {
			change(&e.Job)
		}
	})
	if err == nil {
		klog.FromContext(ctx).Info("A job entered a phase", "phase", phase)
	}
	return err
}

// WaitFor stores why the job waits, and repeats its event, since events expire. No cause says that the wait is over.
func (j *Job[T]) WaitFor(ctx context.Context, eventType, cause string) {
	if j.Entry().Cause == cause {
		j.checkJournal(ctx)
	} else {
		// A write that fails is made up for by the next.
		_ = j.Update(ctx, func(e *journal.Entry[T]) { e.Cause, e.Progress.Rate = cause, 0 })
	}
	j.worker.TellWaiting(eventType, cause)
}

// EndWait takes back the cause, if there is one. Entering a phase does that too, so it is for work that succeeds within a phase.
func (j *Job[T]) EndWait(ctx context.Context) {
	if j.Entry().Cause != "" {
		j.WaitFor(ctx, v1.EventTypeNormal, "")
	}
}

// ShowProgress stores how far a copy is, or else what it is waiting for.
func (j *Job[T]) ShowProgress(ctx context.Context, progress journal.Progress, waiting string) {
	switch e := j.Entry(); {
	case waiting != "":
		j.WaitFor(ctx, v1.EventTypeWarning, waiting)
	case progress.Done == 0 || progress == e.Progress:
		j.checkJournal(ctx)
	default:
		j.EndWait(ctx)
		_ = j.Update(ctx, func(e *journal.Entry[T]) { e.Progress = progress })
	}
}

// WhileWanted returns a context for long waits, which ends when the job is cancelled.
func (j *Job[T]) WhileWanted(ctx context.Context) (context.Context, context.CancelFunc) {
	return loop.Until(ctx, j.worker.IsCancelled)
}

// checkJournal lets a job that has nothing to write notice that its journal was removed or edited.
func (j *Job[T]) checkJournal(ctx context.Context) {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, err := j.journal.Get(ctx, j.ID)
	j.doubt(err)
}

// doubt has the entry read again before the next step. It needs the mutex held.
func (j *Job[T]) doubt(err error) {
	j.unsure = true
	if apierrors.IsNotFound(err) && j.abortStep != nil {
		j.abortStep(errJournalLost)
	}
}

// step runs the worker's next step on the entry as it is stored.
func (j *Job[T]) step(ctx context.Context) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	if err := j.beginStep(ctx, abort); err != nil {
		return err
	}
	err := j.worker.Step(ctx)
	if errors.Is(context.Cause(ctx), errJournalLost) {
		return errJournalLost
	}
	return err
}

func (j *Job[T]) beginStep(ctx context.Context, abort context.CancelCauseFunc) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.abortStep = abort
	if !j.unsure {
		return nil
	}
	entry, err := j.journal.Get(ctx, j.ID)
	if apierrors.IsNotFound(err) {
		return errJournalLost
	} else if err != nil {
		return err
	}
	j.entry.Store(&entry)
	j.unsure = false
	return nil
}
