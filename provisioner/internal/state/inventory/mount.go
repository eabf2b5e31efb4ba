package inventory

import (
	"slices"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

// AwaitsDisk says whether the base path is of no use until a disk is mounted there:
// a class that lists it has requireMount, and it has no PV yet.
func (i *Inventory) AwaitsDisk(base string) bool {
	return len(i.known[base]) == 0 && slices.ContainsFunc(i.classes, func(c *class.Class) bool {
		return c.RequireMount && slices.Contains(c.PathsOn(i.node), base)
	})
}
