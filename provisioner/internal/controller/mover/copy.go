package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// The passes of a move. The limit would lengthen the pause if it held for the last.
var (
	whilePodsRun = fill.Pass{Limited: true}
	lastPass     = fill.Pass{Final: true}
)

// errOutdated says that the volumes or their pods are no longer as they were planned for.
var errOutdated = errors.New("the plan is out of date")

// copyAhead does all that can be done while the pods run.
func (j *job) copyAhead(ctx context.Context) error {
	job := j.Entry().Job
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	group, err := j.prepareLastPass(wanted)
	unsuited, isUnsuited := errors.AsType[*fill.UnsuitedError](err)
	switch {
	case isUnsuited:
		return j.reconsider(ctx, unsuited)
	case errors.Is(err, errOutdated), errors.Is(err, move.ErrUnfit) && j.mayChooseAgain():
		return j.reconsider(ctx, nil)
	case errors.As(err, new(*longPauseError)):
		return j.fail(ctx, err.Error(), move.RetryNever)
	case j.isDown(job.To) && j.failures.CallForUndo(err) && j.hasAnotherTarget(ctx):
		// The copy is not given up at once, since the node may only be restarting.
		return j.fail(ctx, "node "+job.To+" is not ready", move.RetryElsewhere)
	case err != nil:
		return err
	}
	// Said first, since the PVs must be parked right after the trial evictions.
	j.tell(v1.EventTypeNormal, names.ReasonMoveStopsPods, "Stopping any pods to copy the last changes, for about %s. The PV is replaced twice, "+
		"so a ClaimLost event is expected and loses nothing", j.Entry().Job.ExpectedPause.Round(100*time.Millisecond))
	return j.enter(ctx, move.Stopping, func(job *move.Job) {
		job.ParkedAt, job.Workloads, job.LeftMount = time.Now(), group.Workloads(), move.LeftMount{}
		job.AwaitsPods, job.WasUnready = len(group.Returning()) > 0, group.HasUnreadyPod()
		job.OfOperator = slices.ContainsFunc(group.Returning(), func(pod *move.Pod) bool { return move.IsOfOperator(pod.Pod) })
	})
}

// prepareLastPass ends with the checks that must hold when the pods are stopped, and returns the group as they found it.
func (j *job) prepareLastPass(ctx context.Context) (*move.Group, error) {
	job := j.Entry().Job
	world, group, err := j.awaitTurn(ctx, job.To)
	if err != nil {
		return nil, err
	}
	// A move that waits for a disruption budget would otherwise read the volumes at every try.
	if err := j.recheck(ctx, world, group); err != nil {
		return nil, err
	}
	if err := j.copyWhileNodesAreUp(ctx, len(group.Running()) > 0, world.SharesNeededOn(group, job.To)); err != nil {
		return nil, err
	}
	hadPods := len(group.Running()) > 0
	if world, group, err = j.awaitTurn(ctx, job.To); err != nil {
		return nil, err
	}
	limit, err := j.maxPause()
	switch expected := j.Entry().Job.ExpectedPause; {
	case err != nil:
		return nil, err
	case expected <= limit || len(group.Running()) == 0:
	case hadPods:
		return nil, &longPauseError{expected: expected, limit: limit}
	default:
		return nil, errors.New("a pod has started, so the pause is measured again")
	}
	return group, j.checkLast(ctx, world, group)
}

// copyWhileNodesAreUp does not wait for a helper on a node that has stopped, which would keep the turn from other moves.
func (j *job) copyWhileNodesAreUp(ctx context.Context, hasPods bool, shares []string) error {
	job := j.Entry().Job
	up, stop := loop.Until(ctx, func() bool { return j.isDown(job.From) || j.isDown(job.To) })
	defer stop()
	err := j.hold(up)
	if err == nil {
		err = j.fill.CheckShares(up, job.To, shares)
	}
	if err == nil {
		err = j.reserveAll(up)
	}
	if err == nil {
		err = j.catchUp(up, hasPods)
	}
	for _, node := range []string{job.From, job.To} {
		if j.isDown(node) {
			return fmt.Errorf("node %s is not ready; bring it back, or delete it if it is gone for good", node)
		}
	}
	return err
}

// mayChooseAgain is false for a target that is down, which could not remove its copy.
func (j *job) mayChooseAgain() bool {
	job := j.Entry().Job
	target, err := j.cluster.Nodes.Lister().Get(job.To)
	if err != nil || j.isDown(job.To) {
		return false
	}
	return j.wantedNode() != job.To && j.fill.Dispatcher.CheckNode(target) == nil
}

// hold marks the PVs, which keeps deletes and resizes off them.
func (j *job) hold(ctx context.Context) error {
	for _, v := range j.Entry().Job.Volumes {
		pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		switch holder := pv.Annotations[names.Moving]; {
		case holder == j.ID:
			continue
		case holder != "", pv.UID != v.PV.UID, pv.Status.Phase != v1.VolumeBound, pv.Spec.Capacity.Storage().Value() != v.Order.Bytes:
			// The cache that the plan was made from needs a moment too.
			loop.Sleep(ctx, loop.LookEvery)
			return errOutdated
		}
		err = j.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Moving, j.ID) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) reserveAll(ctx context.Context) error {
	if !slices.ContainsFunc(j.Entry().Job.Volumes, func(v move.Volume) bool { return v.Target == nil }) {
		return nil
	}
	copies, err := j.fill.Reserve(ctx, j.copies(ctx))
	if err != nil {
		return err
	}
	j.EndWait(ctx)
	return j.Update(ctx, func(e *move.Entry) {
		for i, reserved := range copies {
			e.Job.Volumes[i].Copy = reserved
		}
	})
}

