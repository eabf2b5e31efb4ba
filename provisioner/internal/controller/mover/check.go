package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// check finds what must move together, and a node for it.
func (j *job) check(ctx context.Context) error {
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	if err := j.leaveTarget(wanted); err != nil {
		return err
	}
	world, group, err := j.awaitTurn(wanted, j.wantedNode())
	// The move that had the turn may have taken this one's volume along.
	if j.IsCancelled() {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := move.MaxPauseOf(group.Volumes(), j.mover.MaxPause); err != nil {
		return err
	}
	if err := j.checkStoppable(ctx, world, group); err != nil {
		return err
	}
	return j.chooseTarget(ctx, world, group)
}

// checkStoppable also spares the other replicas of a workload that a move has broken. They would most likely fare no better.
func (j *job) checkStoppable(ctx context.Context, world *move.World, group *move.Group) error {
	for _, other := range j.mover.entries() {
		if pod := sparedAfter(other, group); pod != nil {
			return fmt.Errorf("%s has not recovered from the move of %s, so %s is left running; mend that, or take that move back with --back, "+
				"or pass --evict-unmanaged", pod.Controller(), other.Job, pod)
		}
	}
	return world.CheckStoppable(ctx, group)
}

// sparedAfter returns a running pod of the group whose workload is still down from an earlier move of other claims, or nil.
func sparedAfter(earlier *move.Entry, group *move.Group) *move.Pod {
	hasBrokenAPod := earlier.Phase == move.Moved && earlier.Job.AwaitsPods && !earlier.Job.WasUnready
	if !hasBrokenAPod || group.AllowsLoss() || earlier.Job.Has(group.Members[0].PV.Name) {
		return nil
	}
	for _, pod := range group.Running() {
		if slices.Contains(earlier.Job.Workloads, pod.Controller()) {
			return pod
		}
	}
	return nil
}

func (j *job) chooseTarget(ctx context.Context, world *move.World, group *move.Group) error {
	j.mover.choosing.Lock()
	defer j.mover.choosing.Unlock()
	j.expectOtherMoves(world)
	e := j.Entry()
	refused := e.Job.Refused
	if time.Since(e.Since) > retryAfter {
		refused = nil
	}
	to, err := world.Choose(ctx, group, j.choice(j.wantedNode(), refused))
	if err != nil {
		if e.Job.NoTargetSince.IsZero() {
			// A write that fails is made up for at the next try.
			_ = j.Update(ctx, func(e *move.Entry) { e.Job.NoTargetSince, e.Cause = time.Now(), err.Error() })
		}
		return err
	}
	volumes := make([]move.Volume, len(group.Members))
	for i, member := range group.Members {
		if volumes[i], err = j.prepare(member, group.From, to); err != nil {
			return fmt.Errorf("claim %s: %w", member.Claim.Name, err)
		}
	}
	err = j.enter(ctx, move.Copying, func(job *move.Job) {
		job.To, job.Volumes, job.Refused = to.Name, volumes, refused
		job.NoTargetSince = time.Time{}
		job.Attempt++
	})
	if err == nil {
		j.tell(v1.EventTypeNormal, names.ReasonMoveStarted, "Copying the data from node %s to node %s, while the pods keep running", group.From.Name, to.Name)
	}
	return err
}

// wantedNode is the node that was asked for, or names.AnyNode.
func (j *job) wantedNode() string {
	job := j.Entry().Job
	if !job.Evacuation {
		return job.Volumes[0].Request.To
	}
	if from := j.cluster.Node(job.From); from != nil {
		return move.EvacuationTarget(from)
	}
	return names.AnyNode
}

func (j *job) firstClaim() cache.ObjectName {
	job := j.Entry().Job
	return cache.NewObjectName(job.Namespace, job.Volumes[0].Claim)
}

func (j *job) world() *move.World {
	return &move.World{View: j.cluster.View, Client: j.cluster.Client, Resolve: j.mover.Classes, Takeover: j.mover.Takeover}
}

func (j *job) expectOtherMoves(world *move.World) {
	for _, other := range j.mover.entries() {
		if other.ID != j.ID {
			world.ExpectMove(other)
		}
	}
}

// crowding is why a node had no place for the pods, when its own were last listed.
type crowding struct {
	cause error
	seen  time.Time
}

// choice does not list the pods of every crowded node at each try, which would add up to those of the whole cluster.
func (j *job) choice(to string, refused map[string]string) move.Choice {
	return move.Choice{
		To: to,
		Refuses: func(node *v1.Node) error {
			if cause := refused[node.Name]; cause != "" {
				return errors.New(cause)
			}
			if last, isCrowded := j.crowded[node.Name]; isCrowded && to == names.AnyNode && time.Since(last.seen) < retryAfter {
				return last.cause
			}
			return j.fill.Dispatcher.CheckNode(node)
		},
		OnCrowded: func(node string, cause error) { j.crowded[node] = crowding{cause, time.Now()} },
	}
}

// prepare writes down all that the later phases need, since classes and settings may change meanwhile.
func (j *job) prepare(member move.Member, from, to *v1.Node) (move.Volume, error) {
	pv := member.PV
	v := move.Volume{Claim: member.Claim.Name, ClaimUID: member.Claim.UID, Request: move.RequestOf(pv), PV: pv, Origin: move.OriginOf(pv)}
	if volume.IsMoving(pv) && pv.Annotations[names.Moving] != j.ID {
		return v, fmt.Errorf("its PV is still held by the move %s", pv.Annotations[names.Moving])
	}
	var err error
	if _, v.Source, err = switcher.Locate(j.cluster, j.mover.Removal, pv); err != nil {
		return v, err
	}
	bases, err := member.BasesOn(to, from)
	if err != nil {
		return v, err
	}
	planned, err := j.fill.Plan(fill.Order{
		Volume: pv.Name, Claim: member.Claim, StorageClass: member.StorageClass, Class: member.Class, Node: to, Size: pv.Spec.Capacity.Storage(), Bases: bases,
	})
	if err != nil {
		return v, err
	}
	v.Copy = planned.Copy()
	if !v.Source.Foreign {
		v.Order.Quota = v.Source.Quota
	}
	return v, j.expireOldCopyOn(to.Name, v.Order)
}

// expireOldCopyOn ends the grace period of an old copy that lies where the volume is to return to, and fails while that is there.
func (j *job) expireOldCopyOn(node string, order *task.Create) error {
	isInTheWay := func(v move.Volume) bool {
		return v.PV.Name == order.Volume && slices.Contains(order.Bases, v.Source.Base)
	}
	for _, earlier := range j.mover.runner.All() {
		e := earlier.Entry()
		hasOldCopyThere := e.Phase == move.Moved && e.Job.From == node
		if hasOldCopyThere && slices.ContainsFunc(e.Job.Volumes, isInTheWay) {
			earlier.inTheWay.Store(true)
			return fmt.Errorf("the copy that an earlier move left on node %s is being removed first", node)
		}
	}
	return nil
}

// reconsider gives the chosen node up, and goes back to Checking. A cause keeps that node from being chosen again.
func (j *job) reconsider(ctx context.Context, cause error) error {
	return j.enter(ctx, move.Checking, func(job *move.Job) {
		if cause == nil {
			return
		}
		if job.Refused == nil {
			job.Refused = map[string]string{}
		}
		job.Refused[job.To] = cause.Error()
	})
}

// leaveTarget takes back what was done for a node that has been given up.
func (j *job) leaveTarget(ctx context.Context) error {
	if j.Entry().Job.To == "" {
		return nil
	}
	if err := j.releasePVs(ctx, func(move.Volume, *v1.PersistentVolume) {}); err != nil {
		return err
	}
	if err := j.discardNewCopies(ctx); err != nil {
		return err
	}
	return j.Update(ctx, func(e *move.Entry) {
		e.Job.To, e.Job.Volumes = "", e.Job.Volumes[:1]
		e.Job.Volumes[0].Copy = move.Copy{}
	})
}
