package mover

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// turn is what a move keeps other moves from, while it is at work and until its pods are back.
type turn struct {
	// node is the one that it leaves.
	node string
	// exclusive names the workloads and the claims that no other move may touch meanwhile.
	exclusive []string
	// isKept marks a turn that no move has yet.
	isKept bool
	// isUrgent says, of a turn that is asked for, whether a pod is down until the move has ended.
	isUrgent func() bool
}

// keptTurn is how long a turn waits for the move that is to take it over.
const keptTurn = 30 * time.Second

// turnOf is the turn of a move that has stopped its pods.
func turnOf(job move.Job) turn {
	return turn{node: job.From, exclusive: slices.Concat(job.Workloads, exclusiveClaims(job))}
}

// turns lets a few moves leave each node at once, but only one for each workload, from whichever node.
// An urgent move goes before the others, of which an evacuation may have hundreds.
type turns struct {
	perNode int

	mu    sync.Mutex
	byJob map[string]turn
	// waiting has the turns that were refused, and are still wanted.
	waiting map[string]turn
	// freed is closed and replaced whenever a waiting move may get its turn.
	freed chan struct{}
}

func newTurns(perNode int) *turns {
	return &turns{perNode: perNode, byJob: map[string]turn{}, waiting: map[string]turn{}, freed: make(chan struct{})}
}

// take gives the job the turn, on top of any that it has. Otherwise it says what stands in the way, and when to ask again.
func (t *turns) take(job string, wanted turn) (obstacle string, freed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting[job] = wanted
	if name := t.heldByAnother(job, wanted); name != "" {
		return "another move is at work on " + name + ", and they go one at a time", t.freed
	}
	own, hasOne := t.byJob[job]
	if !hasOne && !t.hasPlaceFor(wanted) {
		return fmt.Sprintf("other moves are leaving node %s, and they go %d at a time", wanted.node, t.perNode), t.freed
	}
	delete(t.waiting, job)
	wanted.exclusive = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own.exclusive, wanted.exclusive))))
	t.byJob[job] = wanted
	return "", nil
}

// heldByAnother returns one of the wanted workloads and claims that another job has, or "".
func (t *turns) heldByAnother(job string, wanted turn) string {
	for other, held := range t.byJob {
		i := slices.IndexFunc(wanted.exclusive, func(name string) bool { return slices.Contains(held.exclusive, name) })
		if other != job && i >= 0 {
			return wanted.exclusive[i]
		}
	}
	return ""
}

// hasPlaceFor leaves a place for each urgent move that waits for nothing else.
func (t *turns) hasPlaceFor(wanted turn) bool {
	places := t.perNode
	for _, held := range t.byJob {
		if held.node == wanted.node {
			places--
		}
	}
	if places <= 0 || wanted.isUrgent() {
		return places > 0
	}
	for job, other := range t.waiting {
		if other.node == wanted.node && other.isUrgent() && t.heldByAnother(job, other) == "" {
			places--
		}
	}
	return places > 0
}

// withdraw is for a job that no longer waits. A place may have been left for it.
func (t *turns) withdraw(job string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.waiting, job)
	t.wake()
}

// keep holds a turn for the next move of these claims, whose pods are down until that has ended.
// In the queue it could wait for hours, and another replica would be stopped meanwhile.
func (t *turns) keep(e *move.Entry) {
	key, kept := "after "+e.ID, turnOf(e.Job)
	kept.isKept = true
	t.resume(key, kept)
	time.AfterFunc(keptTurn, func() { t.end(key) })
}

// takeOver gives the job a turn that is kept for this claim.
func (t *turns) takeOver(job, claim string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, held := range t.byJob {
		if held.isKept && slices.Contains(held.exclusive, claim) {
			delete(t.byJob, key)
			t.byJob[job] = turn{node: held.node, exclusive: held.exclusive}
		}
	}
}

// resume gives a move that has stopped its pods its turn back, whatever others hold.
func (t *turns) resume(job string, held turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byJob[job] = held
}

func (t *turns) end(job string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, hasOne := t.byJob[job]; hasOne {
		delete(t.byJob, job)
		t.wake()
	}
}

func (t *turns) wake() {
	close(t.freed)
	t.freed = make(chan struct{})
}

// awaitTurn returns the move's group as it is when the turn has come. A move that waits for its turn makes no request.
func (j *job) awaitTurn(ctx context.Context, to string) (*move.World, *move.Group, error) {
	wanted := turn{node: j.Entry().Job.From, exclusive: exclusiveClaims(j.Entry().Job), isUrgent: j.isAwaitedByAPod}
	j.mover.turns.takeOver(j.ID, wanted.exclusive[0])
	for {
		if err := j.takeTurn(ctx, wanted); err != nil {
			return nil, nil, err
		}
		world := j.world()
		group, err := world.Group(ctx, j.firstClaim(), to)
		if err != nil {
			return nil, nil, err
		}
		wanted.exclusive = group.Workloads()
		for _, member := range group.Members {
			wanted.exclusive = append(wanted.exclusive, exclusiveClaim(member.Claim.Namespace, member.Claim.Name))
		}
		if obstacle, _ := j.mover.turns.take(j.ID, wanted); obstacle == "" {
			return world, group, nil
		}
	}
}

func (j *job) takeTurn(ctx context.Context, wanted turn) error {
	for {
		obstacle, freed := j.mover.turns.take(j.ID, wanted)
		if obstacle == "" {
			return nil
		}
		j.endTurn()
		// A cause of its own says more.
		if j.Entry().Cause == "" {
			j.WaitFor(ctx, v1.EventTypeNormal, obstacle)
		}
		select {
		case <-freed:
		case <-ctx.Done():
			j.mover.turns.withdraw(j.ID)
			return ctx.Err()
		}
	}
}

// isAwaitedByAPod holds when a pod that has stopped, or a new one, cannot start on the node that is being evacuated.
func (j *job) isAwaitedByAPod() bool { return len(j.unscheduledPods()) > 0 }

func (j *job) endTurn() { j.mover.turns.end(j.ID) }

func exclusiveClaims(job move.Job) []string {
	var claims []string
	for _, claim := range job.Claims() {
		claims = append(claims, exclusiveClaim(job.Namespace, claim))
	}
	return claims
}

func exclusiveClaim(namespace, name string) string { return "claim " + namespace + "/" + name }
