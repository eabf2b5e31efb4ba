package survey

import (
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// misplacedDiskOf looks for the disk of each PV of the base path.
func (s Scan) misplacedDiskOf(path string) (_ Verdict, found bool) {
	for _, pv := range s.pvs {
		if v, err := volume.Read(pv); err == nil && v.Base == path {
			if verdict, found := s.misplaced(v.Location); found {
				return verdict, true
			}
		}
	}
	return Verdict{}, false
}

// Misplaced says where a record's disk belongs, if a PV has that volume at a base path which lacks the disk. Otherwise it returns "".
func (s Scan) Misplaced(record task.Location) string {
	for _, pv := range s.pvs {
		if pv.Name != record.Volume {
			continue
		}
		if v, err := volume.Read(pv); err == nil && v.Disk.ID == record.Disk.ID {
			verdict, _ := s.misplaced(v.Location)
			return verdict.Detail
		}
	}
	return ""
}

// misplaced says where a volume's disk is, if that is elsewhere than at its base path, as when two drives trade mount points.
func (s Scan) misplaced(l task.Location) (_ Verdict, found bool) {
	// A path that could not be read may have the disk too.
	own := s.Disks[l.Base]
	if own.Device == "" || own.ID == l.Disk.ID {
		return Verdict{}, false
	}
	for _, path := range s.paths() {
		if s.Disks[path].ID == l.Disk.ID {
			return faulty(string(task.OtherDisk), "the disk that belongs at %s is now at %s; mount it at its old place again, "+
				"and name each drive by its UUID in /etc/fstab", l.Base, path), true
		}
	}
	if own.Fault != nil && own.Fault.Cause == task.OtherDisk {
		// The helper has looked beyond the base paths.
		return ofFault(own.Fault), true
	}
	return Verdict{}, false
}
