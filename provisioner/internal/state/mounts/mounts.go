// Package mounts remembers which base paths have had a disk of their own. An unmounted
// disk takes its ledger along, so without a PV nothing else tells that one belongs there.
package mounts

import (
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Mount is a disk that has been seen at a base path.
type Mount struct {
	Base string `json:"base"`
	// DiskID is empty if the disk had no ledger yet.
	DiskID string `json:"diskID,omitempty"`
	// UnlessRoot is that of a task.Sighting.
	UnlessRoot string `json:"unlessRoot,omitempty"`
}

// History is the mounts of all nodes. The zero value is empty, and ready for concurrent use.
type History struct {
	mu     sync.Mutex
	byNode map[string]ofNode
	// unanswered has each node's base paths where a create may have run unseen. It is not stored.
	unanswered map[string]sets.Set[string]
}

// ofNode is never changed in place. Its lists are in the order in which their entries were first seen.
type ofNode struct {
	Mounts []Mount  `json:"mounts,omitempty"`
	Away   []string `json:"away,omitempty"`
	// Plain are the base paths that have a ledger, and no disk of their own.
	Plain []string `json:"plain,omitempty"`
}

func (n ofNode) isEmpty() bool { return len(n.Mounts)+len(n.Away)+len(n.Plain) == 0 }

// maxPerNode is four full classes' worth. It keeps paths that are long out of use from piling up.
const maxPerNode = 256

// Note takes in what a helper has found, and says whether that was news.
func (h *History) Note(node string, disks map[string]task.Disk) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	earlier := h.byNode[node]
	mounts, away := slices.Clone(earlier.Mounts), slices.Clone(earlier.Away)
	plain := slices.Clone(earlier.Plain)
	for base, disk := range disks {
		if disk.Shared {
			continue
		}
		if !IsAway(disk) {
			away = slices.DeleteFunc(away, func(other string) bool { return other == base })
		} else if !slices.Contains(away, base) {
			away = append(away, base)
		}
		switch {
		case disk.IsMounted():
			mounts = with(mounts, Mount{Base: base, DiskID: disk.ID})
		case disk.ID != "":
			// A ledger there shows that the path has been accepted without a disk.
			mounts = slices.DeleteFunc(mounts, func(m Mount) bool { return m.Base == base })
			if !slices.Contains(plain, base) {
				plain = append(plain, base)
			}
		}
	}
	h.set(node, ofNode{Mounts: newest(mounts), Away: newest(away), Plain: newest(plain)})
	return !slices.Equal(mounts, earlier.Mounts) || !slices.Equal(away, earlier.Away) || len(plain) > len(earlier.Plain)
}

func newest[T any](list []T) []T { return list[max(0, len(list)-maxPerNode):] }

func with(mounts []Mount, mount Mount) []Mount {
	if i := indexOf(mounts, mount.Base); i >= 0 {
		mounts[i] = mount
		return mounts
	}
	return append(mounts, mount)
}

func indexOf(mounts []Mount, base string) int {
	return slices.IndexFunc(mounts, func(m Mount) bool { return m.Base == base })
}

// NoteVolumes adds what PVs tell of the base paths that no helper has reported on yet.
func (h *History) NoteVolumes(pvs []*v1.PersistentVolume) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, pv := range pvs {
		if !volume.IsNative(pv) || volume.IsShared(pv) {
			continue
		}
		v, err := volume.Read(pv)
		if err != nil || !liesOnAMount(v.Location) {
			continue
		}
		if known := h.byNode[v.Node]; indexOf(known.Mounts, v.Base) < 0 {
			known.Mounts = append(slices.Clip(known.Mounts), Mount{Base: v.Base, DiskID: v.Disk.ID, UnlessRoot: v.Disk.Root})
			h.set(v.Node, known)
		}
	}
}

// NoteUnanswered takes in that a create may have reserved room in these base paths, though no helper has said so.
func (h *History) NoteUnanswered(node string, bases []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unanswered == nil {
		h.unanswered = map[string]sets.Set[string]{}
	}
	h.unanswered[node] = h.unanswered[node].Union(sets.New(bases...))
}

// liesOnAMount finds the mount point by what the base path has in front of its place in its filesystem.
func liesOnAMount(l task.Location) bool {
	mountPoint, found := strings.CutSuffix(l.Base, strings.TrimSuffix(l.Disk.Root, "/"))
	return found && l.Disk.Root != "" && !slices.Contains([]string{"", "/var", "/var/lib"}, mountPoint)
}

// Forget drops a node that is gone for good.
func (h *History) Forget(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byNode, node)
	delete(h.unanswered, node)
}

func (h *History) set(node string, known ofNode) {
	if known.isEmpty() {
		delete(h.byNode, node)
		return
	}
	if h.byNode == nil {
		h.byNode = map[string]ofNode{}
	}
	h.byNode[node] = known
}

// Nodes returns the nodes that have had a disk.
func (h *History) Nodes() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.byNode))
}

// On returns the disk that the node has had at the base path.
func (h *History) On(node, base string) (mount Mount, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := indexOf(h.byNode[node].Mounts, base); i >= 0 {
		return h.byNode[node].Mounts[i], true
	}
	return Mount{}, false
}

// HasSeen says whether a helper has found a ledger or a disk at the node's base path, or may have made one.
func (h *History) HasSeen(node, base string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.byNode[node]
	return indexOf(known.Mounts, base) >= 0 || slices.Contains(known.Plain, base) || h.unanswered[node].Has(base)
}

// Elsewhere returns the first of the other nodes that have had a disk at the base path, or nil.
func (h *History) Elsewhere(except, base string) *task.Sighting {
	h.mu.Lock()
	defer h.mu.Unlock()
	var first task.Sighting
	for node, known := range h.byNode {
		isEarlier := first.Node == "" || node < first.Node
		if node == except || !isEarlier {
			continue
		}
		if i := indexOf(known.Mounts, base); i >= 0 {
			first = task.Sighting{Node: node, UnlessRoot: known.Mounts[i].UnlessRoot}
		}
	}
	if first.Node == "" {
		return nil
	}
	return &first
}
