package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/release"
)

// Going back is a switch in the other direction. Returning parks the PVs and fences the new copies. Entering
// Undoing is its commit, and that phase then gives the pods the old copies as it does for any move that is undone.

// isAskedBack reads only the cache. The request names the move, so that it gives up no writes but those which the admin was told of.
func (j *job) isAskedBack() bool {
	return slices.ContainsFunc(j.Entry().Job.Volumes, func(v move.Volume) bool {
		pv := j.cluster.Volume(v.PV.Name)
		return pv != nil && pv.Annotations[names.MoveBack] == j.ID
	})
}

// goBackAsAsked answers the request in either case: the move is Returning, or the request is gone and the journal says why.
// While a helper is slow there is no answer yet, and the request stays.
func (j *job) goBackAsAsked(ctx context.Context) error {
	if isAsked, err := j.isAskedBackLive(ctx); !isAsked {
		loop.Sleep(ctx, loop.LookEvery)
		return err
	}
	refusal := j.prepareReturn(ctx)
	if refusal == nil {
		return j.enterReturning(ctx, true, "it was asked to go back", false, move.RetryLater)
	} else if switcher.IsPending(refusal) {
		return refusal
	}
	if err := j.Update(ctx, func(e *move.Entry) { e.Job.Return.Abandoned, e.Cause = refusal.Error(), "" }); err != nil {
		return err
	}
	j.tell(v1.EventTypeWarning, names.ReasonMoveIgnored, "The move cannot go back to the old copy: %v", refusal)
	return j.withdrawRequestBack(ctx)
}

func (j *job) isAskedBackLive(ctx context.Context) (bool, error) {
	for _, v := range j.Entry().Job.Volumes {
		pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
		if err == nil && pv.Annotations[names.MoveBack] == j.ID {
			return true, nil
		} else if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
	}
	return false, nil
}

func (j *job) withdrawRequestBack(ctx context.Context) error {
	return loop.Each(j.Entry().Job.Volumes, func(_ int, v move.Volume) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			} else if err != nil || pv.Annotations[names.MoveBack] != j.ID {
				return err
			}
			return j.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { delete(pv.Annotations, names.MoveBack) })
		})
	})
}

// goBackIfStranded is given the claims' pods. It tries once, and only where that gets them running sooner than waiting would.
func (j *job) goBackIfStranded(ctx context.Context, pods []v1.Pod) (goesBack bool, err error) {
	job := j.Entry().Job
	reason := j.whyStranded(pods)
	if reason == "" || job.Return.Number > 0 || !j.isLatestMove() {
		return false, nil
	}
	next := move.RetryNever
	if !j.canPodsReturn() {
		if !j.hasAnotherTarget(ctx) {
			return false, nil
		}
		next = move.RetryElsewhere
	}
	if err := j.prepareReturn(ctx); switcher.IsPending(err) {
		return false, err
	} else if err != nil {
		return false, fmt.Errorf("%s, and the move cannot go back: %w", reason, err)
	}
	return true, j.enterReturning(ctx, false, reason, true, next)
}

