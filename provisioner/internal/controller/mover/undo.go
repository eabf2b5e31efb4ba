package mover

import (
	"cmp"
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	if err := j.restorePVs(ctx); err != nil {
		return err
	}
	if err := j.enter(ctx, move.Undone, nil); err != nil {
		return err
	}
	if job.Retry == move.RetryElsewhere && !job.ParkedAt.IsZero() {
		j.mover.turns.keep(j.Entry())
	}
	j.mover.metrics.undone(job.Failed)
	eventType := v1.EventTypeNormal
	if job.Failed {
		eventType = v1.EventTypeWarning
	}
	j.tell(eventType, names.ReasonMoveUndone, "The move was undone, and the data stays on node %s: %s%s", job.From, job.Reason, j.whyPodsWait())
	return nil
}

func (j *job) restorePVs(ctx context.Context) error {
	job, s := j.Entry().Job, j.switchOf()
	s.StillFenced = job.Fenced
	switch {
	case job.Return.Committed:
		return s.Repoint(ctx, originsOf(job))
	case job.ParkedAt.IsZero():
		return nil
	}
	return s.Unpark(ctx)
}

// whyPodsWait explains an evicted pod that cannot return to its volume.
func (j *job) whyPodsWait() string {
	job := j.Entry().Job
	switch from := j.cluster.Node(job.From); {
	case job.Retry == move.RetryElsewhere:
		return ". Another node is tried at once"
	case from == nil || job.ParkedAt.IsZero() || j.canPodsReturn():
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
	if err := j.releasePVs(ctx, j.settleUndone); err != nil {
		return err
	}
	// While the source is out of reach, the unfinished copy may be all that is left.
	err := j.unfence(ctx)
	isGivenUp := j.fill.GracePeriodExpired(err, j.Entry().Since) && j.allDeleted()
	if err != nil && !isGivenUp {
		return err
	}
	if err := j.discardNewCopies(ctx); err != nil {
		return err
	}
	err = j.Update(ctx, func(e *move.Entry) {
		e.Cause, e.Job.Fenced = "", false
		for i := range e.Job.Volumes {
			e.Job.Volumes[i].Copy = move.Copy{}
		}
	})
	if err != nil {
		return err
	}
	loop.Sleep(ctx, time.Until(j.Entry().Since.Add(retryAfter)))
	return cmp.Or(ctx.Err(), jobs.ErrDone)
}

// settleUndone decides what becomes of the request. One that stayed would stop the pods again, and a new one is for a new move.
func (j *job) settleUndone(v move.Volume, pv *v1.PersistentVolume) {
	job, request := j.Entry().Job, move.RequestOf(pv)
	delete(pv.Annotations, names.MoveBack)
	if job.Retry == move.RetryElsewhere {
		// The commit has taken the request off.
		if job.Return.Committed && request.To == "" && v.Request.To != "" {
			v.Request.Ask(pv)
		}
		return
	}
	if request == v.Request && request.To != "" {
		move.Withdraw(pv)
	}
	if from := j.cluster.Node(job.From); job.Retry == move.RetryNever && from != nil && move.IsEvacuating(from) {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveFailed, job.Reason)
	}
}

func (j *job) discardNewCopies(ctx context.Context) (err error) {
	switch job := j.Entry().Job; {
	case !job.Return.Committed:
		err = j.fill.Discard(ctx, j.copies(ctx))
	case job.Volumes[0].Target != nil:
		err = j.discardAbandonedCopies(ctx)
	}
	if j.fill.GracePeriodExpired(err, j.Entry().Since) {
		j.tell(v1.EventTypeWarning, names.ReasonCopyLeft, "Gave up on the unfinished copy, which stays on its disk should that return: %v", err)
		return nil
	}
	return err
}
