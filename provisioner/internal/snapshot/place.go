package snapshot

import (
	"errors"
	"path"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Place is a base path that has a snapshot, or is going to.
type Place struct {
	// Attempt is higher for each further place that a snapshot is given.
	Attempt int `json:"attempt"`
	// Node is for people to read. Affinity is what finds the node.
	Node     string                 `json:"node"`
	Affinity *v1.VolumeNodeAffinity `json:"nodeAffinity"`
	Base     string                 `json:"basePath"`
	Disk     task.Identity          `json:"disk"`
}

// Beside returns the base path of one of anynode's volumes, with no attempt yet.
func Beside(pv *v1.PersistentVolume) (Place, error) {
	if !volume.IsNative(pv) {
		return Place{}, errors.New("anynode did not make the claim's volume; if a replaced provisioner did, it becomes anynode's own with: kubectl anynode move")
	}
	if volume.IsShared(pv) {
		return Place{}, volume.ErrShared
	}
	v, err := volume.Read(pv)
	if err != nil {
		return Place{}, err
	}
	return Place{Node: v.Node, Affinity: volume.Unpark(pv.Spec.NodeAffinity), Base: v.Base, Disk: v.Disk}, nil
}

// Is says whether the two are one directory. Two base paths may lead to it, and it has one id under both.
func (p Place) Is(other Place) bool { return p.Disk.ID == other.Disk.ID }

// Holding is how a task names the snapshot of this name here.
func (p Place) Holding(name string) task.Held {
	return task.Held{
		Location: task.Location{Volume: name, Base: p.Base, Dir: name, Disk: p.Disk},
		Attempt:  task.Attempt{Job: name, Number: p.Attempt},
	}
}

func (p Place) check(name string) error {
	if p.Affinity == nil || p.Disk.ID == "" || !path.IsAbs(p.Base) {
		return errors.New("it lacks a node affinity, a base path or a disk id")
	}
	return p.Holding(name).Attempt.Check()
}

// Destination returns where a snapshot that must leave its disk can go: beside the PV that its claim has now, which may be nil.
func (s Stored) Destination(pv *v1.PersistentVolume) (_ Place, found bool) {
	if pv == nil || volume.IsMoving(pv) {
		return Place{}, false
	}
	place, err := Beside(pv)
	return place, err == nil && !place.Is(s.Place)
}

// IsShared holds while a copy of the content, such as one for another namespace, needs the data where it is.
func (s Stored) IsShared(content *Content, all []*Content) bool {
	for _, other := range all {
		_, unwanted := other.Annotations[BeingDeleted]
		if other.Name == content.Name || unwanted && other.DeletionTimestamp != nil && other.Spec.DeletionPolicy == Delete {
			continue
		}
		if AwaitedHandle(other) == s.Name {
			return true
		}
		if stored, err := Read(other); err == nil && stored.Name == s.Name && stored.Is(s.Place) {
			return true
		}
	}
	return false
}
