package disk

import (
	"math"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/clone"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// cloneToFirst copies the source to the first base path that can take the
// record, and returns that, or nil. What was known of the other base paths is
// out of date after a copy, so a failed one is not tried elsewhere.
func (c *creation) cloneToFirst(order []*base) *base {
	source, err := c.node.openPlaced(c.Source)
	if err != nil {
		c.faults = []task.Fault{*faultOf(c.Source.Base, err)}
		return nil
	}
	defer source.close()
	for _, b := range order {
		v, err := c.stage(b)
		if err != nil {
			c.passOver(b, err)
			continue
		}
		return c.cloneTo(v, source)
	}
	return nil
}

func (c *creation) cloneTo(v, source *volume) *base {
	defer v.close()
	n := c.node
	n.unlock()
	// Whoever holds the lock of a directory in tmp may fill it, move it or remove it.
	if err := v.dir.Lock(math.MaxInt64); err != nil {
		return c.failOn(v.base, err)
	}
	if stayed, err := n.relock(v); err != nil {
		return c.failOn(v.base, err)
	} else if !stayed {
		// Another helper has finished this clone, or given it up.
		v.dir.Unlock()
		n.load()
		c.faults = nil
		return c.run()
	}
	if err := n.copyAndPlace(v, source); err != nil {
		n.abandon(v)
		return c.failOn(v.base, err)
	}
	if n.load(); v.base.err != nil {
		return c.failOn(v.base, v.base.err)
	}
	return v.base
}

func (n *node) copyAndPlace(v, source *volume) error {
	n.unlock()
	if err := v.fillFrom(source); err != nil {
		return err
	}
	// A delete moves the source to the trash before it removes the first file.
	if stayed, err := n.relock(source); err != nil {
		return err
	} else if !stayed {
		return &refusalError{
			Cause: task.NoRecord, Base: source.base.path,
			Detail: source.path() + " was deleted during the copy", Remedy: "delete the clone",
		}
	}
	if v.base.err != nil {
		return v.base.err
	}
	return v.place()
}

func (v *volume) fillFrom(source *volume) error {
	// What an earlier try has copied is out of date.
	if err := v.clear(); err != nil {
		return err
	}
	if err := v.checkRoomFor(source); err != nil {
		return err
	}
	if err := v.limit(); err != nil {
		return err
	}
	if err := clone.Copy(source.dir, v.dir); err != nil {
		return err
	}
	return v.dir.SyncFilesystem()
}

// reflinking are the filesystems on which a copy may take no room.
var reflinking = []string{"bcachefs", "btrfs", "xfs", "zfs"}

// checkRoomFor keeps a copy that cannot fit from filling the disk under its neighbours at every try.
func (v *volume) checkRoomFor(source *volume) error {
	target, err := v.base.measure()
	if err != nil || target.Device == source.base.fs.Device && slices.Contains(reflinking, target.Type) {
		return err
	}
	needed, err := source.dir.Usage()
	if err != nil || needed <= target.Free {
		return err
	}
	return refuse(task.NoRoom, "%s has %s free, and a copy of %s takes %s",
		v.base.path, placement.Human(target.Free), source.path(), placement.Human(needed))
}
