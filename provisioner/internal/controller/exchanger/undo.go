package exchanger

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// undo gives the pods their volumes back.
func (j *job) undo(ctx context.Context) error {
	claimed := j.claimed()
	if j.Entry().Job.Fenced {
		err := claimed.Unfence(ctx)
		if err != nil && !claimed.CanUnparkFenced() {
			return err
		}
		claimed.StillFenced = err != nil
	}
	if !j.Entry().Job.ParkedAt.IsZero() {
		if err := claimed.Unpark(ctx); err != nil {
			return err
		}
	}
	if err := j.Enter(ctx, move.Undone, nil); err != nil {
		return err
	}
	j.tell(v1.EventTypeWarning, names.ReasonExchangeUndone, "The %s was undone, and the claim has its data as before: %s", j.Entry().Job.Command(), j.Entry().Job.Reason)
	return nil
}

// cleanUp ends a job that was undone. It tells the plugin last, so that a command that is run again finds the disks as they were,
// unless a node keeps it waiting.
func (j *job) cleanUp(ctx context.Context) error {
	err := j.putBack(ctx)
	if releaseErr := j.release(ctx); releaseErr != nil {
		return releaseErr
	}
	if j.fill.GracePeriodExpired(err, j.Entry().Since) {
		j.tell(v1.EventTypeWarning, names.ReasonCopyLeft, "Gave up on a directory, which stays on its disk should that return: %v", err)
	} else if err != nil {
		return err
	}
	return jobs.ErrDone
}

func (j *job) putBack(ctx context.Context) error {
	if j.Entry().Job.Fenced {
		if err := j.fenceable().Unfence(ctx); err != nil {
			return err
		}
		if err := j.Update(ctx, func(e *journal.Entry[plan]) { e.Job.Fenced = false }); err != nil {
			return err
		}
	}
	return loop.Each(j.Entry().Job.Trades, func(i int, t trade) error {
		if t.Restore == nil {
			return nil
		}
		return j.fill.Discard(ctx, j.work(ctx, i))
	})
}
