//go:build linux

package disk

import (
	"path"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/task"
)

const ownBase = "give the class a base path that neither holds another nor lies in one"

// sighting is a directory as it looks from a base path that it overlaps.
type sighting struct {
	from *base
	// dir is below that base path, or empty if the directory is the base path or holds it.
	dir string
}

// sightings finds the base paths that overlap a directory below b. It compares
// paths on the node, which pass through mounts, and places in the filesystem,
// which see through symlinks and bind mounts.
func (n *node) sightings(b *base, dir string) []sighting {
	var found []sighting
	for _, other := range n.bases {
		pairs := [][2]string{{b.path, other.path}}
		if b.fs.Device == other.fs.Device {
			pairs = append(pairs, [2]string{b.fs.Root, other.fs.Root})
		}
		for _, pair := range pairs {
			here, there := path.Join(pair[0], dir), pair[1]
			if task.Within(there, here) {
				found = append(found, sighting{from: other})
				break
			} else if task.Within(here, there) {
				found = append(found, sighting{from: other, dir: strings.TrimPrefix(here[len(there):], "/")})
				break
			}
		}
	}
	return found
}

// checkUnclaimed fails if a directory below b overlaps a ledger, or any volume
// but b's own of that name. The node must be loaded.
func (n *node) checkUnclaimed(b *base, dir, volume string) error {
	here := path.Join(b.path, dir)
	for _, s := range n.sightings(b, dir) {
		if s.dir == "" || task.Within(s.dir, task.LedgerDir) {
			return refuse(task.Occupied, "%s overlaps the ledger of the base path %s", here, s.from.path).advise(ownBase)
		}
		if s.from.missing {
			continue
		}
		if s.from.err != nil {
			return refuse(task.DiskError, "%s lies in %s, whose records cannot be read: %v", here, s.from.path, s.from.err).advise(remedyFor(s.from.err))
		}
		for record := range s.from.ledger.Records() {
			if task.Overlap(s.dir, record.Dir) && (s.from.store != b.store || record.Volume != volume) {
				return refuse(task.Occupied, "%s overlaps %s, the volume %s of the claim %s/%s",
					here, path.Join(s.from.path, record.Dir), record.Volume, record.Claim.Namespace, record.Claim.Name).
					advise("make the class's pathPattern unique with {{ .PVName }}, or adopt or purge that volume if it is an orphan")
			}
		}
	}
	return nil
}

// checkOutsideVolumes fails if the base path lies in another one's volume or ledger.
func (n *node) checkOutsideVolumes(b *base) error {
	for _, s := range n.sightings(b, ".") {
		if s.dir == "" || s.from.err != nil {
			continue
		}
		if task.Within(s.dir, task.LedgerDir) {
			return refuse(task.Occupied, "%s lies in the ledger of %s", b.path, s.from.path).advise(ownBase)
		}
		for record := range s.from.ledger.Records() {
			if task.Within(s.dir, record.Dir) {
				return refuse(task.Occupied, "%s lies in the volume %s", b.path, record.Volume).advise(ownBase)
			}
		}
	}
	return nil
}

// checkVacant fails unless a new volume can have this directory.
func (n *node) checkVacant(b *base, dir, volume string) error {
	if err := n.checkUnclaimed(b, dir, volume); err != nil {
		return err
	}
	switch taken, err := b.dir.Has(dir); {
	case isBlocked(err):
		return refuse(task.Occupied, "%s is, or lies behind, a symlink, a file or a mount point", b.dir.Path(dir))
	case taken:
		return occupied(b, dir)
	case err != nil:
		return err
	}
	return b.checkParentsAreNoVolumes(dir)
}

func occupied(b *base, dir string) error {
	return refuse(task.Occupied, "%s exists already", b.dir.Path(dir))
}

// checkParentsAreNoVolumes covers the volumes whose records are damaged: any
// existing parent may be one, unless a readable record lies below it.
func (b *base) checkParentsAreNoVolumes(dir string) error {
	damaged := b.ledger.Damaged()
	for parent := path.Dir(dir); parent != "." && len(damaged) > 0; parent = path.Dir(parent) {
		for record := range b.ledger.Records() {
			if task.Within(record.Dir, parent) {
				return nil
			}
		}
		if exists, err := b.dir.Has(parent); err != nil {
			return err
		} else if exists {
			return refuse(task.NoRecord, "%s may be the volume %s, whose record is damaged", b.dir.Path(parent), damaged[0]).advise(mendRecord)
		}
	}
	return nil
}
