package mover

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// removeOldCopies ends a move that has succeeded.
func (j *job) removeOldCopies(ctx context.Context) error {
	job := j.Entry().Job
	if err := j.releasePVs(ctx, func(v move.Volume, r move.Request) bool { return r.IsMetBy(job.To, v.Target.Base) }); err != nil {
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

// allDeleted says whether the claims and their PVs are gone, so that no pod will ever prove the new copies.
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
	job := j.Entry().Job
	for _, v := range job.Volumes {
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
	pods, err := state.Users{Namespace: job.Namespace, Claims: job.Claims()}.List(ctx, j.cluster.Client)
	for _, pod := range pods {
		ready, isReady := state.ReadySince(&pod)
		if !isReady {
			return since, fmt.Errorf("pod %s is not ready on the new one", pod.Name)
		}
		if ready.After(since) {
			since = ready
		}
	}
	return since, err
}
