package mover

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// switchOver points the PVs to the new copies, which lets the pods start.
func (j *job) switchOver(ctx context.Context) error {
	job := j.Entry().Job
	for i, v := range job.Volumes {
		isMoved := func(pv *v1.PersistentVolume) bool { return !volume.IsParked(pv) && pointsTo(pv, *v.Target) }
		if err := j.swap(ctx, i, isMoved, func(pv *v1.PersistentVolume) { volume.PointTo(pv, job.To, *v.Target, v.Affinity) }); err != nil {
			return err
		}
	}
	j.rebindClaims(ctx)
	pause := time.Since(job.ParkedAt)

	err := j.fill.Commit(ctx, j.copies(ctx))
	// The PVs must not be held for ever. checkSpare asks again, and keeps the old copies meanwhile.
	if err != nil && !j.fill.GracePeriodExpired(err, j.Entry().Since) {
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

func pointsTo(pv *v1.PersistentVolume, location task.Location) bool {
	v, err := volume.Read(pv)
	return err == nil && v.Base == location.Base && v.Disk.ID == location.Disk.ID
}

// removeOldCopies ends a move that has succeeded.
func (j *job) removeOldCopies(ctx context.Context) error {
	job := j.Entry().Job
	if err := j.letGo(ctx, func(v move.Volume, r move.Request) bool { return r.IsMetBy(job.To, v.Target.Base) }); err != nil {
		return err
	}
	j.awaitPodsBack(ctx)
	j.endTurn()
	if err := j.fill.Transfers.End(ctx, j.ID); err != nil {
		return err
	}
	if err := j.awaitGracePeriod(ctx); err != nil {
		return err
	}
	// One of a database's volumes is of no use without the others, so all are checked before any goes.
	if err := loop.Each(job.Volumes, func(_ int, v move.Volume) error { return j.checkSpare(ctx, v) }); err != nil {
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

// awaitPodsBack keeps the node's next move from stopping its pods while this one's are still down.
// A workload that stays down for reasons of its own must not hold up an evacuation for ever.
func (j *job) awaitPodsBack(ctx context.Context) {
	for end := j.Entry().Since.Add(retryAfter); j.hasTurn && ctx.Err() == nil && time.Now().Before(end); loop.Sleep(ctx, time.Second) {
		if _, err := j.inUseSince(ctx); err == nil {
			return
		}
	}
}

func (j *job) awaitGracePeriod(ctx context.Context) error {
	isNeedless := func() bool { return j.inTheWay.Load() || j.allDeleted() }
	needed, stop := loop.Until(ctx, isNeedless)
	defer stop()
	for {
		if loop.Sleep(needed, time.Until(j.Entry().Job.RemoveAt)); needed.Err() != nil {
			return ctx.Err()
		}
		since, err := j.inUseSince(ctx)
		if err != nil && !isNeedless() {
			return fmt.Errorf("the old copy on node %s is kept, since %w", j.Entry().Job.From, err)
		}
		if time.Since(since) >= j.mover.GracePeriod {
			return nil
		}
		if err := j.Update(ctx, func(e *move.Entry) { e.Job.RemoveAt, e.Cause = since.Add(j.mover.GracePeriod), "" }); err != nil {
			return err
		}
	}
}

// allDeleted says whether the claims are gone and their new copies with them, so that nobody wants the old ones.
func (j *job) allDeleted() bool {
	for _, v := range j.Entry().Job.Volumes {
		if _, err := j.cluster.Volumes.Lister().Get(v.PV.Name); err == nil || len(j.cluster.ClaimsNaming(v.PV.Name)) > 0 {
			return false
		}
	}
	return true
}

// inUseSince returns when the last of the pods became ready, or why the new copies have not proved themselves.
// Without a pod there is nothing to wait for but the time.
func (j *job) inUseSince(ctx context.Context) (since time.Time, err error) {
	for _, v := range j.Entry().Job.Volumes {
		pv, err := j.cluster.Volumes.Lister().Get(v.PV.Name)
		if err != nil {
			continue
		}
		node, err := j.cluster.NodeOf(pv)
		if err != nil {
			return since, fmt.Errorf("the new one is out of reach: %w", err)
		}
		if _, isDown := nodefit.DownSince(node); isDown {
			return since, fmt.Errorf("node %s, which has the new one, is not ready", node.Name)
		}
	}
	pods, err := j.podsOn(ctx, "")
	for _, pod := range pods {
		ready, isReady := readySince(&pod)
		if !isReady {
			return since, fmt.Errorf("pod %s is not ready on the new one", pod.Name)
		}
		if ready.After(since) {
			since = ready
		}
	}
	return since, err
}

func readySince(pod *v1.Pod) (since time.Time, isReady bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodReady {
			return condition.LastTransitionTime.Time, condition.Status == v1.ConditionTrue
		}
	}
	return since, false
}

// checkSpare fails while the old copy may be the only one, or the one in use.
func (j *job) checkSpare(ctx context.Context, v move.Volume) error {
	job := j.Entry().Job
	pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case pointsTo(pv, *v.Target):
		// A commit can be repeated, and succeeds only if the disk still has the volume.
		if err := j.fill.Commit(ctx, j.copies(ctx, v)); err != nil {
			return fmt.Errorf("the old copy on node %s is kept, since the new one is in doubt: %w", job.From, err)
		}
	case pointsTo(pv, v.Source.Location) || !volume.IsNative(pv):
		// The PV was restored from a backup.
		return fmt.Errorf("PV %s points to the old copy again, so that is kept; the newer data is in %s on node %s", pv.Name, v.TargetPath(), job.To)
	}
	return nil
}
