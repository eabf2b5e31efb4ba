package exchanger

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

// job is one request. Only its own goroutine changes it.
type job struct {
	*jobs.Job[plan]
	exchanger *Exchanger
	cluster   *cluster.Cluster
	fill      *fill.Filler
	failures  switcher.Failures
}

// Step implements jobs.Worker.
func (j *job) Step(ctx context.Context) error {
	if reason := j.whyCancelled(); reason != "" {
		return j.turnBack(ctx, reason)
	}
	switch phase := j.Entry().Phase; phase {
	case move.Checking:
		return j.tryOrTurnBack(ctx, j.check)
	case move.Copying:
		return j.tryOrTurnBack(ctx, j.prepare)
	case move.Stopping:
		return j.tryOrTurnBack(ctx, j.stopPods)
	case move.Switching:
		return j.switchOver(ctx)
	case move.Moved:
		return j.finish(ctx)
	case move.Undoing:
		return j.undo(ctx)
	case move.Undone:
		return j.cleanUp(ctx)
	default:
		return fmt.Errorf("the journal has the unknown phase %q; upgrade anynode", phase)
	}
}

// tryOrTurnBack runs a phase that can be undone. A person is waiting, so it gives up where a move would go on trying.
func (j *job) tryOrTurnBack(ctx context.Context, phase func(context.Context) error) error {
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	err := phase(wanted)
	if wanted.Err() != nil {
		return err
	}
	if j.failures.CallForUndo(err) || isRefusal(err) {
		return j.turnBack(ctx, err.Error())
	}
	return err
}

// turnBack conflicts if a write that failed has stored the commit after all, since it builds on the entry before.
func (j *job) turnBack(ctx context.Context, reason string) error {
	return j.Enter(ctx, move.Undoing, func(p *plan) { p.Reason = reason })
}

// IsCancelled implements jobs.Worker.
func (j *job) IsCancelled() bool { return j.whyCancelled() != "" }

func (j *job) whyCancelled() string {
	e := j.Entry()
	if !move.CanCancel(e.Phase) {
		return ""
	}
	request := e.Job.Request
	for _, pair := range request.Pairs {
		// Checking reads the claim live.
		if j.isClaimDeleted(pair) && e.Phase != move.Checking {
			return "claim " + pair.Claim + " was deleted"
		}
	}
	// While a PV is being replaced, there is none.
	if pv := j.cluster.Volume(request.Holder()); pv != nil {
		if now, _ := exchange.RequestOf(pv); now == nil || now.ID != j.ID || now.Withdrawn {
			return "the command was interrupted"
		}
	}
	return ""
}

func (j *job) isClaimDeleted(pair exchange.Pair) bool {
	claim := j.cluster.Claim(cache.NewObjectName(j.Entry().Job.Request.Namespace, pair.Claim))
	return claim == nil || claim.UID != pair.ClaimUID || claim.DeletionTimestamp != nil
}

// TellWaiting implements jobs.Worker.
func (j *job) TellWaiting(eventType, cause string) {
	if cause != "" {
		j.tell(eventType, names.ReasonExchangeWaiting, "The %s waits: %s", j.Entry().Job.Command(), cause)
	}
}

// Nodes implements jobs.Worker.
func (j *job) Nodes() (nodes []string) {
	for _, t := range j.Entry().Job.Trades {
		nodes = append(nodes, t.Spare.Node)
	}
	return nodes
}

// Close implements jobs.Worker. A job that has lost its journal leaves a request without an outcome.
func (j *job) Close() { j.exchanger.requests.Add(j.Entry().Job.Request.Holder()) }

func (j *job) attempt() task.Attempt { return task.Attempt{Job: j.ID, Number: 1} }

func (j *job) claim(i int) *v1.ObjectReference {
	request := j.Entry().Job.Request
	pair := request.Pairs[i]
	return &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: request.Namespace, Name: pair.Claim, UID: pair.ClaimUID}
}

// tell puts an event on each of the claims.
func (j *job) tell(eventType, reason, format string, args ...any) {
	for i := range j.Entry().Job.Request.Pairs {
		j.fill.Events.Eventf(j.claim(i), eventType, reason, format, args...)
	}
}

// claimed is the switch of the claims' own PVs.
func (j *job) claimed() *switcher.Switch {
	return j.switchOf(func(t *trade) *side { return &t.Present })
}

// spares is that of the PVs that have no claim. They are never parked, since no pod can use them.
func (j *job) spares() *switcher.Switch {
	return j.switchOf(func(t *trade) *side { return &t.Spare })
}

func (j *job) switchOf(pick func(*trade) *side) *switcher.Switch {
	s := &switcher.Switch{
		Filler: j.fill, JobID: j.ID, WaitFor: j.WaitFor,
		Store: func(ctx context.Context, i int, pv *v1.PersistentVolume) error {
			return j.Update(ctx, func(e *journal.Entry[plan]) { pick(&e.Job.Trades[i]).PV = pv })
		},
	}
	for i, t := range j.Entry().Job.Trades {
		side := pick(&t)
		s.Volumes = append(s.Volumes, switcher.Volume{Claim: j.claim(i), PV: side.PV, Node: side.Node, Directory: side.Directory})
	}
	return s
}

// fenceable has every directory that exists before the job: a snapshot's copy needs no fence, since it has never had a PV.
func (j *job) fenceable() *switcher.Switch {
	s, spares := j.claimed(), j.spares()
	for i, t := range j.Entry().Job.Trades {
		if t.Restore == nil {
			s.Volumes = append(s.Volumes, spares.Volumes[i])
		}
	}
	return s
}