// whyStranded says why the scheduler has long found no place for a pod, or "". It is "" too if any pod has a node.
func (j *job) whyStranded(pods []v1.Pod) string {
	e := j.Entry()
	hasPlace := func(pod v1.Pod) bool { return pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" }
	if e.Job.From == e.Job.To || slices.ContainsFunc(pods, hasPlace) {
		return ""
	}
	for _, pod := range pods {
		if min(time.Since(e.Since), time.Since(pod.CreationTimestamp.Time)) < move.GoBackAfter {
			continue
		}
		for _, c := range pod.Status.Conditions {
			if c.Type == v1.PodScheduled && c.Reason == v1.PodReasonUnschedulable {
				return fmt.Sprintf("pod %s could not be scheduled on node %s for %s (%s)", pod.Name, e.Job.To, move.GoBackAfter, c.Message)
			}
		}
	}
	return ""
}

// isLatestMove is false once the volumes have left and come back. Their directories may then
// be unchanged since they were filled, and yet have other data than this move put there.
func (j *job) isLatestMove() bool {
	return !slices.ContainsFunc(j.Entry().Job.Volumes, func(v move.Volume) bool {
		pv := j.cluster.Volume(v.PV.Name)
		return pv == nil || pv.Annotations[names.MovedBy] != j.ID
	})
}

// prepareReturn shows that the old copies are there, and marks the PVs. It stops no pod.
func (j *job) prepareReturn(ctx context.Context) error {
	if err := move.CheckReturn(j.Entry(), j.cluster.View); err != nil {
		return err
	}
	// A fence can be repeated, and succeeds only if the disk still has the directory.
	if err := j.switchOf().Fence(ctx); switcher.IsPending(err) {
		return fmt.Errorf("the old copy is checked before the move goes back: %w", err)
	} else if err != nil {
		return fmt.Errorf("the old copy is in doubt: %w", err)
	}
	if err := j.checkTargetCanBeLeft(ctx); err != nil {
		return err
	}
	return loop.Each(j.Entry().Job.Volumes, func(_ int, v move.Volume) error {
		// The write fails unless the PV is still as CheckReturn has judged it.
		pv := j.cluster.Volume(v.PV.Name)
		if pv == nil || !v.IsAtTarget(pv) || !slices.Contains([]string{"", j.ID}, pv.Annotations[names.Moving]) {
			return fmt.Errorf("PV %s has just changed", v.PV.Name)
		}
		return j.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Moving, j.ID) })
	})
}

// checkTargetCanBeLeft fails while a pod may be running on the new copies, and cannot be stopped.
func (j *job) checkTargetCanBeLeft(ctx context.Context) error {
	job := j.Entry().Job
	target := j.cluster.Node(job.To)
	if target == nil || !release.MayBeAlive(target) {
		return nil
	}
	pods, err := state.Users{Namespace: job.Namespace, Claims: job.Claims(), Node: job.To}.List(ctx, j.cluster.Client)
	if err != nil {
		return err
	}
	if j.isDown(job.To) && len(pods) > 0 {
		return fmt.Errorf("node %s is not ready, but pod %s may still be running there; if the node is gone for good, first run: kubectl delete node %[1]s",
			job.To, pods[0].Name)
	}
	for _, pod := range pods {
		if err := move.TryEviction(ctx, j.cluster.Client, &pod); err != nil {
			return fmt.Errorf("%w, so stop the pod yourself", err)
		}
	}
	return nil
}

func (j *job) enterReturning(ctx context.Context, asked bool, reason string, failed bool, next move.Retry) error {
	err := j.enter(ctx, move.Returning, func(job *move.Job) {
		job.Return = move.Return{Number: job.Return.Number + 1, Asked: asked, ParkedAt: time.Now()}
		job.Reason, job.Failed, job.Retry = reason, failed, next
	})
	if err == nil {
		j.tell(v1.EventTypeWarning, names.ReasonMoveGoesBack, "Going back to the old copy on node %s, since %s", j.Entry().Job.From, reason)
	}
	return err
}

// returnAttempt owns the new copies once a return has fenced them.
func (j *job) returnAttempt() task.Attempt {
	job := j.Entry().Job
	return task.Attempt{Job: j.ID, Number: job.Attempt + job.Return.Number}
}

// switchBack is switchOf, away from the new copies.
func (j *job) switchBack() *switcher.Switch {
	job, s := j.Entry().Job, j.switchOf()
	for i, v := range job.Volumes {
		s.Volumes[i].Node, s.Volumes[i].Directory = job.To, task.Held{Location: *v.Target, Attempt: j.returnAttempt()}
	}
	return s
}

