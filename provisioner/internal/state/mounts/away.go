package mounts

import (
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// IsAway says whether the base path's disk is out of reach, so that it may come back with records that nobody knows of.
func IsAway(disk task.Disk) bool {
	isMissing := disk.Expected != "" && disk.ID == ""
	return isMissing || dispatch.DiskUnreadable.Of(disk.Fault)
}

// Away returns the node's base paths whose disk was away when a helper last looked.
func (h *History) Away(node string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.byNode[node].Away)
}
