package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Job is a task for a node.
type Job struct {
	Node string
	// Key identifies the job on its node. A second call with the same key waits for the same job.
	Key  string
	Task task.Task
	// Bases are the base paths to mount.
	Bases []task.Base
	// Beside, if set, returns more of them, whose reservations the task must take into account. It is asked
	// when the helper is made, since a job that was ahead in the queue may have been the first to use one.
	Beside func() []task.Base
	// Others, if set, returns all the node's base paths. They, and the node's root, are mounted only if the helper asks for them.
	Others func() []task.Base
	// MakesPath has the kubelet make the task's base path at once, without a helper that judges it first.
	MakesPath bool
	// Check, if set, is called just before each helper pod is created. An error withdraws the job.
	Check func(context.Context) error
	// Expires holds a Delete or a DeleteForeign to its Check. A helper that reaches it later than
	// CheckLifetime after that check leaves it alone, and the job is checked and run again.
	Expires bool
	// Companions are the keys of jobs that are about to follow. The helper waits a moment, so that they can share it.
	Companions []string
}

// AllBases returns what a helper would mount for the job now.
func (j Job) AllBases() []task.Base {
	if j.Beside == nil {
		return j.Bases
	}
	return slices.Concat(j.Bases, j.Beside())
}

// Outcome is what a job gives back. After a failure, only its Result may be set.
type Outcome struct {
	task.Result
	// Disks are the base paths that the helper was meant to mount, by path.
	Disks map[string]task.Disk
}

// Finished tells observers how a job ended.
type Finished struct {
	Job
	// Took includes the time in the queue.
	Took time.Duration
	// Paused is that of the task's result.
	Paused time.Duration
	Err    error
}

// Report tells observers how a batch ended.
type Report struct {
	Node string
	Work Work
	// Err is set if the helper gave no answer.
	Err error
	// Changed says that a task made, resized or removed a volume, or may have in a helper that gave up.
	Changed bool
	// Direct says that the answer came by the Shortcut, not through the kubelet.
	Direct bool
	// OnlyShares says that the helper was for shared filesystems, and has seen none of the node's own disks.
	OnlyShares bool
	Disks      map[string]task.Disk
}
