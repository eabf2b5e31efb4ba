package provision

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// rememberTries is how long a node that has refused a claim is left to the scheduler to offer again.
	rememberTries = 10 * time.Minute
	// searchEvery spares the API server, since a search lists the namespace's pods and workloads.
	searchEvery = time.Minute
)

// tries remembers the nodes that have refused each claim. The zero value is ready for concurrent use.
type tries struct {
	mu      sync.Mutex
	byClaim map[types.UID]*triesOfClaim
}

type triesOfClaim struct {
	nodes      sets.Set[string]
	nextSearch time.Time
	expiry     *time.Timer
}

// note returns all nodes that have refused the claim. A search is due if this one had done so before.
func (t *tries) note(claim types.UID, node string) (tried sets.Set[string], isDue bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byClaim == nil {
		t.byClaim = map[types.UID]*triesOfClaim{}
	}
	known := t.byClaim[claim]
	if known == nil {
		known = &triesOfClaim{nodes: sets.New[string](), expiry: time.AfterFunc(rememberTries, func() { t.forget(claim) })}
		t.byClaim[claim] = known
	}
	if known.nodes.Has(node) {
		return known.nodes.Clone(), !time.Now().Before(known.nextSearch)
	}
	known.nodes.Insert(node)
	known.expiry.Reset(rememberTries)
	return known.nodes.Clone(), false
}

func (t *tries) has(claim types.UID, node string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.byClaim[claim]
	return known != nil && known.nodes.Has(node)
}

func (t *tries) postpone(claim types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byClaim[claim]; known != nil {
		known.nextSearch = time.Now().Add(searchEvery)
	}
}

func (t *tries) forget(claim types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byClaim, claim)
}
