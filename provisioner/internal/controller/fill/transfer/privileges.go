package transfer

import (
	"context"
	"errors"
	"sync"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// grants remembers what each job's receivers have asked for, by target. After a restart they ask again, which costs a helper.
type grants struct {
	mu    sync.Mutex
	byJob map[string]map[string]task.Privileges
}

// add returns all that the pass's receiver is to have.
func (g *grants) add(pass Pass, more task.Privileges) task.Privileges {
	g.mu.Lock()
	defer g.mu.Unlock()
	if more != 0 {
		if g.byJob == nil {
			g.byJob = map[string]map[string]task.Privileges{}
		}
		if g.byJob[pass.JobID()] == nil {
			g.byJob[pass.JobID()] = map[string]task.Privileges{}
		}
		g.byJob[pass.JobID()][pass.To.Volume] |= more
	}
	return g.byJob[pass.JobID()][pass.To.Volume]
}

func (g *grants) forget(jobID string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.byJob, jobID)
}

// withPrivileges calls try again for as long as its receiver asks for privileges that it did not have.
func (r *Runner) withPrivileges(ctx context.Context, pass Pass, try func(*copying) error) error {
	for {
		c := &copying{Runner: r, Pass: pass}
		if err := c.findHelpers(ctx); err != nil {
			return err
		}
		err := try(c)
		more := neededBy(err) & task.AllPrivileges &^ c.privileges
		if more == 0 {
			return err
		}
		r.grants.add(pass, more)
	}
}

func neededBy(err error) (needs task.Privileges) {
	if failure, ok := errors.AsType[*dispatch.FaultError](err); ok {
		for _, fault := range failure.Faults {
			needs |= fault.Needs
		}
	}
	return needs
}
