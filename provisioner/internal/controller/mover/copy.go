package mover

import (
	"context"
	"errors"
	"math"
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
)

// littleLeft is about a second's copying. A pass that sent less leaves no more than that for the last.
const littleLeft = 64 << 20

// The passes of a move. The limit would lengthen the pause if it held for the last.
var (
	whilePodsRun = fill.Pass{Limited: true}
	lastPass     = fill.Pass{Final: true}
)

// errOutdated says that the volumes or their pods are no longer as they were planned for.
var errOutdated = errors.New("the plan is out of date")

// copyAhead does all that can be done while the pods run.
func (j *job) copyAhead(ctx context.Context) error {
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	for _, part := range []func(context.Context) error{j.hold, j.reserveAll, j.catchUp} {
		var refusal *fill.UnsuitedError
		switch err := part(wanted); {
		case errors.As(err, &refusal):
			return j.reconsider(ctx, refusal)
		case errors.Is(err, errOutdated), errors.Is(err, move.ErrUnfit) && j.mayChooseAgain():
			return j.reconsider(ctx, nil)
		case err != nil:
			return err
		}
	}
	// Said first, since the PVs must be parked right after the trial evictions.
	j.tell(v1.EventTypeNormal, names.ReasonMoveStopsPods, "Stopping the pods to copy the last changes. The PV is replaced twice, "+
		"so a ClaimLost event is expected and loses nothing")
	return j.enter(ctx, move.Stopping, func(job *move.Job) { job.ParkedAt = time.Now() })
}

// mayChooseAgain is false for a target that is down, which could not remove its copy.
func (j *job) mayChooseAgain() bool {
	job := j.Entry().Job
	target, err := j.cluster.Nodes.Lister().Get(job.To)
	return err == nil && job.WantedNode() == names.AnyNode && j.fill.Dispatcher.CheckNode(target) == nil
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
	return j.Update(ctx, func(e *move.Entry) {
		for i, reserved := range copies {
			e.Job.Volumes[i].Copy = reserved
		}
	})
}

// catchUp copies until little is left, or until the pods write as fast as it copies.
// It ends with the checks that must hold when the pods are stopped.
func (j *job) catchUp(ctx context.Context) error {
	// A move that waits for a disruption budget would otherwise read the volumes at every try.
	plan, err := j.recheck(ctx)
	if err != nil {
		return err
	}
	for before := int64(math.MaxInt64); ; {
		sent, err := j.pass(ctx, whilePodsRun)
		if dispatch.HasCause(err, task.NoRoom, task.CannotKeep) {
			return &fill.UnsuitedError{Err: err}
		} else if err != nil {
			return err
		}
		if len(plan.Running()) == 0 || sent < littleLeft || sent > before/4*3 {
			break
		}
		before = sent
	}
	// Receivers that start while the pods still run shorten the pause.
	if err := j.fill.Prepare(ctx, j.copies(ctx), lastPass); err != nil {
		return err
	}
	_, err = j.recheck(ctx)
	return err
}

// recheck asks again whether the pods can be stopped, and can run on the target.
func (j *job) recheck(ctx context.Context) (move.Plan, error) {
	job := j.Entry().Job
	plan, err := j.plan(ctx, job.To, nil)
	if err != nil {
		return plan, err
	}
	leftBehind := slices.ContainsFunc(plan.Members, func(m move.Member) bool { return !job.Has(m.PV.Name) })
	if leftBehind && job.To != job.From && len(plan.Pods) > 0 {
		return plan, errOutdated
	}
	return plan, j.tryEvictions(ctx, plan)
}

// finish copies the last changes, and commits.
func (j *job) finish(ctx context.Context) error {
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	if _, err := j.pass(wanted, lastPass); err != nil {
		return err
	}
	if j.IsCancelled() {
		return nil
	}
	return j.enter(ctx, move.Switching, nil)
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
