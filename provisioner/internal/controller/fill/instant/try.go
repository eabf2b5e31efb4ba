package instant

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// lookInterval is how often the pods are looked at again during a long copy.
const lookInterval = 3 * time.Second

var (
	errPodInUse    = errors.New("nothing has been saved yet, since the class has whileInUse: wait; stop the pod, or use a class with whileInUse: pause")
	errPodsChanged = errors.New("the volume's pods have changed")
	errCancelled   = errors.New("the copy is no longer wanted")
)

// try is one job of the dispatcher.
type try struct {
	taker *Taker
	order Order
	job   dispatch.Job
	// plan is empty unless the job copies, and its class allows a pause.
	plan      plan
	lookedAt  time.Time
	cancelled atomic.Bool
}

func (t *Taker) newTry(ctx context.Context, order Order, copies bool) (*try, error) {
	from, err := volume.Read(order.Volume)
	if err != nil {
		return nil, err
	}
	node, err := t.cluster.NodeOf(order.Volume)
	if err != nil {
		return nil, err
	}
	snapshot := &task.Snapshot{Of: from.Location, Attempt: order.Attempt, Claim: order.Claim, Name: order.Name, Overcommit: t.OvercommitOf(order.Volume)}
	inventory := t.config.Inventories.Of(node)
	y := &try{taker: t, order: order, lookedAt: time.Now()}
	y.job = dispatch.Job{
		Node: node.Name, Key: fmt.Sprintf("snapshot %v %t", order.Attempt, copies),
		Task: task.Task{Snapshot: snapshot}, Bases: inventory.Bases(from.Base), Check: y.check,
	}
	if snapshot.Overcommit > 0 {
		y.job.Beside = inventory.Beside()
	}
	if copies {
		snapshot.Copy, snapshot.WhileInUse = true, order.InUse.Mode
	}
	if y.mayPause() {
		if y.plan, err = y.planNow(ctx); err != nil {
			return nil, err
		}
		snapshot.Pause = y.plan.pause()
	}
	return y, nil
}

// OvercommitOf is zero, which is no cap, if the volume's class is gone or invalid.
func (t *Taker) OvercommitOf(pv *v1.PersistentVolume) float64 {
	if storageClass := t.cluster.Class(pv.Spec.StorageClassName); storageClass != nil {
		if c, _ := t.config.Inventories.Classes(storageClass, nil); c != nil {
			return c.Overcommit
		}
	}
	return 0
}

func (y *try) mayPause() bool { return y.job.Task.Snapshot.WhileInUse == task.PauseWriters }

// users are the pods of the claim that has the volume. So a user can pause no pod but those of their own claim.
func (y *try) users(ctx context.Context) ([]v1.Pod, error) {
	claim := y.taker.cluster.ClaimOf(y.order.Volume)
	if claim == nil {
		// Pods of that name belong to a new claim.
		return nil, nil
	}
	users := state.UsersOf(claim)
	users.Node = y.job.Node
	return users.List(ctx, y.taker.cluster.Client)
}

func (y *try) planNow(ctx context.Context) (plan, error) {
	pods, err := y.users(ctx)
	return planPause(pods, y.order.Claim.Name, y.order.InUse.MaxPause), err
}

// check runs before each helper of the job, a replacement too.
func (y *try) check(ctx context.Context) error {
	if y.mayPause() {
		y.taker.pauses.suspectLost(y.job)
	}
	switch {
	case y.cancelled.Load():
		return errCancelled
	case y.taker.mustGiveUp(y.order):
		return ErrOverdue
	case y.job.Task.Snapshot.WhileInUse == task.WaitUntilIdle:
		return y.checkIdle(ctx)
	case !y.mayPause():
		return nil
	}
	if err := y.checkPods(ctx); err != nil || len(y.plan.pods) == 0 {
		return err
	}
	return y.taker.pauses.record(ctx, y.job, y.order, y.plan.pods)
}

func (y *try) checkIdle(ctx context.Context) error {
	pods, err := y.users(ctx)
	if len(pods) > 0 {
		return errcode.Code(task.InUse).Errorf("pod %s uses claim %s; %w", pods[0].Name, y.order.Claim.Name, errPodInUse)
	}
	return err
}

func (y *try) checkPods(ctx context.Context) error {
	now, err := y.planNow(ctx)
	if err == nil && !slices.Equal(now.pods, y.plan.pods) {
		return errPodsChanged
	}
	return err
}

// join waits a while for the helper. It has that replaced if a pod has begun to end, which must not be frozen, or a new one runs.
func (y *try) join(ctx context.Context) (dispatch.Outcome, error) {
	dispatcher := y.taker.config.Dispatcher
	if y.mayPause() && time.Since(y.lookedAt) >= lookInterval {
		y.lookedAt = time.Now()
		if errors.Is(y.checkPods(ctx), errPodsChanged) {
			dispatcher.Recheck(y.job.Node, y.job.Key)
		}
	}
	return dispatcher.Do(ctx, y.job)
}

func (y *try) cancel() {
	y.cancelled.Store(true)
	y.taker.config.Dispatcher.Recheck(y.job.Node, y.job.Key)
}

// explain adds what the helper cannot know.
func (y *try) explain(err error) error {
	if y.plan.note != "" && HasTried(err) {
		return fmt.Errorf("on node %s, %w (%s)", y.job.Node, err, y.plan.note)
	}
	return fmt.Errorf("on node %s, %w", y.job.Node, err)
}
