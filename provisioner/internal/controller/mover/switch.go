package mover

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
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
		targets[i] = switcher.Target{Node: job.To, Location: *v.Target, Point: func(pv *v1.PersistentVolume) {
			volume.PointTo(pv, job.To, *v.Target, v.Affinity)
			pv.Annotations[names.MovedBy] = j.ID
		}}
	}
	if err := j.switchOf().Repoint(ctx, targets); err != nil {
		return err
	}
	pause := time.Since(job.ParkedAt)

	reachable, stop := loop.Until(ctx, j.isTargetOutOfReach)
	defer stop()
	err := j.fill.Commit(reachable, j.copies(ctx))
	// The PVs must not be held for ever, and an admin may want the old copies back. They are kept until a commit has succeeded.
	isLost := dispatch.HasCause(err, task.NoRecord) || dispatch.DiskGone.In(err) || j.isTargetOutOfReach()
	if err != nil && !isLost {
		return err
	}
	uncommitted := err != nil
	err = j.enter(ctx, move.Moved, func(job *move.Job) {
		job.RemoveAt, job.Uncommitted = time.Now().Add(j.mover.GracePeriod), uncommitted
		job.Pause = pause
	})
	if err != nil {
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

func (j *job) isTargetOutOfReach() bool {
	to := j.Entry().Job.To
	return j.cluster.Node(to) == nil || j.isDown(to)
}

// commitLate records the new copies as volumes once their node and disk are back. If it fails, checkSpare says so in its time.
func (j *job) commitLate(ctx context.Context) {
	if !j.Entry().Job.Uncommitted || j.isTargetOutOfReach() {
		return
	}
	if j.fill.Commit(ctx, j.copies(ctx)) == nil {
		// A write that fails only costs another commit.
		_ = j.Update(ctx, func(e *move.Entry) { e.Job.Uncommitted = false })
	}
}