// catchUp copies until little is left, or until the pods write as fast as it copies.
func (j *job) catchUp(ctx context.Context, hasPods bool) error {
	for before, goesOn := beforeFirstPass, true; goesOn; {
		start := time.Now()
		sent, err := j.pass(ctx, whilePodsRun)
		if dispatch.HasCause(err, task.NoRoom, task.CannotKeep) {
			return &fill.UnsuitedError{Err: err}
		} else if err != nil {
			return err
		}
		latest := rehearsalOf(sent, time.Since(start), j.fill.BytesPerSecond)
		j.EndWait(ctx)
		limit, _ := j.maxPause() // It is checked again before any pod stops.
		goesOn = hasPods && latest.callsForAnother(before, limit)
		// The first pass reads everything, so it says little about the last if there is to be another.
		if before != beforeFirstPass || !goesOn {
			if err := j.Update(ctx, func(e *move.Entry) { e.Job.ExpectedPause = latest.pause }); err != nil {
				return err
			}
		}
		before = latest
	}
	// Receivers that start while the pods still run shorten the pause.
	return j.fill.Prepare(ctx, j.copies(ctx), lastPass)
}

// recheck asks again whether the pods can be stopped, and can run on the target.
func (j *job) recheck(ctx context.Context, world *move.World, group *move.Group) error {
	job := j.Entry().Job
	leavesOneBehind := slices.ContainsFunc(group.Members, func(m move.Member) bool { return !job.Has(m.PV.Name) })
	if leavesOneBehind && job.To != job.From {
		return errOutdated
	}
	// A target that is down could not remove its copy.
	if slices.ContainsFunc(job.Volumes, j.isBoundForEvacuatedDrive) && !j.isDown(job.To) {
		return errOutdated
	}
	j.expectOtherMoves(world)
	if _, err := world.Choose(ctx, group, j.choice(job.To, nil)); err != nil {
		return err
	}
	return j.checkStoppable(ctx, world, group)
}

func (j *job) isBoundForEvacuatedDrive(v move.Volume) bool {
	to := j.cluster.Node(j.Entry().Job.To)
	return to != nil && v.Target != nil && nodefit.EvacuatedPathAbove(to, v.Target.Base) != ""
}

// checkLast is recheck with the pods of the whole cluster, which are listed only for a move that nothing else holds up.
func (j *job) checkLast(ctx context.Context, world *move.World, group *move.Group) error {
	job := j.Entry().Job
	if err := j.recheck(ctx, world, group); err != nil || len(group.Returning()) == 0 || job.To == job.From {
		return err
	}
	if err := world.ReadAllPods(ctx); err != nil {
		return err
	}
	err := j.recheck(ctx, world, group)
	if errors.Is(err, move.ErrUnfit) {
		return &fill.UnsuitedError{Err: err}
	}
	return err
}

// finish copies the last changes, and commits.
func (j *job) finish(ctx context.Context) error {
	switch {
	case j.hasLostTarget():
		return j.giveUpTarget(ctx, fmt.Errorf("node %s is not ready", j.Entry().Job.To))
	case j.hasOverrun():
		return j.undoOverrun(ctx)
	}
	isInVain := func() bool { return j.IsCancelled() || j.hasLostTarget() }
	useful, stop := loop.Until(ctx, isInVain)
	defer stop()
	_, err := j.pass(useful, lastPass)
	switch {
	case err == nil && j.whyCancelled() == "" && !j.hasLostTarget():
		return j.enter(ctx, move.Switching, nil)
	case err == nil || isInVain():
		// The next step says why.
		return ctx.Err()
	case j.failures.CallForUndo(err):
		return j.giveUpTarget(ctx, err)
	}
	return err
}

// pass makes every copy equal to its source, and returns the bytes that differed.
func (j *job) pass(ctx context.Context, pass fill.Pass) (int64, error) {
	sent, err := j.fill.Copy(ctx, j.copies(ctx), pass)
	j.mover.metrics.copied.Add(float64(sent))
	return sent, err
}

// copies returns the new copies of all the move's volumes, or of just those given.
func (j *job) copies(ctx context.Context, only ...move.Volume) fill.Work {
	job := j.Entry().Job
	if only == nil {
		only = job.Volumes
	}
	work := fill.Work{Attempt: j.attempt(), Node: job.To, Moves: true, OnProgress: func(p fill.Progress) { j.ShowProgress(ctx, p.Stored(), p.Waiting) }}
	for _, v := range only {
		work.Parts = append(work.Parts, fill.Part{
			Name: "claim " + v.Claim, About: claimReference(job.Namespace, v.Claim, v.ClaimUID),
			From: transfer.Source{Node: job.From, Source: task.Source{Volume: j.source(v)}}, Copy: v.Copy,
		})
	}
	return work
}

func (j *job) source(v move.Volume) *task.Held {
	v.Source.Attempt = j.attempt()
	return &v.Source
}
