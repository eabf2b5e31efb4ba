// Package switcher puts another directory under a claim, which keeps its UID and all that is written on it.
// A move, a rollback and an undelete each take the same steps, from their own journal:
//
//	Park      the PVs admit no node, so no pod can start on them
//	StopPods  the pods that have started are gone from the API server
//	Fence     the directories are under other names, and their nodes show that no mount of them is left
//	          (the job commits in its journal: until then, Unfence and Unpark undo everything)
//	Repoint   the PVs name the other directories, and the pods can start
//	Release   the job's mark is off the PVs
//
// So pods can never write to both directories: the new one has no PV of the claim until the old one
// has neither its name nor a mount. Each step can be repeated, also after a crash.
package switcher

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Switch is the claims, of one namespace, that a job switches together. A job makes one from its journal for each phase.
type Switch struct {
	// Filler runs the tasks.
	Filler *fill.Filler
	// JobID is the mark that the PVs carry until Release.
	JobID   string
	Volumes []Volume
	// StillFenced is set by a job that gives the PVs their directories back though Unfence has failed.
	StillFenced bool

	// Store writes the PV of Volumes[i] into the job's journal.
	Store func(ctx context.Context, i int, pv *v1.PersistentVolume) error
	// WaitFor tells the claims' owners why a step takes long.
	WaitFor func(ctx context.Context, eventType, cause string)
}

// Volume is one claim of a switch.
type Volume struct {
	Claim *v1.ObjectReference
	// PV is the claim's PV as the journal has it.
	PV *v1.PersistentVolume
	// Node and Directory are where the claim's data is before the switch.
	Node      string
	Directory task.Held
}

func (s *Switch) cluster() *cluster.Cluster { return s.Filler.Inventories.Cluster }

// Locate returns the node and the directory of a PV that is to be switched. What is displaced may be removed later, so the rules of a delete apply.
func Locate(c *cluster.Cluster, plan reclaim.Planner, pv *v1.PersistentVolume) (*v1.Node, task.Held, error) {
	removal, err := plan(pv)
	if err != nil {
		return nil, task.Held{}, fmt.Errorf("its directory could not be removed afterwards: %w", err)
	}
	if removal.Shared {
		return nil, task.Held{}, volume.ErrShared
	}
	if other, use := c.UserOf(volume.DirectoryOf(pv, removal.Node), pv.Name); use >= volume.Overlapping {
		return nil, task.Held{}, fmt.Errorf("PV %s uses its directory too, and would be left without data; delete that PV", other.Name)
	}
	if foreign := removal.Task.DeleteForeign; foreign != nil {
		return removal.Node, task.Held{Location: task.Location{Volume: pv.Name, Base: foreign.Base, Dir: foreign.Dir}, Foreign: true}, nil
	}
	return removal.Node, task.Held{Location: *removal.Task.Delete}, nil
}
