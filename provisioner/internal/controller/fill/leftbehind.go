package fill

import (
	"context"
	"fmt"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// isMove holds if the part's source is the very volume that it makes a copy of.
func (p Part) isMove() bool {
	source := p.From.Volume
	return source != nil && source.Attempt.Job != "" && source.Volume == p.Order.Volume
}

// reserveOne awaits a reservation. A copy that an earlier move has left behind is in the way of a move back, and is removed.
// The volume's own directory has just been measured, so that copy is not its only one.
func (f *Filler) reserveOne(ctx context.Context, job dispatch.Job, part Part) (dispatch.Outcome, error) {
	outcome, refusal := f.await(ctx, job)
	if !part.isMove() || !dispatch.HasCause(refusal, task.Occupied, task.NoRecord) {
		return outcome, refusal
	}
	left, err := f.findLeftBehind(ctx, job, part.Order.Volume)
	if err != nil {
		// Not wrapped: a fault of the scan is no refusal of the volume.
		return outcome, fmt.Errorf("cannot look for an earlier copy: %s", err.Error())
	} else if len(left) == 0 {
		return outcome, refusal
	}
	for _, held := range left {
		if err := f.DiscardHeld(ctx, part.About, "left-behind", job.Node, held); err != nil {
			return outcome, err
		}
	}
	return f.await(ctx, job)
}

// findLeftBehind reads the journals after the disks, since a job has its journal before it has a record.
func (f *Filler) findLeftBehind(ctx context.Context, reservation dispatch.Job, volume string) (left []task.Held, _ error) {
	scan, err := f.await(ctx, dispatch.Job{
		Node: reservation.Node, Key: "scan before " + reservation.Key, Task: task.Task{Scan: &task.Scan{Volumes: true}}, Bases: reservation.AllBases(),
	})
	if err != nil {
		return nil, err
	}
	lasting, err := journal.Lasting(ctx, f.Transfers.Client, f.Transfers.Namespace)
	if err != nil {
		return nil, err
	}
	for _, held := range scan.Held {
		if held.Volume == volume && !lasting.Has(held.Attempt.Job) {
			left = append(left, held.Held)
		}
	}
	return left, nil
}
