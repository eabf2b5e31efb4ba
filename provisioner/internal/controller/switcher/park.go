package switcher

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Park keeps the PVs from every node. The pods that run on them go on.
func (s *Switch) Park(ctx context.Context) error {
	for i, v := range s.Volumes {
		claim, err := s.liveClaim(ctx, v)
		if err != nil {
			return err
		}
		err = s.Replace(ctx, i, volume.IsParked, func(pv *v1.PersistentVolume) {
			pv.Spec.NodeAffinity = volume.Park(pv.Spec.NodeAffinity, s.JobID)
			// Release keeps the PV of a claim that is deleted from here on, and the claim may be gone by then.
			if claim != nil {
				kept.RememberClaim(pv, claim)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Unpark undoes Park.
func (s *Switch) Unpark(ctx context.Context) error {
	isUnparked := func(pv *v1.PersistentVolume) bool { return !volume.IsParked(pv) }
	for i := range s.Volumes {
		err := s.Replace(ctx, i, isUnparked, func(pv *v1.PersistentVolume) { pv.Spec.NodeAffinity = volume.Unpark(pv.Spec.NodeAffinity) })
		if err != nil {
			return err
		}
	}
	s.rebindClaims(ctx)
	return nil
}

// Target is where a claim's data is after a switch.
type Target struct {
	Node     string
	Location task.Location
	// Point makes a PV say so.
	Point func(*v1.PersistentVolume)
}

// Repoint gives each volume the target of its index, which lets the pods start. The job must have committed.
func (s *Switch) Repoint(ctx context.Context, targets []Target) error {
	for i, to := range targets {
		isRepointed := func(pv *v1.PersistentVolume) bool { return !volume.IsParked(pv) && PointsTo(pv, to.Location) }
		err := s.Replace(ctx, i, isRepointed, func(pv *v1.PersistentVolume) {
			// The move that brought the earlier data must not go back over this switch.
			delete(pv.Annotations, names.MovedBy)
			to.Point(pv)
		})
		if err != nil {
			return err
		}
	}
	if err := loop.Each(s.Volumes, func(i int, v Volume) error { return s.selectNode(ctx, v, targets[i].Node) }); err != nil {
		return err
	}
	s.rebindClaims(ctx)
	return nil
}

// PointsTo says whether the PV names this directory of this disk.
func PointsTo(pv *v1.PersistentVolume, location task.Location) bool {
	v, err := volume.Read(pv)
	return err == nil && v.Disk.ID == location.Disk.ID && v.Base == location.Base && v.Dir == location.Dir
}
