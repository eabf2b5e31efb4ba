package mover

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// removeOldCopies ends a move that has succeeded.
func (j *job) removeOldCopies(ctx context.Context) error {
	job := j.Entry().Job
	if err := j.releasePVs(ctx, j.settleMoved); err != nil {
		return err
	}
	if err := j.fill.Transfers.End(ctx, j.ID); err != nil {
		return err
	}
	if isSpare, err := j.awaitProof(ctx); !isSpare {
		return err
	}
	// One of a database's volumes is of no use without the others, so all are checked before any goes.
	if err := loop.Each(job.Volumes, func(_ int, v move.Volume) error { return j.checkSpare(ctx, v) }); errors.Is(err, errLastCopy) {
		return j.leaveOldCopies(ctx, err)
	} else if err != nil {
		return err
	}
	err := loop.Each(job.Volumes, func(_ int, v move.Volume) error {
		return j.fill.DiscardHeld(ctx, claimReference(job.Namespace, v.Claim, v.ClaimUID), "old", job.From, *j.source(v))
	})
	if j.fill.GracePeriodExpired(err, j.Entry().Job.RemoveAt) {
		j.tell(v1.EventTypeWarning, names.ReasonCopyLeft, "Gave up on the old copy, which stays on its disk should that return: %v", err)
	} else if err != nil {
		return err
	}
	return jobs.ErrDone
}

// settleMoved takes off the request that the move has answered.
func (j *job) settleMoved(v move.Volume, pv *v1.PersistentVolume) {
	job, request := j.Entry().Job, move.RequestOf(pv)
	// On a volume that came along, this asked for another drive. From now on it would bring them all back.
	isForFormerNode := request == v.Request && request.To == job.From
	if !request.IsMetBy(job.To, v.Target.Base) && !isForFormerNode {
		return
	}
	isAskedBack := pv.Annotations[names.MoveBack] == j.ID
	move.Withdraw(pv)
	// A return that was cut short has marked the PV, and its request is yet to be answered.
	if isAskedBack {
		pv.Annotations[names.MoveBack] = j.ID
	}
}
