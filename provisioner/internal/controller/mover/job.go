package mover

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// retryAfter is how long a node that refused the data, or an evacuation that failed, is left alone.
const retryAfter = 5 * time.Minute

// job is one move. Only its own goroutine changes it.
type job struct {
	*jobs.Job[move.Job]
	mover   *Mover
	fill    *fill.Filler
	cluster *cluster.Cluster

	// crowded is by the names of nodes.
	crowded  map[string]crowding
	failures switcher.Failures
	// inTheWay is set by a later move that wants the disk of this one's old copy.
	inTheWay atomic.Bool
}

// newJob gives a move whose pods are down its turn back, before any other can ask for it.
func (m *Mover) newJob(stored *jobs.Job[move.Job]) *job {
	j := &job{Job: stored, mover: m, fill: m.Filler, cluster: m.Cluster, crowded: map[string]crowding{}}
	if e := j.Entry(); keepsPodsDown(e) {
		m.turns.resume(j.ID, turnOf(e.Job))
	}
	return j
}

func keepsPodsDown(e *move.Entry) bool {
	return !slices.Contains([]journal.Phase{move.Checking, move.Copying, move.Moved, move.Undone}, e.Phase) || move.IsWaitingForPods(e)
}

// Step implements jobs.Worker. A move that cannot go on gives up its turn, unless its pods are down, and so holds up no other.
func (j *job) Step(ctx context.Context) error {
	err := j.runPhase(ctx)
	e := j.Entry()
	goesOn := err == nil && e.Phase == move.Copying
	if !goesOn && !keepsPodsDown(e) {
		j.endTurn()
	}
	return err
}

func (j *job) runPhase(ctx context.Context) error {
	if reason := j.whyCancelled(); reason != "" {
		return j.turnBack(ctx, reason, false)
	}
	switch phase := j.Entry().Phase; phase {
	case move.Checking:
		return j.check(ctx)
	case move.Copying:
		return j.copyAhead(ctx)
	case move.Stopping:
		if j.hasOverrun() {
			return j.undoOverrun(ctx)
		}
		return j.undoIfErrorPersists(ctx, j.stopPods(ctx))
	case move.Finishing:
		return j.finish(ctx)
	case move.Switching:
		return j.switchOver(ctx)
	case move.Moved:
		return j.removeOldCopies(ctx)
	case move.Returning:
		return j.goBack(ctx)
	case move.Undoing:
		return j.undo(ctx)
	case move.Undone:
		return j.cleanUp(ctx)
	default:
		return fmt.Errorf("the journal has the unknown phase %q; upgrade anynode", phase)
	}
}

// Close implements jobs.Worker.
func (j *job) Close() {
	j.endTurn()
	for _, v := range j.Entry().Job.Volumes {
		j.mover.requests.Add(v.PV.Name)
	}
}

// Nodes implements jobs.Worker.
func (j *job) Nodes() []string {
	if to := j.Entry().Job.To; to != "" {
		return []string{to}
	}
	return nil
}

// TellWaiting implements jobs.Worker.
func (j *job) TellWaiting(eventType, cause string) {
	if cause == "" {
		j.tell(eventType, names.ReasonMoveWaiting, "The move goes on")
	} else {
		j.tell(eventType, names.ReasonMoveWaiting, "The move waits (%s): %s", j.Entry().Phase, cause)
	}
}

// IsCancelled implements jobs.Worker.
func (j *job) IsCancelled() bool {
	isUndoneForItsTarget := j.hasLostTarget() && j.canPodsReturn()
	return j.whyCancelled() != "" || isUndoneForItsTarget || j.hasOverrun()
}

// hasLostTarget holds only once the source is fenced. Until then, an undo could let a new pod write beside one that was deleted by force.
func (j *job) hasLostTarget() bool {
	e := j.Entry()
	return e.Phase == move.Finishing && j.isDown(e.Job.To)
}

func (j *job) whyCancelled() string {
	if e := j.Entry(); move.CanCancel(e.Phase) {
		return j.mover.whyUnwanted(e)
	}
	return ""
}

// enter is Enter, which also forgives the errors of the phase before.
func (j *job) enter(ctx context.Context, phase journal.Phase, change func(*move.Job)) error {
	err := j.Enter(ctx, phase, change)
	if err == nil {
		j.failures = switcher.Failures{}
	}
	return err
}

func (j *job) attempt() task.Attempt {
	return task.Attempt{Job: j.ID, Number: j.Entry().Job.Attempt}
}

// tell puts an event on each of the move's claims.
func (j *job) tell(eventType, reason, format string, args ...any) {
	e := j.Entry()
	for _, v := range e.Job.Volumes {
		j.mover.Events.Eventf(claimReference(e.Job.Namespace, v.Claim, v.ClaimUID), eventType, reason, format, args...)
	}
}

func claimReference(namespace, name string, uid types.UID) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name, UID: uid}
}
