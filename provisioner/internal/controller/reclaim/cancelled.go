package reclaim

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

var errGone = errors.New("its data is gone; restore it from a snapshot or a backup")

// reconcile sees to a PV that is wanted again: it ends its grace period, and says what became of its data.
func (r *Removals) reconcile(ctx context.Context, name string) error {
	if pv, err := r.cluster.Volumes.Lister().Get(name); err == nil && !isDue(pv) {
		if err := endGrace(ctx, r.cluster, pv); err != nil {
			return err
		}
	}
	a, found := r.get(name)
	if !found || a.helpers == 0 || !r.isWantedAgain(a.pv) {
		return nil
	}
	// The verdict waits until the helper's check has expired. Before that, a
	// kubelet that has not heard of the helper's removal could still start it.
	if remaining := time.Until(a.checked.Add(r.dispatcher.CheckLifetime())); remaining > 0 && !a.removed {
		r.loop.AddAfter(name, remaining)
		return nil
	}
	loss := r.lossOf(ctx, a)
	if ctx.Err() != nil || !r.isWantedAgain(a.pv) {
		return ctx.Err()
	}
	if errors.Is(loss, errGone) {
		if err := r.stopKeeping(ctx, name); err != nil {
			return err
		}
	}
	r.forget(a.pv)
	dir := volume.PathOf(a.pv)
	logger := klog.FromContext(ctx).WithValues("claim", claimRefOf(a.pv), "pv", name, "node", a.Node.Name, "path", dir)
	if loss != nil {
		logger.Error(loss, "The PV was wanted again after its delete had been started")
		r.events.Eventf(a.pv, v1.EventTypeWarning, names.ReasonWantedTooLate,
			"The PV was wanted again after the delete of %s on node %s had been started: %v", dir, a.Node.Name, loss)
		return nil
	}
	logger.Info("Cancelled the delete")
	r.events.Eventf(a.pv, v1.EventTypeNormal, names.ReasonDeleteCancelled, "Cancelled the delete in time: %s on node %s is untouched", dir, a.Node.Name)
	return nil
}

// stopKeeping lets the delete of a PV finish whose keepDeleted came too late, since undelete would offer data that is gone.
func (r *Removals) stopKeeping(ctx context.Context, name string) error {
	if pv, err := r.cluster.Volumes.Lister().Get(name); err == nil && kept.Waits(pv) {
		return r.cluster.PatchVolume(ctx, pv, kept.Expire)
	}
	return nil
}

// lossOf says what the stopped delete did to the data. It returns nil only if a scan finds the volume in its place.
func (r *Removals) lossOf(ctx context.Context, a attempt) error {
	target := a.Task.Delete
	switch {
	case a.removed:
		return errGone
	case target == nil:
		// Another provisioner's volume is emptied in its place, so nothing shows how far that got.
		return errors.New("the helper was stopped, and may have removed some files; look at them before you rely on them")
	}
	scan, err := r.dispatcher.Wait(ctx, dispatch.Job{
		Node: a.Node.Name, Key: "look for " + a.pv.Name, Task: task.Task{Scan: &task.Scan{Volumes: true}}, Bases: []task.Base{{Path: target.Base, Shared: a.Shared}},
	})
	if err == nil {
		err = checkListable(scan, target)
	}
	trash := path.Join(target.Base, task.LedgerDir, "trash", target.Volume)
	if err != nil {
		return fmt.Errorf("check that the directory is there, and has not been moved to %s, since anynode could not (%w)", trash, err)
	}
	i := slices.IndexFunc(scan.Volumes, func(v task.Volume) bool { return v.Volume == target.Volume })
	switch {
	case i < 0 || scan.Volumes[i].State == task.Unfinished:
		return errGone
	case scan.Volumes[i].State == task.Deleting:
		return fmt.Errorf("what is left of its data is in %s; move that back, or restore from a snapshot or a backup", trash)
	}
	return nil
}

// checkListable fails if the volume may have its data and yet be missing from the scan's list.
func checkListable(scan dispatch.Outcome, target *task.Location) error {
	switch disk := scan.Disks[target.Base]; {
	case disk.ID != target.Disk.ID:
		return errors.New("its disk cannot be read")
	case slices.Contains(disk.Damaged, target.Volume):
		return errors.New("its record is damaged")
	case slices.ContainsFunc(scan.Held, func(held task.HeldRecord) bool { return held.Volume == target.Volume }):
		return errors.New("a job is at work on it")
	}
	return nil
}
