package mover

import (
	"context"
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// turn is what a move keeps other moves from, while it is at work and until its pods are back.
type turn struct {
	// node is the one that it leaves.
	node string
	// exclusive names the workloads and the claims that no other move may touch meanwhile.
	exclusive []string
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

// take gives the job the turn in place of any that it has. Otherwise it says what stands in the way, and when to ask again.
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
	if _, hasOne := t.byJob[job]; !hasOne && leaving >= t.perNode {
		return fmt.Sprintf("other moves are leaving node %s, and they go %d at a time", wanted.node, t.perNode), t.freed
	}
	t.byJob[job] = wanted
	return "", nil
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
