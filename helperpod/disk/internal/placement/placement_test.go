//go:build linux

package placement_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

func TestBestDiskComesFirst(t *testing.T) {
	for name, c := range map[string]struct{ worse, better placement.Candidate }{
		"fewer siblings over more room": {placement.Candidate{Free: 900, Siblings: 2}, placement.Candidate{Free: 1, Siblings: 1}},
		"more free bytes":               {placement.Candidate{Free: 100}, placement.Candidate{Free: 200}},
		"less reserved":                 {placement.Candidate{Free: 200, Reserved: 150}, placement.Candidate{Free: 100}},
		"overbooked over nearly full":   {placement.Candidate{Free: 9}, placement.Candidate{Free: 500, Reserved: 900}},
		"endless reservations":          {placement.Candidate{Free: 10, Reserved: math.MaxInt64}, placement.Candidate{Free: 10}},
	} {
		eligible, _ := placement.Rank(&task.Create{Bytes: 10}, []placement.Candidate{c.worse, c.better})
		if !slices.Equal(eligible, []placement.Candidate{c.better, c.worse}) {
			t.Errorf("%s: got %+v", name, eligible)
		}
	}
}

func TestEveryDiskIsEligibleExactlyIfTheClaimFits(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		rarely := func() bool { return random.IntN(4) == 0 }
		halves := random.Int64N(4)
		create := &task.Create{Bytes: random.Int64N(20), Overcommit: float64(halves) / 2, RequireSpread: rarely()}
		var candidates []placement.Candidate
		for i := range random.IntN(6) {
			candidates = append(candidates, placement.Candidate{
				Path: fmt.Sprint("/", i), NoInodes: rarely(),
				Size: random.Int64N(40), Free: random.Int64N(8), Reserved: random.Int64N(20), Siblings: random.IntN(3),
			})
		}
		eligible, refusals := placement.Rank(create, candidates)
		for _, c := range candidates {
			barred := c.Free == 0 || c.NoInodes || create.RequireSpread && c.Siblings > 0 ||
				halves > 0 && 2*(c.Reserved+create.Bytes) > halves*c.Size
			explained := slices.ContainsFunc(refusals, func(f task.Fault) bool { return f.Base == c.Path })
			if slices.Contains(eligible, c) == barred || explained != barred || !barred && c.Siblings < eligible[0].Siblings {
				t.Fatalf("seed %d: for %+v, %+v got %+v and %+v", seed, create, c, eligible, refusals)
			}
		}
	}
}

func TestHugeRatioOrSizeDoesNotWrap(t *testing.T) {
	c := placement.Candidate{Path: "/a", Size: 1536 << 30, Reserved: 1}
	if fault := c.CheckReservation(1<<60, 1e30); fault != nil {
		t.Errorf("got %+v", fault)
	}
	const want = "/a has 1.5Ti of 1.5Ti left to reserve, and the volume needs 8Ei"
	if fault := c.CheckReservation(math.MaxInt64, 1); fault == nil || fault.Detail != want {
		t.Errorf("got %+v, want %q", fault, want)
	}
}

func TestNarrowMissDoesNotReadAsAFit(t *testing.T) {
	c := placement.Candidate{Path: "/a", Size: 100 << 30, Reserved: 1 << 20}
	const want = "/a has 100Gi of 100Gi left to reserve, and the volume needs 1Mi more than that"
	if fault := c.CheckReservation(100<<30, 1); fault == nil || fault.Detail != want {
		t.Errorf("got %+v, want %q", fault, want)
	}
}
