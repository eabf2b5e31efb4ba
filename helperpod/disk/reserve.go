//go:build linux

package disk

import (
	"slices"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// original is what is known of a clone's source on the same node.
type original struct {
	// device is that of its filesystem.
	device string
	// err does not matter to a clone that is finished already.
	err error
}

// reserveBesideSource measures a source on this node, and reserves a disk by what that holds.
func (n *node) reserveBesideSource(create *task.Create) task.Result {
	if create.Reserve == nil {
		return result("", refuse(task.Invalid, "a create with a source must be a reservation"))
	}
	order := *create
	order.Reserve = new(*create.Reserve)
	c := &creation{Create: &order, node: n, original: &original{}}
	var s *source
	if s, c.original.err = n.openSource(&task.Source{Volume: &task.Held{Location: *create.Source}}); c.original.err == nil {
		c.original.device = s.volume.base.fs.Device
		order.Reserve.Needs, c.original.err = n.sizeOf(s)
		s.dir.Close()
	}
	reserved := c.result()
	if reserved.Done {
		reserved.Size = order.Reserve.Needs
	}
	return reserved
}

func (c *creation) attempt() task.Attempt {
	if c.Reserve == nil {
		return task.Attempt{}
	}
	return c.Reserve.Attempt
}

// checkCopyable fails for a copy that no disk could take.
func (c *creation) checkCopyable() error {
	if c.original != nil && c.original.err != nil {
		return c.original.err
	}
	if c.Reserve == nil || !c.Quota || c.Reserve.Needs.Bytes <= c.Bytes {
		return nil
	}
	return refuse(task.NoRoom, "the source holds %s, which is %s more than the quota of %s",
		placement.Human(c.Reserve.Needs.Bytes), placement.Human(c.Reserve.Needs.Bytes-c.Bytes), placement.Human(c.Bytes)).
		advise("ask for a larger size")
}

// reflinking are the filesystems on which a copy may take no room.
var reflinking = []string{"bcachefs", "btrfs", "xfs", "zfs"}

// fitsUnshared says whether a copy has room without reflinks, which only trying shows to work.
func (c *creation) fitsUnshared(b *base) bool {
	return c.Reserve == nil || c.hasBytesBeside(b, c.promised(b))
}

// checkRoomForCopy keeps a copy that cannot fit from filling the disk under its neighbours at every try.
// A source may hold more than its claim's size, so that size says nothing here.
func (c *creation) checkRoomForCopy(b *base) error {
	if c.Reserve == nil {
		return nil
	}
	needs, promised := c.Reserve.Needs, c.promised(b)
	if !c.hasInodesBeside(b, promised) {
		return refuse(task.NoRoom, "%s has %d free inodes, and the copy has %d files", b.path, max(b.fs.FreeInodes-promised.Files, 0), needs.Files).
			advise("remove files from that filesystem, or add a disk with more inodes")
	}
	mayShare := c.original != nil && c.original.device == b.fs.Device && slices.Contains(reflinking, b.fs.Type)
	if mayShare {
		return nil
	}
	if c.fitsUnshared(b) {
		return b.checkClearOfEviction(promised.Bytes + needs.Bytes)
	}
	free, beside := max(b.fs.Free-promised.Bytes, 0), ""
	if promised.Bytes > 0 {
		beside = " beside the " + placement.Human(promised.Bytes) + " that other copies have yet to write"
	}
	return refuse(task.NoRoom, "%s has %s free%s, which is %s short of the %s that the copy takes and the %s that must stay free",
		b.path, placement.Human(free), beside, placement.Human(needs.Bytes+headroom(b.fs)-free), placement.Human(needs.Bytes), placement.Human(headroom(b.fs))).
		advise("free that much, or add a disk")
}
