package mover

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// littleLeft is about a second's copying. A pass that sent less leaves no more than that for the last.
	littleLeft = 64 << 20
	// passesAtOnce bounds the helpers of a pod with many claims.
	passesAtOnce = 4
)

// errOutdated says that the volumes or their pods are no longer as they were planned for.
var errOutdated = errors.New("the plan is out of date")

// copyAhead does all that can be done while the pods run.
func (j *job) copyAhead(ctx context.Context) error {
	wanted, stop := j.whileWanted(ctx)
	defer stop()
	for _, part := range []func(context.Context) error{j.hold, j.reserveAll, j.catchUp} {
		var refusal *refusedError
		switch err := part(wanted); {
		case errors.As(err, &refusal):
			return j.reconsider(ctx, refusal.error)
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
	target, err := j.Cluster.Nodes.Lister().Get(job.To)
	return err == nil && job.WantedNode() == names.AnyNode && j.Dispatcher.CheckNode(target) == nil
}

// refusedError marks an answer of the target's disks, which another node may not give.
type refusedError struct{ error }

// hold marks the PVs, which keeps deletes and resizes off them.
func (j *job) hold(ctx context.Context) error {
	for _, v := range j.Entry().Job.Volumes {
		pv, err := j.Cluster.Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		switch holder := pv.Annotations[names.Moving]; {
		case holder == j.id:
			continue
		case holder != "", pv.UID != v.PV.UID, pv.Status.Phase != v1.VolumeBound, pv.Spec.Capacity.Storage().Value() != v.Order.Bytes:
			// The cache that the plan was made from needs a moment too.
			sleep(ctx, lookEvery)
			return errOutdated
		}
		err = j.Cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Moving, j.id) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) reserveAll(ctx context.Context) error {
	job := j.Entry().Job
	return each(job.Volumes, func(i int, v move.Volume) error {
		if v.Target != nil {
			return nil
		}
		size, err := j.estimate(ctx, job.From, j.attempt(), v.PV.Name, task.Source{Volume: j.source(v)})
		if err != nil {
			return err
		}
		target, placed, err := j.reserve(ctx, job.To, j.attempt(), *v.Order, size)
		if errors.As(err, new(*dispatch.FaultError)) && !dispatch.HasCause(err, task.Postponed, task.Busy) {
			return &refusedError{fmt.Errorf("its disks cannot take claim %s: %w", v.Claim, err)}
		} else if err != nil {
			return fmt.Errorf("cannot reserve a disk on node %s: %w", job.To, err)
		}
		if placed.BesideSibling {
			j.Events.Eventf(claimReference(job.Namespace, v.Claim, v.ClaimUID), v1.EventTypeWarning, names.ReasonSharedDisk,
				"On node %s, the volume will share the disk of %s with a sibling claim, so they would fail together", job.To, target.Base)
		}
		return j.Update(ctx, func(e *move.Entry) { e.Job.Volumes[i].Target, e.Job.Volumes[i].Size = target, size })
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
		sent, err := j.pass(ctx, false)
		if dispatch.HasCause(err, task.NoRoom) {
			return &refusedError{err}
		} else if err != nil {
			return err
		}
		if len(plan.Running()) == 0 || sent < littleLeft || sent > before/4*3 {
			break
		}
		before = sent
	}
	if err := j.prepareLastPass(ctx); err != nil {
		return err
	}
	_, err = j.recheck(ctx)
	return err
}

// prepareLastPass starts its receivers while the pods still run, which shortens the pause.
func (j *job) prepareLastPass(ctx context.Context) error {
	job := j.Entry().Job
	return each(job.Volumes[:min(len(job.Volumes), passesAtOnce)], func(_ int, v move.Volume) error {
		if err := j.Transfers.Prepare(ctx, j.passOf(v, true)); err != nil {
			return fmt.Errorf("cannot start a helper on node %s: %w", job.To, err)
		}
		return nil
	})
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
	wanted, stop := j.whileWanted(ctx)
	defer stop()
	if _, err := j.pass(wanted, true); err != nil {
		return err
	}
	if j.whyCancelled() != "" {
		return nil
	}
	return j.enter(ctx, move.Switching, nil)
}

// pass makes every copy equal to its source, and returns the bytes that differed.
func (j *job) pass(ctx context.Context, final bool) (sent int64, err error) {
	job := j.Entry().Job
	var total int64
	for _, v := range job.Volumes {
		total += v.Size.Bytes
	}
	progress := showProgress(ctx, j.Running, total, len(job.Volumes), j.waitFor)
	defer progress.stop()

	var limit int64
	if !final && j.BytesPerSecond > 0 {
		limit = max(j.BytesPerSecond/int64(min(len(job.Volumes), passesAtOnce)), 1)
	}
	copied := make([]task.Copied, len(job.Volumes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(passesAtOnce)
	for i, v := range job.Volumes {
		group.Go(func() (err error) {
			pass := j.passOf(v, final)
			pass.BytesPerSecond, pass.OnProgress = limit, func(p transfer.Progress) { progress.set(i, p) }
			if copied[i], err = j.Transfers.Run(ctx, pass); err != nil {
				return fmt.Errorf("cannot copy claim %s from node %s to node %s: %w", v.Claim, job.From, job.To, err)
			}
			progress.set(i, transfer.Progress{Copied: copied[i]})
			return nil
		})
	}
	err = group.Wait()
	for _, c := range copied {
		sent += c.Sent
	}
	j.metrics.copied.Add(float64(sent))
	return sent, err
}

func (j *job) passOf(v move.Volume, final bool) transfer.Pass {
	job := j.Entry().Job
	return transfer.Pass{
		From:  transfer.Source{Node: job.From, Source: task.Source{Volume: j.source(v)}},
		To:    transfer.Target{Node: job.To, Held: *j.target(v)},
		Final: final,
	}
}

func (j *job) source(v move.Volume) *task.Held {
	v.Source.Attempt = j.attempt()
	return &v.Source
}

func (j *job) target(v move.Volume) *task.Held {
	return &task.Held{Location: *v.Target, Attempt: j.attempt()}
}
