package inventory

import (
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/state/mounts"
)

// WithHistory has each base path come with the sign that a disk belongs there, if the history has one.
func (i *Inventory) WithHistory(history *mounts.History) *Inventory {
	i.history = history
	return i
}

// sighting is nil for a base path that has PVs, which say exactly what belongs there.
func (i *Inventory) sighting(base task.Base) *task.Sighting {
	if i.history == nil || len(base.Known) > 0 {
		return nil
	}
	if mount, found := i.history.On(i.node.Name, base.Path); found && !i.isReplaced(task.Identity{ID: mount.DiskID}) {
		return &task.Sighting{UnlessRoot: mount.UnlessRoot}
	}
	if class.IsStockPath(base.Path) {
		return nil
	}
	return i.history.Elsewhere(i.node.Name, base.Path)
}

// MountRules returns the rules of the classes that list the base path. There are none if it has PVs, which say what belongs there.
func (i *Inventory) MountRules(base string) (rules []task.MountRule) {
	for _, c := range i.classes {
		if pool := c.PathsOn(i.node); len(i.known[base]) == 0 && slices.Contains(pool, base) {
			rules = append(rules, c.MountRule(pool))
		}
	}
	return rules
}
