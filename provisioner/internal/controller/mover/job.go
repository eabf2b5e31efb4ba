package mover

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

const (
	// lookEvery is how often a job that waits looks into the caches.
	lookEvery = 500 * time.Millisecond
	// retryAfter is how long a node that refused the data, or an evacuation that failed, is left alone.
	retryAfter = 5 * time.Minute
)

// errEnded says that a job has no journal any more.
var errEnded = errors.New("the job has ended")

// job is one move. Only its own goroutine changes it.
type job struct {
	*Mover
	*journal.Running[move.Job]
	id      string
	hasTurn bool
	// failingSince is when the errors began that keep the pods down.
	failingSince time.Time
	// inTheWay is set by a later move that wants the disk of this one's old copy.
	inTheWay atomic.Bool
}

func (j *job) run(ctx context.Context) {
	defer j.forget(j)
	defer j.endTurn()
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("move", j.id))
	for backoff := loop.Backoff[struct{}](); ctx.Err() == nil; {
		err := j.step(ctx)
		if phase := j.Entry().Phase; phase == move.Checking || phase == move.Undone {
			j.endTurn()
		}
		switch {
		case errors.Is(err, errEnded):
			return
		case err == nil:
			backoff.Forget(struct{}{})
		case ctx.Err() == nil:
			j.waitOut(ctx, err, backoff.When(struct{}{}))
		}
	}
}

// step returns nil once it has stored the next phase.
func (j *job) step(ctx context.Context) error {
	if exists, err := j.Settle(ctx); err != nil {
		return err
	} else if !exists {
		return errEnded
	}
	if reason := j.whyCancelled(); reason != "" {
		return j.turnBack(ctx, reason, false)
	}
	switch phase := j.Entry().Phase; phase {
	case move.Checking:
		return j.check(ctx)
	case move.Copying:
		return j.copyAhead(ctx)
	case move.Stopping:
		return j.unlessItLasts(ctx, j.stopPods(ctx))
	case move.Finishing:
		return j.unlessItLasts(ctx, j.finish(ctx))
	case move.Switching:
		return j.switchOver(ctx)
	case move.Moved:
		return j.removeOldCopies(ctx)
	case move.Undoing:
		return j.undo(ctx)
	case move.Undone:
		return j.cleanUp(ctx)
	default:
		return fmt.Errorf("the journal has the unknown phase %q; upgrade anynode", phase)
	}
}

// waitOut tells why the job waits, and waits.
func (j *job) waitOut(ctx context.Context, cause error, period time.Duration) {
	wanted, stop := j.whileWanted(ctx)
	defer stop()
	if j.whyCancelled() == "" {
		j.waitFor(ctx, v1.EventTypeWarning, cause.Error())
	} else {
		// The cause is most likely the cancelling itself, but may be an API server that refuses to store it.
		wanted, period = ctx, lookEvery
	}
	sleep(wanted, period)
}

// waitFor repeats its event, since events expire. No cause says that the wait is over.
func (j *job) waitFor(ctx context.Context, eventType, cause string) {
	if j.Wait(ctx, cause); cause == "" {
		j.tell(eventType, names.ReasonMoveWaiting, "The move goes on")
	} else {
		j.tell(eventType, names.ReasonMoveWaiting, "The move waits (%s): %s", j.Entry().Phase, cause)
	}
}

func (j *job) whyCancelled() string {
	if e := j.Entry(); move.CanCancel(e.Phase) {
		return j.whyUnwanted(e)
	}
	return ""
}

// whileWanted returns a context for long waits, which ends when the move is cancelled.
func (j *job) whileWanted(ctx context.Context) (context.Context, context.CancelFunc) {
	return until(ctx, func() bool { return j.whyCancelled() != "" })
}

func until(ctx context.Context, holds func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, lookEvery, true, func(context.Context) (bool, error) { return holds(), nil })
	}()
	return ctx, cancel
}

// enter stores the next phase, together with what change does.
func (j *job) enter(ctx context.Context, phase journal.Phase, change func(*move.Job)) error {
	err := j.Update(ctx, func(e *move.Entry) {
		e.Enter(phase)
		if change != nil {
			change(&e.Job)
		}
	})
	if err == nil {
		j.failingSince = time.Time{}
		klog.FromContext(ctx).Info("Move entered a phase", "phase", phase, "of", j.Entry().Job.String())
	}
	return err
}

func (j *job) end(ctx context.Context) error {
	if err := j.journal.Delete(ctx, j.id); err != nil {
		return err
	}
	j.OnEnded(j.id)
	return errEnded
}

func (j *job) attempt() task.Attempt {
	return task.Attempt{Job: j.id, Number: j.Entry().Job.Attempt}
}

// tell puts an event on each of the move's claims.
func (j *job) tell(eventType, reason, format string, args ...any) {
	e := j.Entry()
	for _, v := range e.Job.Volumes {
		j.Events.Eventf(claimReference(e.Job.Namespace, v.Claim, v.ClaimUID), eventType, reason, format, args...)
	}
}

func claimReference(namespace, name string, uid types.UID) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name, UID: uid}
}
