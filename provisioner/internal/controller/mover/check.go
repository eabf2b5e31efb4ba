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
	if err := j.awaitTurn(wanted); err != nil {
		return err
	}
	// The move that had the turn may have taken this one's volume along.
	if j.IsCancelled() {
		return nil
	}

	j.mover.choosing.Lock()
	defer j.mover.choosing.Unlock()
	e := j.Entry()
	refused := e.Job.Refused
	if time.Since(e.Since) > retryAfter {
		refused = nil
	}
	plan, err := j.plan(ctx, e.Job.WantedNode(), refused)
	if err != nil {
		return err
	}
	volumes := make([]move.Volume, len(plan.Members))
	for i, member := range plan.Members {
		if volumes[i], err = j.prepare(plan, member); err != nil {
			return fmt.Errorf("claim %s: %w", member.Claim.Name, err)
		}
	}
	if err := j.tryEvictions(ctx, plan); err != nil {
		return err
	}
	err = j.enter(ctx, move.Copying, func(job *move.Job) {
		job.To, job.Volumes, job.Refused = plan.To.Name, volumes, refused
		job.Attempt++
	})
	if err == nil {
		j.tell(v1.EventTypeNormal, names.ReasonMoveStarted, "Copying the data from node %s to node %s, while the pods keep running", plan.From.Name, plan.To.Name)
	}
	return err
}

func (j *job) awaitTurn(ctx context.Context) error {
	e := j.Entry()
	turn := j.mover.turnOf(e.Job.From)
	if !turn.TryAcquire(1) {
		// A cause of its own says more.
		if e.Cause == "" {
			j.WaitFor(ctx, v1.EventTypeNormal, "another move is leaving node "+e.Job.From+", and they go one at a time")
		}
		if err := turn.Acquire(ctx, 1); err != nil {
			return err
		}
	}
	j.hasTurn = true
	return nil
}

func (j *job) endTurn() {
	if j.hasTurn {
		j.mover.turnOf(j.Entry().Job.From).Release(1)
		j.hasTurn = false
	}
}

func (j *job) plan(ctx context.Context, to string, refused map[string]string) (move.Plan, error) {
	world := &move.World{
		Volumes: j.cluster.AllVolumes(), Claims: j.cluster.AllClaims(), Classes: j.cluster.AllClasses(),
		Resolve: j.mover.Classes, Takeover: j.mover.Takeover,
	}
	if err := world.Read(ctx, j.cluster.Client); err != nil {
		return move.Plan{}, err
	}
	for _, other := range j.mover.entries() {
		if other.ID != j.ID {
			world.ExpectMove(other)
		}
	}
	job := j.Entry().Job
	return world.Plan(ctx, cache.NewObjectName(job.Namespace, job.Volumes[0].Claim), to, func(node *v1.Node) error {
		if cause := refused[node.Name]; cause != "" {
			return errors.New(cause)
		}
		return j.fill.Dispatcher.CheckNode(node)
	})
}

// prepare writes down all that the later phases need, since classes and settings may change meanwhile.
func (j *job) prepare(plan move.Plan, member move.Member) (move.Volume, error) {
	pv := member.PV
	v := move.Volume{Claim: member.Claim.Name, ClaimUID: member.Claim.UID, Request: move.RequestOf(pv), PV: pv}
	if volume.IsMoving(pv) && pv.Annotations[names.Moving] != j.ID {
		return v, fmt.Errorf("its PV is still held by the move %s", pv.Annotations[names.Moving])
	}
	var err error
	if _, v.Source, err = switcher.Locate(j.cluster, j.mover.Removal, pv); err != nil {
		return v, err
	}
	bases, err := member.BasesOn(plan.To, plan.From)
	if err != nil {
		return v, err
	}
	storageClass, err := j.cluster.Classes.Lister().Get(pv.Spec.StorageClassName)
	if err != nil {
		return v, err
	}
	planned, err := j.fill.Plan(fill.Order{
		Volume: pv.Name, Claim: member.Claim, StorageClass: storageClass, Class: member.Class, Node: plan.To, Size: pv.Spec.Capacity.Storage(), Bases: bases,
	})
	if err != nil {
		return v, err
	}
	v.Copy = planned.Copy()
	if !v.Source.Foreign {
		v.Order.Quota = v.Source.Quota
	}
	return v, j.makeWay(plan.To.Name, v.Order)
}

// makeWay ends the grace period of an old copy that lies where the volume is to return to.
func (j *job) makeWay(node string, order *task.Create) error {
	for _, earlier := range j.mover.runner.All() {
		e := earlier.Entry()
		if e.Phase == move.Moved && e.Job.From == node && slices.ContainsFunc(e.Job.Volumes, func(v move.Volume) bool {
			return v.PV.Name == order.Volume && slices.Contains(order.Bases, v.Source.Base)
		}) {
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
	if err := j.releasePVs(ctx, func(move.Volume, move.Request) bool { return false }); err != nil {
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
