package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	// patience is how long errors may keep the pods down before the move is undone.
	patience = time.Minute
	// restartKubelet is the cure for a kubelet that started while a running pod's PV was parked, and never unmounts it.
	restartKubelet = "if the kubelet has just restarted, it may never unmount the volume, and needs another restart"
)

// stopPods leaves nothing that could write to the source directories.
func (j *job) stopPods(ctx context.Context) error {
	for i := range j.Entry().Job.Volumes {
		err := j.swap(ctx, i, volume.IsParked, func(pv *v1.PersistentVolume) { pv.Spec.NodeAffinity = volume.Park(pv.Spec.NodeAffinity, j.ID) })
		if err != nil {
			return err
		}
	}
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	if _, err := j.evictPods(wanted); err != nil {
		return err
	}
	j.rebindClaims(wanted)
	if err := j.awaitPodsGone(wanted); err != nil {
		return err
	}
	if err := j.fence(wanted); err != nil {
		return err
	}
	return j.enter(ctx, move.Finishing, nil)
}

// unlessItLasts passes on an error that keeps the pods down, and undoes the move if such errors last, as a full disk will.
// A mount that is left is no such error: undoing would let a new pod write beside the old one.
func (j *job) unlessItLasts(ctx context.Context, err error) error {
	switch {
	case err == nil || dispatch.HasCause(err, task.StillMounted):
		j.failingSince = time.Time{}
	case dispatch.HasCause(err, task.NoRoom), !j.failingSince.IsZero() && time.Since(j.failingSince) > patience:
		return j.turnBack(ctx, err.Error(), true)
	case j.failingSince.IsZero():
		j.failingSince = time.Now()
	}
	return err
}

func (j *job) tryEvictions(ctx context.Context, plan move.Plan) error {
	for _, pod := range plan.Running() {
		if err := move.TryEviction(ctx, j.cluster.Client, pod.Pod); err != nil {
			return err
		}
	}
	return nil
}

// evictPods returns the pods that are still on the source node.
func (j *job) evictPods(ctx context.Context) ([]v1.Pod, error) {
	job := j.Entry().Job
	pods, err := j.podsOn(ctx, job.From)
	// A successor that skips the scheduler comes back at once, and cannot mount a parked PV.
	pods = slices.DeleteFunc(pods, func(pod v1.Pod) bool {
		return move.IsPinned(&pod) && pod.Status.Phase == v1.PodPending && !pod.CreationTimestamp.Time.Before(job.ParkedAt.Truncate(time.Second))
	})
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			err = errors.Join(err, move.Evict(ctx, j.cluster.Client, &pod))
		}
	}
	return pods, err
}

// awaitPodsGone goes on evicting, since the scheduler may have placed a pod just before it saw the parked PV.
func (j *job) awaitPodsGone(ctx context.Context) error {
	for start := time.Now(); ; loop.Sleep(ctx, min(100*time.Millisecond+time.Since(start)/20, 2*time.Second)) {
		pods, err := j.evictPods(ctx)
		if err = errors.Join(err, ctx.Err()); err != nil || len(pods) == 0 {
			return err
		}
		if pod := pods[0]; pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > 10*time.Second {
			j.WaitFor(ctx, v1.EventTypeWarning, fmt.Sprintf("pod %s should have ended by now; check node %s: %s", pod.Name, pod.Spec.NodeName, restartKubelet))
		} else if time.Since(start) > 10*time.Second {
			j.WaitFor(ctx, v1.EventTypeNormal, fmt.Sprintf("pod %s is shutting down", pod.Name))
		}
	}
}

// podsOn reads live which pods on the node use the move's claims. The empty name is for all pods.
func (j *job) podsOn(ctx context.Context, node string) ([]v1.Pod, error) {
	job := j.Entry().Job
	var options metav1.ListOptions
	if node != "" {
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
	}
	list, err := j.cluster.Client.CoreV1().Pods(job.Namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list the pods: %w", err)
	}
	claims := job.Claims()
	return slices.DeleteFunc(list.Items, func(pod v1.Pod) bool {
		return move.HasEnded(&pod) || node != "" && pod.Spec.NodeName != node ||
			!slices.ContainsFunc(nodefit.ClaimsOf(&pod), func(claim cache.ObjectName) bool { return slices.Contains(claims, claim.Name) })
	}), nil
}

// fence takes the node's word, not the API server's: a pod that was deleted by force goes on writing.
func (j *job) fence(ctx context.Context) error {
	if err := j.Update(ctx, func(e *move.Entry) { e.Job.Fenced = true }); err != nil {
		return err
	}
	job := j.Entry().Job
	return loop.Each(job.Volumes, func(_ int, v move.Volume) error {
		_, err := j.fill.Do(ctx, job.From, j.attempt(), v.PV.Name, task.Task{Fence: j.source(v)})
		if dispatch.HasCause(err, task.StillMounted) {
			err = fmt.Errorf("%w; %s", err, restartKubelet)
		}
		if err != nil {
			return fmt.Errorf("cannot take claim %s out of use on node %s: %w", v.Claim, job.From, err)
		}
		return nil
	})
}
