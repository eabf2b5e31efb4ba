package mover

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
)

// awaitProof returns once the new copies have been in use for the grace period, or no workload has wanted them.
// It also returns when the move turns to going back, and the old copies are then not spare.
func (j *job) awaitProof(ctx context.Context) (isSpare bool, err error) {
	for ctx.Err() == nil {
		if !move.IsWaitingForPods(j.Entry()) {
			j.endTurn()
		}
		j.commitLate(ctx)
		switch {
		case j.isAskedBack():
			return false, j.goBackAsAsked(ctx)
		case j.isOldCopyNeedless():
			j.endTurn()
			return true, nil
		case j.isWorthALook():
			if isProved, err := j.look(ctx); isProved || err != nil || j.Entry().Phase != move.Moved {
				return isProved, err
			}
		}
		j.sleepUntilNextLook(ctx)
	}
	return false, ctx.Err()
}

func (j *job) isOldCopyNeedless() bool { return j.inTheWay.Load() || j.allDeleted() }

// isWorthALook reads only caches, so that a move makes no request while it waits out its grace period.
func (j *job) isWorthALook() bool {
	job := j.Entry().Job
	isUnsettled := job.AwaitsPods || job.Uncommitted
	return isUnsettled || !time.Now().Before(job.RemoveAt) || len(j.unscheduledPods()) > 0
}

// sleepUntilNextLook looks often just after the commit, since the next move of the workload waits for its pods.
func (j *job) sleepUntilNextLook(ctx context.Context) {
	isWorthALook := j.isWorthALook()
	quiet, stop := loop.Until(ctx, func() bool { return j.isAskedBack() || j.isOldCopyNeedless() || j.isWorthALook() != isWorthALook })
	defer stop()
	period := time.Until(j.Entry().Job.RemoveAt)
	if isWorthALook {
		period = min(loop.LookEvery+time.Since(j.Entry().Since)/20, 30*time.Second)
	}
	loop.Sleep(quiet, period)
}

// look reads the claims' pods, and stores what they show.
func (j *job) look(ctx context.Context) (isProved bool, err error) {
	e := j.Entry()
	pods, err := state.Users{Namespace: e.Job.Namespace, Claims: e.Job.Claims()}.List(ctx, j.cluster.Client)
	if err != nil {
		return false, err
	}
	if goesBack, err := j.goBackIfStranded(ctx, pods); goesBack || err != nil {
		return false, err
	}
	since, doubt := j.inUseSince(ctx, pods)
	if doubt != nil {
		// Pods take a while to start, and that is worth no warning.
		if time.Since(e.Since) > move.GoBackAfter/2 {
			j.WaitFor(ctx, v1.EventTypeWarning, fmt.Sprintf("the old copy on node %s is kept, since %v", e.Job.From, doubt))
		}
		return false, nil
	}
	removeAt := since.Add(j.mover.GracePeriod)
	if removeAt.Before(e.Job.RemoveAt) {
		removeAt = e.Job.RemoveAt
	}
	isProved = !time.Now().Before(removeAt)
	hasNews := e.Cause != "" || !removeAt.Equal(e.Job.RemoveAt)
	if e.Job.AwaitsPods || (hasNews && !isProved) {
		err = j.Update(ctx, func(e *move.Entry) { e.Job.AwaitsPods, e.Job.RemoveAt, e.Cause = false, removeAt, "" })
	}
	j.endTurn()
	return isProved && err == nil, err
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
// If no workload wants a pod, there is nothing to wait for but the time.
func (j *job) inUseSince(ctx context.Context, pods []v1.Pod) (since time.Time, doubt error) {
	if err := j.checkNewCopiesInReach(); err != nil {
		return since, err
	}
	if len(pods) == 0 {
		return since, j.checkNoPodIsWanted(ctx)
	}
	for _, pod := range pods {
		ready, isReady := state.ReadySince(&pod)
		if !isReady {
			return since, fmt.Errorf("pod %s is not ready on the new one", pod.Name)
		}
		if ready.After(since) {
			since = ready
		}
	}
	return since, nil
}

func (j *job) checkNewCopiesInReach() error {
	for _, v := range j.Entry().Job.Volumes {
		pv := j.cluster.Volume(v.PV.Name)
		if pv == nil {
			continue
		}
		node, err := j.cluster.NodeOf(pv)
		if err != nil {
			return fmt.Errorf("the new one is out of reach: %w", err)
		}
		if j.isDown(node.Name) {
			return fmt.Errorf("node %s, which has the new one, is not ready", node.Name)
		}
	}
	return nil
}

// checkNoPodIsWanted keeps a pod that was never made again from passing for a workload that is idle.
func (j *job) checkNoPodIsWanted(ctx context.Context) error {
	job := j.Entry().Job
	var claims []string
	for _, v := range job.Volumes {
		if claim := j.cluster.Claim(cache.NewObjectName(job.Namespace, v.Claim)); claim != nil && claim.UID == v.ClaimUID {
			claims = append(claims, v.Claim)
		}
	}
	if len(claims) == 0 {
		return nil
	}
	if job.AwaitsPods && job.OfOperator {
		return errors.New("the pod that was evicted has had no successor that could prove the new one")
	}
	missing, err := j.world().MissingPod(ctx, job.Namespace, claims)
	if missing != "" {
		return fmt.Errorf("%s has not been made, and so has not proved the new one", missing)
	}
	return err
}