// goBack works on the phase Returning.
func (j *job) goBack(ctx context.Context) error {
	back := j.Entry().Job.Return
	switch {
	case !back.Asked && j.isAskedBack():
		return j.goBackAsAsked(ctx)
	case back.Abandoned != "":
		return j.stayOnTarget(ctx)
	}
	isLost, err := j.leaveNewCopies(ctx)
	switch {
	case err == nil:
		return j.enter(ctx, move.Undoing, func(job *move.Job) { job.Return.Committed, job.Return.TargetLost = true, isLost })
	case dispatch.HasCause(err, task.Changed):
		err = errors.New("the new copy has been written to; to give those writes up, use: kubectl anynode move --back")
	case !j.failures.CallForUndo(err):
		return err
	}
	return j.Update(ctx, func(e *move.Entry) { e.Job.Return.Abandoned = err.Error() })
}

// leaveNewCopies leaves nothing that could write to them. Only an admin's word makes up for a node or a disk that cannot show that.
func (j *job) leaveNewCopies(ctx context.Context) (isLost bool, err error) {
	job, s := j.Entry().Job, j.switchBack()
	if err := s.Park(ctx); err != nil {
		return false, err
	}
	if j.isTargetOutOfReach() && job.Return.Asked {
		return true, j.checkTargetCanBeLeft(ctx)
	}
	reachable, stop := loop.Until(ctx, j.isTargetOutOfReach)
	defer stop()
	evict := func(ctx context.Context, pod *v1.Pod) error { return move.Evict(ctx, j.cluster.Client, pod) }
	if err = s.StopPods(reachable, job.Return.ParkedAt, evict); err == nil {
		for i := range s.Volumes {
			s.Volumes[i].Directory.IfUnchanged = !job.Return.Asked
		}
		err = s.Fence(reachable)
	}
	isDiskLost := dispatch.DiskGone.In(err) || dispatch.DiskUnreadable.In(err) || dispatch.HasCause(err, task.NoRecord)
	switch {
	case isDiskLost && job.Return.Asked:
		return true, nil
	case err != nil && j.isTargetOutOfReach():
		return false, fmt.Errorf("node %s is not ready", job.To)
	}
	return false, err
}

// stayOnTarget takes back a return that was not committed.
func (j *job) stayOnTarget(ctx context.Context) error {
	s := j.switchBack()
	// Without its node nothing can be put back, and the PVs must be free to be released.
	if j.cluster.Node(j.Entry().Job.To) != nil {
		if err := s.Unfence(ctx); err != nil && !dispatch.DiskGone.In(err) {
			return err
		}
	}
	if err := s.Unpark(ctx); err != nil {
		return err
	}
	if j.Entry().Job.Return.Asked {
		if err := j.withdrawRequestBack(ctx); err != nil {
			return err
		}
	}
	if err := j.enter(ctx, move.Moved, func(job *move.Job) { job.Reason, job.Failed, job.Retry = "", false, move.RetryLater }); err != nil {
		return err
	}
	job := j.Entry().Job
	j.tell(v1.EventTypeWarning, names.ReasonMoveGoesBack, "The data stays on node %s after all, since %s", job.To, job.Return.Abandoned)
	return nil
}

// originsOf returns where the PVs point to once a return is committed.
func originsOf(job move.Job) []switcher.Target {
	targets := make([]switcher.Target, len(job.Volumes))
	for i, v := range job.Volumes {
		targets[i] = switcher.Target{Node: job.From, Location: v.Source.Location, Point: v.Origin.Restore}
	}
	return targets
}

// discardAbandonedCopies removes the new copies after a return. Those of a lost target may have writes that only its loss made the admin give up.
func (j *job) discardAbandonedCopies(ctx context.Context) error {
	job, s := j.Entry().Job, j.switchBack()
	if job.Return.TargetLost {
		j.tell(v1.EventTypeWarning, names.ReasonCopyLeft, "The new copy stays on node %s. Should its disk return, see: kubectl anynode orphans %[1]s", job.To)
		return nil
	}
	return loop.Each(s.Volumes, func(_ int, v switcher.Volume) error {
		return j.fill.DiscardHeld(ctx, v.Claim, "new", job.To, v.Directory)
	})
}
