package transfer

import (
	"context"

	"github.com/anynode-storage/anynode/helperpod"
)

// Prepare starts the receiver of a pass between two nodes, and returns once that runs.
// It changes nothing until Run brings the sender, which then has one pod less to wait for.
func (r *Runner) Prepare(ctx context.Context, pass Pass) error {
	if pass.From.Node == pass.To.Node {
		return nil
	}
	return r.withPrivileges(ctx, pass, func(c *copying) error { return c.startReceiver(ctx) })
}

func (c *copying) startReceiver(ctx context.Context) (err error) {
	if c.keyName, err = c.ensureKey(ctx, c.JobID()); err != nil {
		return err
	}
	starting, leave := context.WithCancel(ctx)
	defer leave()
	_, err = c.run(starting, c.receiver(), func(receiver helperpod.Progress) {
		if receiver.Running {
			leave()
		}
	})
	if starting.Err() != nil {
		return ctx.Err()
	}
	return err
}
