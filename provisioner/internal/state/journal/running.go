package journal

import (
	"context"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Running is the entry of a job that this process works on. It never shows a change
// that has not been stored, so what a job does in a phase, a successor knows of.
// It is safe for concurrent use.
type Running[T any] struct {
	journal Journal[T]
	entry   atomic.Pointer[Entry[T]]

	writing sync.Mutex
	// unsure is set after a failed write, which may have taken effect.
	unsure bool
}

// Resume takes up an entry as it was read or saved.
func (j Journal[T]) Resume(entry Entry[T]) *Running[T] {
	r := &Running[T]{journal: j}
	r.entry.Store(&entry)
	return r
}

// Entry returns the entry as last stored. The caller must not change it.
func (r *Running[T]) Entry() *Entry[T] { return r.entry.Load() }

// Update stores what change does to a copy of the entry.
func (r *Running[T]) Update(ctx context.Context, change func(*Entry[T])) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	entry, err := r.Entry().deepCopy()
	if err != nil {
		return err
	}
	change(&entry)
	if entry, err = r.journal.Save(ctx, entry); err != nil {
		r.unsure = true
		return err
	}
	r.entry.Store(&entry)
	return nil
}

// Settle reads the entry again if a write has failed. Call it before deciding what to do next.
// It says whether the job still exists.
func (r *Running[T]) Settle(ctx context.Context) (exists bool, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	if !r.unsure {
		return true, nil
	}
	entry, err := r.journal.Get(ctx, r.Entry().ID)
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	r.entry.Store(&entry)
	r.unsure = false
	return true, nil
}

// Wait stores why the job waits, and says whether that is news. Without news it still
// reads the entry at the next Settle, so that a job ends if its journal is removed.
func (r *Running[T]) Wait(ctx context.Context, cause string) (isNews bool) {
	if r.Entry().Cause != cause {
		return r.Update(ctx, func(e *Entry[T]) { e.Cause, e.Progress.Rate = cause, 0 }) == nil
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	r.unsure = true
	return false
}
