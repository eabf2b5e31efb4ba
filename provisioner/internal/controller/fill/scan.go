package fill

import (
	"context"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// Scan lists the records in the base path of a job's copy.
func (f *Filler) Scan(ctx context.Context, node string, attempt task.Attempt, beside task.Location) (dispatch.Outcome, error) {
	job, err := f.job(node, attempt, beside.Volume, task.Task{Scan: &task.Scan{Volumes: true}})
	if err != nil {
		return dispatch.Outcome{}, err
	}
	job.Bases = []task.Base{{Path: beside.Base}}
	return f.await(ctx, job)
}
