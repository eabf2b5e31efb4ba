package mover

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// maxTargets is how many nodes are tried in a row. If so many fail, the cause is not in them.
const maxTargets = 3

// fail undoes a move that nobody has cancelled.
func (j *job) fail(ctx context.Context, reason string, retry move.Retry) error {
	return j.enter(ctx, move.Undoing, func(job *move.Job) { job.Reason, job.Failed, job.Retry = reason, true, retry })
}

// giveUpTarget undoes a move whose pods are down, if that gets them running sooner: on the source, or by way of it on another node.
// Otherwise this target is still their best hope, and it returns the cause for the move to wait on.
func (j *job) giveUpTarget(ctx context.Context, cause error) error {
	switch {
	case j.wouldUndoHelp():
		return j.fail(ctx, cause.Error(), move.RetryLater)
	case j.hasAnotherTarget(ctx):
		return j.fail(ctx, cause.Error(), move.RetryElsewhere)
	}
	return j.notUndone(cause)
}

// wouldUndoHelp holds too for a source that is down. The move then cannot finish, and parked PVs could not even be released.
func (j *job) wouldUndoHelp() bool { return j.canPodsReturn() || j.isDown(j.Entry().Job.From) }

func (j *job) notUndone(cause error) error {
	return fmt.Errorf("%w. The move is not undone, since its pods could not run on node %s while that is cordoned or tainted", cause, j.Entry().Job.From)
}

// canPodsReturn says whether the pods that wait for the claims could run on the source node. It reads only caches.
func (j *job) canPodsReturn() bool {
	job := j.Entry().Job
	from := j.cluster.Node(job.From)
	if from == nil || j.isDown(job.From) {
		return false
	}
	pods := j.unscheduledPods()
	if len(pods) == 0 && job.AwaitsPods {
		// Their successors are yet to be made, and are taken to tolerate nothing.
		return !from.Spec.Unschedulable && !move.IsEvacuating(from)
	}
	if from.Spec.Unschedulable {
		// Kubernetes adds this taint only a moment after the cordon.
		from = from.DeepCopy()
		from.Spec.Taints = append(from.Spec.Taints, v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule})
	}
	return !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return !nodefit.MayRunOn(context.Background(), pod, from) })
}

// unscheduledPods returns, from the cache, the pods that want one of the claims and have no node.
func (j *job) unscheduledPods() []*v1.Pod {
	job := j.Entry().Job
	var pods []*v1.Pod
	for _, name := range job.Claims() {
		if claim := j.cluster.Claim(cache.NewObjectName(job.Namespace, name)); claim != nil {
			pods = append(pods, j.cluster.PodsAwaiting(claim)...)
		}
	}
	return slices.DeleteFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil })
}

// isDown is false for a node that is gone.
func (j *job) isDown(name string) bool {
	node := j.cluster.Node(name)
	if node == nil {
		return false
	}
	_, isDown := nodefit.DownSince(node)
	return isDown
}

// hasAnotherTarget says whether a new move, from the same source, would find a node that this one has not tried.
func (j *job) hasAnotherTarget(ctx context.Context) bool {
	job := j.Entry().Job
	from := j.cluster.Node(job.From)
	if from == nil || j.wantedNode() != names.AnyNode {
		return false
	}
	isCancelled := job.Evacuation && !move.IsEvacuating(from)
	if isCancelled || len(job.Refused)+1 >= maxTargets {
		return false
	}
	world := j.world()
	group, err := world.Group(ctx, j.firstClaim(), names.AnyNode)
	if err != nil {
		return false
	}
	// After the commit the group is on the target, which is then no candidate anyway.
	refused := refusedAfter(job)
	refused[job.From] = "it is being left"
	_, err = world.Choose(ctx, group, j.choice(names.AnyNode, refused))
	return err == nil
}

// refusedAfter returns the nodes that a move which follows this one is to pass over.
func refusedAfter(job move.Job) map[string]string {
	refused := map[string]string{job.To: "an earlier try has failed there"}
	maps.Copy(refused, job.Refused)
	return refused
}
