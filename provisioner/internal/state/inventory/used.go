package inventory

import (
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

// UsedBases returns the base paths that may have records: those of PVs, and of the classes that have been used on the node or list one of a task's own.
// Space and siblings count per filesystem, so a helper that weighs them must see all of these. The others
// have nothing to count, and their mounts may fail.
func (i *Inventory) UsedBases(own ...string) []task.Base {
	counts := func(base string) bool { return slices.Contains(own, base) || i.isUsed(base) }
	narrowed := *i
	narrowed.classes = slices.DeleteFunc(slices.Clone(i.classes), func(c *class.Class) bool {
		return !slices.ContainsFunc(c.PathsOn(i.node), counts)
	})
	return narrowed.AllBases()
}

// Beside is UsedBases for a job that waits in a queue. The history goes on learning meanwhile.
func (i *Inventory) Beside(own ...string) func() []task.Base {
	return func() []task.Base { return i.UsedBases(own...) }
}

// isUsed also goes by the history, since a snapshot or a copy under way has a record and no PV.
func (i *Inventory) isUsed(base string) bool {
	if i.history != nil && i.history.HasSeen(i.node.Name, base) {
		return true
	}
	_, hasVolume := i.find(func(o occupant) bool { return task.Within(o.path, base) })
	return hasVolume
}
