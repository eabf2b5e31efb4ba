// Package share chooses the node whose helper works on a shared filesystem. Any node that has the share will do,
// and only a helper can tell which those are.
package share

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// AnyNode stands for the node of a share in metrics and tables. No node can have this name.
const AnyNode = "(shared)"

// Hosts remembers where each share has worked, and where not. The zero value knows nothing, and is ready for concurrent use.
// It is not stored: after a restart, the node that made a volume is the first guess.
type Hosts struct {
	mu     sync.Mutex
	byNode map[string]map[string]experience
}

type standing int

// The standings, from the best to the worst.
const (
	works standing = iota - 1
	untried
	fails
)

type experience struct {
	standing standing
	// at is the first of a run of successes, or the last failure. So by preferring the
	// earlier, Pick stays with a node that works, and goes round those that do not.
	at time.Time
}

// Learn has the hosts follow the dispatcher's helpers. Call it before the first job.
func (h *Hosts) Learn(dispatcher *dispatch.Dispatcher) {
	dispatcher.Observe(func(report dispatch.Report) {
		for base, disk := range report.Disks {
			if disk.Shared {
				h.Note(report.Node, base, !dispatch.DiskUnreadable.Of(disk.Fault))
			}
		}
	})
	// A job can also fail without an answer that describes the share.
	dispatcher.OnFinished(func(job dispatch.Finished) {
		isTheTasksFault := errors.As(job.Err, new(*dispatch.FaultError)) && !dispatch.DiskUnreadable.In(job.Err)
		for _, base := range job.Bases {
			if base.Shared && job.Err != nil && !isTheTasksFault {
				h.Note(job.Node, base.Path, false)
			}
		}
	})
}

// Note takes in whether a helper on the node could use the share.
func (h *Hosts) Note(node, base string, usable bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byNode == nil {
		h.byNode = map[string]map[string]experience{}
	}
	if h.byNode[node] == nil {
		h.byNode[node] = map[string]experience{}
	}
	if !usable {
		h.byNode[node][base] = experience{fails, time.Now()}
	} else if h.byNode[node][base].standing != works {
		h.byNode[node][base] = experience{works, time.Now()}
	}
}

// Forget drops a node that has been deleted.
func (h *Hosts) Forget(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byNode, node)
}

// Pick returns the node to try next for a PV on the share at base. Its error is never volume.ErrNoNode: the data does not go with any node.
func (h *Hosts) Pick(pv *v1.PersistentVolume, base string, nodes []*v1.Node) (*v1.Node, error) {
	admits := volume.Matcher(pv.Spec.NodeAffinity)
	candidates := slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
		_, isDown := nodefit.DownSince(node)
		return isDown || !nodefit.RunsLinux(node) || !admits(node)
	})
	if len(candidates) == 0 {
		return nil, errcode.NodeDown.Wrap(fmt.Errorf("no node with %s is ready to reach the share %s; bring one back, or add one",
			volume.DescribeAffinity(pv.Spec.NodeAffinity), base))
	}
	// The node that made the volume has had the share, so among the untried it sorts first.
	guess := func(node *v1.Node) string {
		if node.Name == pv.Annotations[names.Node] {
			return ""
		}
		return node.Name
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.MinFunc(candidates, func(a, b *v1.Node) int {
		onA, onB := h.byNode[a.Name][base], h.byNode[b.Name][base]
		return cmp.Or(cmp.Compare(onA.standing, onB.standing), onA.at.Compare(onB.at), cmp.Compare(guess(a), guess(b)))
	}), nil
}
