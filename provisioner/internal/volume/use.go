package volume

import (
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// Directory is a directory on a node that somebody means to remove, or to give a PV.
type Directory struct {
	Node *v1.Node
	Path string
	// Record is zero for a directory that anynode did not make.
	Record task.Location
}

// Recorded returns the directory that a record on the node's disk names.
func Recorded(node *v1.Node, record task.Location) Directory {
	return Directory{Node: node, Path: path.Join(record.Base, record.Dir), Record: record}
}

// DirectoryOf returns the directory of any local or hostPath PV on its node.
func DirectoryOf(pv *v1.PersistentVolume, node *v1.Node) Directory {
	v, _ := Read(pv) // Another provisioner's PV has no record.
	return Directory{Node: node, Path: PathOf(pv), Record: v.Location}
}

// Use is what a PV has to do with a directory. A greater one is a stronger reason to keep it.
type Use int

const (
	// Unused says that the PV has nothing to do with the directory.
	Unused Use = iota
	// Twin says that the PV has this directory of this disk id, but on another node or base path. Either the base path
	// was copied, or both are one shared directory. Only the disks can tell, so it counts as used until they have.
	Twin
	// Overlapping says that the PV, such as a hand-written one, has all or some of the directory's files.
	Overlapping
	// Own says that the directory is the PV's volume.
	Own
)

// UseBy is the one answer to "does this PV use the directory?". Where it cannot be sure, it says that the PV does.
// The nodes are all of the cluster's.
func (d Directory) UseBy(pv *v1.PersistentVolume, nodes []*v1.Node) Use {
	isNamed, overlaps := pv.Name == d.Record.Volume, d.overlaps(PathOf(pv))
	hasDisk := d.Record.Disk.ID != "" && pv.Annotations[names.DiskID] == d.Record.Disk.ID
	if !isNamed && !overlaps && !hasDisk {
		return Unused
	}
	v, err := Read(pv)
	switch {
	case isNamed && err != nil:
		// The PV may be of a later format, or damaged. No volume is removed on a guess.
		return Own
	case isNamed && hasDisk && v.Base == d.Record.Base && d.mayBeOnNodeOf(pv, nodes):
		return Own
	case overlaps && d.mayBeOnNodeOf(pv, nodes):
		return Overlapping
	case hasDisk && (isNamed || task.Within(v.Dir, d.Record.Dir)):
		return Twin
	}
	return Unused
}

// User returns the PV with the strongest use of the directory, or nil and Unused.
// It passes over the PV named except, which may be empty.
func (d Directory) User(pvs []*v1.PersistentVolume, nodes []*v1.Node, except string) (user *v1.PersistentVolume, strongest Use) {
	for _, pv := range pvs {
		if pv.Name == except {
			continue
		}
		if use := d.UseBy(pv, nodes); use > strongest {
			user, strongest = pv, use
		}
	}
	return user, strongest
}

// overlaps counts a path that holds the directory only if there is no record. A record proves
// that anynode made the directory, and it makes none inside another volume.
func (d Directory) overlaps(pvPath string) bool {
	return pvPath != "" && (task.Within(pvPath, d.Path) || d.Record.Volume == "" && task.Within(d.Path, pvPath))
}

// mayBeOnNodeOf is false only if the PV's data is certainly on another node. A directory on a share is on every node that has the share.
func (d Directory) mayBeOnNodeOf(pv *v1.PersistentVolume, nodes []*v1.Node) bool {
	admits := Matcher(pv.Spec.NodeAffinity)
	if admits(d.Node) || d.Record.Shared {
		return true
	}
	// The scheduler takes matchFields to match every node.
	if slices.ContainsFunc(pv.Spec.NodeAffinity.Required.NodeSelectorTerms, func(term v1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 }) {
		return true
	}
	if slices.ContainsFunc(nodes, admits) {
		return false
	}
	// The PV's node may be this one, with a new name or new labels. Only two disk ids can rule that out.
	theirs, ours := pv.Annotations[names.DiskID], d.Record.Disk.ID
	return theirs == "" || ours == "" || theirs == ours
}
