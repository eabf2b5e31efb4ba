package mover

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// turnBack decides against a move that is not committed.
func (j *job) turnBack(ctx context.Context, reason string, failed bool) error {
	// After a write that failed, the journal may hold the commit. Then this one conflicts, since it builds on the entry before.
	if j.Entry().Job.To == "" {
		return jobs.ErrDone
	}
	return j.enter(ctx, move.Undoing, func(job *move.Job) { job.Reason, job.Failed = reason, failed })
}

// undo gives the pods their volumes back.
func (j *job) undo(ctx context.Context) error {
	job := j.Entry().Job
	if err := j.fill.Transfers.End(ctx, j.ID); err != nil {
		return err
	}
	// If the directories cannot be put back now, cleanUp goes on trying.
	if err := j.unfence(ctx); err != nil && !j.switchOf().CanUnparkFenced() {
		return err
	}
	if !job.ParkedAt.IsZero() {
		if err := j.switchOf().Unpark(ctx); err != nil {
			return err
		}
	}
	if err := j.enter(ctx, move.Undone, nil); err != nil {
		return err
	}
	j.mover.metrics.undone(job.Failed)
	eventType := v1.EventTypeNormal
	if job.Failed {
		eventType = v1.EventTypeWarning
	}
	j.tell(eventType, names.ReasonMoveUndone, "The move was undone, and the data stays on node %s: %s%s", job.From, job.Reason, j.whyPodsWait())
	return nil
}

// whyPodsWait explains an evicted pod that cannot return to its volume.
func (j *job) whyPodsWait() string {
	job := j.Entry().Job
	switch from, err := j.cluster.Nodes.Lister().Get(job.From); {
	case err != nil || job.ParkedAt.IsZero():
	case move.IsEvacuating(from):
		return fmt.Sprintf(". Its pod cannot return while the node is being evacuated. The move is tried again in %s; "+
			"to run the pod where it was, use: kubectl anynode evacuate %s --cancel", retryAfter, job.From)
	case from.Spec.Unschedulable:
		return ". Its pod cannot return until the node is uncordoned"
	}
	return ""
}

func (j *job) unfence(ctx context.Context) error {
	job := j.Entry().Job
	if !job.Fenced {
		return nil
	}
	if err := j.switchOf().Unfence(ctx); err != nil {
		return fmt.Errorf("the unfinished copy on node %s is kept for now: %w", job.To, err)
	}
	return j.Update(ctx, func(e *move.Entry) { e.Job.Fenced = false })
}

// cleanUp ends a move that was undone.
func (j *job) cleanUp(ctx context.Context) error {
	// A request that stayed would stop the pods again. A new one is for a new move.
	if err := j.releasePVs(ctx, func(v move.Volume, r move.Request) bool { return r == v.Request && r.To != "" }); err != nil {
		return err
	}
	// While the source is out of reach, the unfinished copy may be all that is left.
	if err := j.unfence(ctx); err != nil && (!j.fill.GracePeriodExpired(err, j.Entry().Since) || !j.allDeleted()) {
		return err
	}
	if err := j.discardNewCopies(ctx); err != nil {
		return err
	}
	err := j.Update(ctx, func(e *move.Entry) {
		e.Cause, e.Job.Fenced = "", false
		for i := range e.Job.Volumes {
			e.Job.Volumes[i].Copy = move.Copy{}
		}
	})
	if err != nil {
		return err
	}
	if loop.Sleep(ctx, time.Until(j.Entry().Since.Add(retryAfter))); ctx.Err() != nil {
		return ctx.Err()
	}
	return jobs.ErrDone
}

func (j *job) discardNewCopies(ctx context.Context) error {
	err := j.fill.Discard(ctx, j.copies(ctx))
	if j.fill.GracePeriodExpired(err, j.Entry().Since) {
		j.tell(v1.EventTypeWarning, names.ReasonCopyLeft, "Gave up on the unfinished copy, which stays on its disk should that return: %v", err)
		return nil
	}
	return err
}
