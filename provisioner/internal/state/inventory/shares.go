package inventory

import (
	"maps"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// AsShares is Bases for the task of a shared class or PV. A PV that is tied to the node vouches
// for no share at its path, since it may lie below the mount point of one that was missing.
func (i *Inventory) AsShares(paths ...string) []task.Base {
	bases := make([]task.Base, len(paths))
	for n, base := range paths {
		bases[n] = task.Base{Path: base, Known: slices.DeleteFunc(slices.Clone(i.shares[base]), i.isReplaced), Shared: true}
	}
	return bases
}

// Shares returns the base paths of the shared classes and PVs that admit the node.
func (i *Inventory) Shares() []task.Base {
	return i.AsShares(slices.DeleteFunc(slices.Sorted(maps.Keys(i.shares)), func(base string) bool {
		_, taken := i.holderOf(base)
		return taken && len(i.shares[base]) == 0
	})...)
}

// SharesFor returns what a create or a resize on these shares mounts. Only a cap on reservations
// is worth the others: any may be on the same filesystem, but any may hang as well.
func (i *Inventory) SharesFor(overcommit float64, own ...string) []task.Base {
	if overcommit == 0 {
		return i.AsShares(own...)
	}
	return append(i.AsShares(own...), i.Shares()...)
}
