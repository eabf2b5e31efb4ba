package mover

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// switchOver points the PVs to the new copies, which lets the pods start.
func (j *job) switchOver(ctx context.Context) error {
	job := j.Entry().Job
	targets := make([]switcher.Target, len(job.Volumes))
	for i, v := range job.Volumes {
		targets[i] = switcher.Target{Node: job.To, Location: *v.Target, Point: func(pv *v1.PersistentVolume) { volume.PointTo(pv, job.To, *v.Target, v.Affinity) }}
	}
	if err := j.switchOf().Repoint(ctx, targets); err != nil {
		return err
	}
	pause := time.Since(job.ParkedAt)

	err := j.fill.Commit(ctx, j.copies(ctx))
	// The PVs must not be held for ever. checkSpare asks again, and keeps the old copies meanwhile.
	isLost := dispatch.HasCause(err, task.NoRecord) || j.fill.GracePeriodExpired(err, j.Entry().Since)
	if err != nil && !isLost {
		return err
	}
	if err := j.enter(ctx, move.Moved, func(job *move.Job) { job.RemoveAt = time.Now().Add(j.mover.GracePeriod) }); err != nil {
		return err
	}
	j.mover.metrics.moved(pause)
	for _, v := range job.Volumes {
		j.mover.Events.Eventf(claimReference(job.Namespace, v.Claim, v.ClaimUID), v1.EventTypeNormal, names.ReasonMoved,
			"Moved to %s on node %s, after a pause of %s. The old copy on node %s is removed once the new one has been in use for %s",
			v.TargetPath(), job.To, pause.Round(100*time.Millisecond), job.From, j.mover.GracePeriod)
	}
	return nil
}
