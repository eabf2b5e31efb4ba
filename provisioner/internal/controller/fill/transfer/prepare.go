package transfer

import (
	"context"

	"github.com/anynode-storage/anynode/helperpod"
)

// Prepare starts the receiver of a pass between two nodes, and returns once that runs.
// It changes nothing until Run brings the sender, which then has one pod less to wait for.
func (r *Runner) Prepare(ctx context.Context, pass Pass) (err error) {
	if pass.From.Node == pass.To.Node {
		return nil
	}
	c := &copying{Runner: r, Pass: pass}
	if err := c.findHelpers(ctx); err != nil {
		return err
	}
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
