package mover

import (
	"cmp"
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// switchOf returns the switch of the move's claims, away from their source directories.
func (j *job) switchOf() *switcher.Switch {
	job := j.Entry().Job
	s := &switcher.Switch{
		Filler: j.fill, JobID: j.ID, WaitFor: j.WaitFor,
		Store: func(ctx context.Context, i int, pv *v1.PersistentVolume) error {
			return j.Update(ctx, func(e *move.Entry) { e.Job.Volumes[i].PV = pv })
		},
	}
	for _, v := range job.Volumes {
		s.Volumes = append(s.Volumes, switcher.Volume{
			Claim: claimReference(job.Namespace, v.Claim, v.ClaimUID), PV: v.PV, Node: job.From, Directory: *j.source(v),
		})
	}
	return s
}

// stopPods leaves nothing that could write to the source directories.
func (j *job) stopPods(ctx context.Context) error {
	s := j.switchOf()
	if err := s.Park(ctx); err != nil {
		return err
	}
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	if err := s.StopPods(wanted, j.Entry().Job.ParkedAt, j.evict); err != nil {
		return err
	}
	if err := j.Update(wanted, func(e *move.Entry) { e.Job.Fenced = true }); err != nil {
		return err
	}
	began := time.Now()
	if err := s.Fence(wanted); err != nil {
		if dispatch.HasCause(err, task.StillMounted) && j.Entry().Job.LeftMount.Since.IsZero() {
			left := move.LeftMount{Since: began, Cause: err.Error()}
			return cmp.Or(j.Update(wanted, func(e *move.Entry) { e.Job.LeftMount = left }), err)
		}
		return err
	}
	return j.enter(ctx, move.Finishing, nil)
}

// evict spares a pod that has started since the plan was checked, such as a CronJob's, if it would not come back.
func (j *job) evict(ctx context.Context, pod *v1.Pod) error {
	if !j.Entry().Job.AllowsLoss() {
		if err := j.world().CheckEvictable(ctx, pod); err != nil {
			return err
		}
	}
	return move.Evict(ctx, j.cluster.Client, pod)
}

// undoIfErrorPersists passes on an error that keeps the pods down, unless it is time to give up.
func (j *job) undoIfErrorPersists(ctx context.Context, err error) error {
	if !j.failures.CallForUndo(err) && !errors.Is(err, move.ErrWouldNotReturn) {
		return err
	}
	// Until the fence is begun, a pod may still be running, which an undo spares.
	if j.Entry().Job.Fenced && !j.wouldUndoHelp() {
		return j.notUndone(err)
	}
	return j.turnBack(ctx, err.Error(), true)
}

// releasePVs takes the move's mark off its PVs, in one write with what settle does to each.
func (j *job) releasePVs(ctx context.Context, settle func(move.Volume, *v1.PersistentVolume)) error {
	job := j.Entry().Job
	return j.switchOf().Release(ctx, !job.ParkedAt.IsZero(), func(i int, pv *v1.PersistentVolume) { settle(job.Volumes[i], pv) })
}
