package provision

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// rememberRefusals is how long a node is not asked again about a claim. A newly mounted disk can go unnoticed for that long.
const rememberRefusals = 20 * time.Second

// Refusals remembers which claims a node's disks turned down. The scheduler may
// offer the same node again every second, and each time would cost a helper.
// The zero value is ready for concurrent use.
type Refusals struct {
	mu     sync.Mutex
	byNode map[string]*refusalsOfNode
}

// refusalsOfNode expire together, so that the claims share a helper when they ask again.
type refusalsOfNode struct {
	expires time.Time
	byClaim map[types.UID]error
}

// Remember notes why the node cannot take the claim.
func (r *Refusals) Remember(node string, claim types.UID, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byNode == nil {
		r.byNode = map[string]*refusalsOfNode{}
	}
	// A node that has been deleted is never asked about again.
	maps.DeleteFunc(r.byNode, func(_ string, refusals *refusalsOfNode) bool { return refusals.hasExpired() })
	if r.byNode[node] == nil {
		r.byNode[node] = &refusalsOfNode{expires: time.Now().Add(rememberRefusals), byClaim: map[types.UID]error{}}
	}
	r.byNode[node].byClaim[claim] = cause
}

// Recent returns why the node has just turned the claim down, or nil.
func (r *Refusals) Recent(node string, claim types.UID) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if refusals := r.byNode[node]; refusals != nil && !refusals.hasExpired() {
		return refusals.byClaim[claim]
	}
	return nil
}

// Observe forgets a node's refusals when a delete has made room there.
func (r *Refusals) Observe(report dispatch.Report) {
	if !report.Work.FreesRoom() || !report.Changed {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byNode, report.Node)
}

func (r *refusalsOfNode) hasExpired() bool { return time.Now().After(r.expires) }
