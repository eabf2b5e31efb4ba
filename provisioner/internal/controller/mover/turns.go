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
}

// keptTurn is how long a turn waits for the move that is to take it over.
const keptTurn = 30 * time.Second

// turnOf is the turn of a move that has stopped its pods.
func turnOf(job move.Job) turn {
	return turn{node: job.From, exclusive: slices.Concat(job.Workloads, exclusiveClaims(job))}
}

// turns lets a few moves leave each node at once, but only one for each workload, from whichever node.
type turns struct {
	perNode int

	mu    sync.Mutex
	byJob map[string]turn
	// freed is closed and replaced whenever a turn ends.
	freed chan struct{}
}

func newTurns(perNode int) *turns {
	return &turns{perNode: perNode, byJob: map[string]turn{}, freed: make(chan struct{})}
}

// take gives the job the turn, on top of any that it has. Otherwise it says what stands in the way, and when to ask again.
func (t *turns) take(job string, wanted turn) (obstacle string, freed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	leaving := 0
	for other, held := range t.byJob {
		if other == job {
			continue
		}
		if i := slices.IndexFunc(wanted.exclusive, func(name string) bool { return slices.Contains(held.exclusive, name) }); i >= 0 {
			return "another move is at work on " + wanted.exclusive[i] + ", and they go one at a time", t.freed
		}
		if held.node == wanted.node {
			leaving++
		}
	}
	own, hasOne := t.byJob[job]
	if !hasOne && leaving >= t.perNode {
		return fmt.Sprintf("other moves are leaving node %s, and they go %d at a time", wanted.node, t.perNode), t.freed
	}
	wanted.exclusive = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own.exclusive, wanted.exclusive))))
	t.byJob[job] = wanted
	return "", nil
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
		close(t.freed)
		t.freed = make(chan struct{})
	}
}

// awaitTurn returns the move's group as it is when the turn has come. A move that waits for its turn makes no request.
func (j *job) awaitTurn(ctx context.Context, to string) (*move.World, *move.Group, error) {
	wanted := turn{node: j.Entry().Job.From, exclusive: exclusiveClaims(j.Entry().Job)}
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
			return ctx.Err()
		}
	}
}

func (j *job) endTurn() { j.mover.turns.end(j.ID) }

func exclusiveClaims(job move.Job) []string {
	var claims []string
	for _, claim := range job.Claims() {
		claims = append(claims, exclusiveClaim(job.Namespace, claim))
	}
	return claims
}

func exclusiveClaim(namespace, name string) string { return "claim " + namespace + "/" + name }
