package orphan

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state/mounts"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// While a node or a disk is away, its released PVs are dropped, and creates
// that had begun there are done again elsewhere. So it may return with orphans.

// A disk that is away is looked for when no helper has mounted its path for as long as it has been away, within these bounds.
const (
	firstLook  = time.Minute
	rarestLook = time.Hour
)

// sweepReturningNodes scans each node that joins and has PVs already. One without PVs is new, and has no orphans.
func (s *Sweeper) sweepReturningNodes() error {
	_, err := s.cluster.Nodes.Informer().AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, atStartUp bool) {
			if node := object.(*v1.Node); !atStartUp && slices.ContainsFunc(s.cluster.VolumesOn(node), isOnOwnDisk) {
				s.Sweep(node.Name)
			}
		},
	})
	return err
}

func isOnOwnDisk(pv *v1.PersistentVolume) bool { return volume.IsNative(pv) && !volume.IsShared(pv) }

// awaitReturningDisks scans a node when a disk is back. It goes on with those that an earlier process found away.
func (s *Sweeper) awaitReturningDisks() {
	for _, node := range s.cluster.Mounts.Nodes() {
		for _, base := range s.cluster.Mounts.Away(node) {
			s.absent.note(node, base, true)
			s.looks.AddAfter(node, firstLook)
		}
	}
	s.dispatcher.Observe(func(report dispatch.Report) {
		for base, disk := range report.Disks {
			isAway := mounts.IsAway(disk)
			if returned := s.absent.note(report.Node, base, isAway); returned {
				s.Sweep(report.Node)
			} else if isAway {
				s.looks.AddAfter(report.Node, firstLook)
			}
		}
	})
}

// lookForDisks mounts the paths that are due. What it finds is reported like any helper's answer.
func (s *Sweeper) lookForDisks(ctx context.Context, name string) error {
	node := s.cluster.Node(name)
	if node == nil {
		return nil
	}
	var due []task.Base
	for _, base := range s.inventories.Of(node).AllBases() {
		switch wait, isAway := s.absent.nextLook(name, base.Path); {
		case isAway && wait > 0:
			s.looks.AddAfter(name, wait)
		case isAway:
			due = append(due, base)
		}
	}
	if len(due) == 0 {
		return nil
	}
	_, err := s.dispatcher.Wait(ctx, dispatch.Job{Node: name, Key: "absent disks", Task: task.Task{Scan: &task.Scan{}}, Bases: due})
	if err != nil {
		// A node that is down is asked as rarely as one whose disk stays away.
		for _, base := range due {
			s.absent.postpone(name, base.Path)
		}
		s.looks.AddAfter(name, firstLook)
	}
	return nil
}

// absentDisks are the base paths that helpers last found unmounted or failing.
type absentDisks struct {
	mu       sync.Mutex
	absences map[nodePath]absence
}

type nodePath struct{ node, base string }

type absence struct{ first, last time.Time }

// note says whether a disk that was absent is back.
func (a *absentDisks) note(node, base string, isAbsent bool) (returned bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := nodePath{node, base}
	seen, wasAbsent := a.absences[key]
	if !isAbsent {
		delete(a.absences, key)
		return wasAbsent
	}
	if !wasAbsent {
		seen.first = time.Now()
	}
	seen.last = time.Now()
	a.absences[key] = seen
	return false
}

func (a *absentDisks) postpone(node, base string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if seen, isAbsent := a.absences[nodePath{node, base}]; isAbsent {
		a.absences[nodePath{node, base}] = absence{first: seen.first, last: time.Now()}
	}
}

func (a *absentDisks) nextLook(node, base string) (wait time.Duration, isAbsent bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	seen, isAbsent := a.absences[nodePath{node, base}]
	interval := min(max(seen.last.Sub(seen.first), firstLook), rarestLook)
	return time.Until(seen.last.Add(interval)), isAbsent
}

func (a *absentDisks) forget(node string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.absences, func(key nodePath, _ absence) bool { return key.node == node })
}
