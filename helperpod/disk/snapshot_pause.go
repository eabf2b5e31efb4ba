//go:build linux

package disk

import (
	"errors"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/freezer"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	// maxRehearsals bounds the passes between the first and the one in the pause.
	maxRehearsals = 4
	// restPatience is the longest that a helper waits for its pods to have rested. Other copies of the node wait behind it.
	restPatience = 15 * time.Second
	// watchdogPatience covers the start of the pod's second container.
	watchdogPatience = 20 * time.Second
)

// catchUp follows a first pass during which the source changed.
func (c *copier) catchUp() (task.Method, error) {
	pods, cannotPause := c.preparePause()
	if err := c.rehearse(); err != nil || c.latest.isInstant {
		return task.CopiedIdle, err
	}
	if cannotPause != nil {
		return "", cannotPause
	}
	if limit := c.snapshot.Pause.Limit; c.latest.took > freezer.Budget(limit) {
		return "", refuse(task.TooBusy, "the last pass over %s would take about %s, and its pods may be paused for %s, so they were left running",
			c.from.volume.path(), c.latest.took.Round(time.Millisecond), limit)
	}
	return task.CopiedPaused, c.passWhilePaused(pods)
}

// preparePause returns the pods' cgroups once they may be frozen, or why they may not.
func (c *copier) preparePause() ([]freezer.Cgroup, error) {
	order := c.snapshot.Pause
	if order == nil {
		return nil, errChanged(c.from)
	}
	pods, err := c.snapshot.node.options.findCgroups(order.Pods)
	if err != nil {
		return nil, c.cannotPause(err)
	}
	for _, uid := range order.Pods {
		if !slices.ContainsFunc(pods, func(pod freezer.Cgroup) bool { return pod.Pod == uid }) {
			return nil, c.cannotPause(errors.New("pod " + uid + " has no cgroup with a freezer below /sys/fs/cgroup"))
		}
	}
	rest, err := freezer.RestLeft(pods, order.Rest, order.Limit)
	if err != nil {
		return nil, c.cannotPause(err)
	}
	if rest > restPatience {
		return nil, refuse(task.CannotPause, "the pods of %s have just been paused, and are left running for another %s", c.from.volume.path(), rest.Round(time.Second)).
			advise("take copies less often")
	}
	time.Sleep(rest)
	return pods, nil
}

func (c *copier) cannotPause(cause error) error {
	return refuse(task.CannotPause, "%s is being written to, and its pods cannot be paused: %v", c.from.volume.path(), cause)
}

// rehearse repeats the pass until it would fit into the pause, or stops getting shorter. The pods run, so it is no
// quicker than it will be in the pause. A program that wrote just once is done with here, and is never paused.
func (c *copier) rehearse() error {
	for range maxRehearsals {
		previous := c.latest.took
		if err := c.passWhileRunning(); err != nil || c.latest.isInstant {
			return err
		}
		fits := c.snapshot.Pause != nil && c.latest.took <= freezer.Budget(c.snapshot.Pause.Limit)
		if fits || c.latest.took >= previous*4/5 {
			break
		}
	}
	return nil
}

func (c *copier) passWhilePaused(pods []freezer.Cgroup) error {
	n, limit := c.snapshot.node, c.snapshot.Pause.Limit
	// No pod is paused for a snapshot that has been deleted.
	err := c.snapshot.checkStillWanted(c.to)
	if n.unlock(); err != nil {
		return err
	}
	if err := c.settle(); err != nil {
		return err
	}
	if err := freezer.AwaitWatchdog(pods, watchdogPatience); err != nil {
		return c.cannotPause(err)
	}

	if err = n.pause.Begin(pods, limit); err == nil {
		err = c.pass(n.pause.Check)
	} else if !errors.Is(err, freezer.ErrOver) {
		err = c.cannotPause(err)
	}
	wasCutShort := n.pause.Check() != nil
	if err := n.pause.End(); err != nil {
		// To the controller this is no answer, so it sends a Thaw.
		return refuse(task.Postponed, "cannot thaw %v", err)
	}

	switch {
	case err != nil && !errors.Is(err, freezer.ErrOver):
		return err
	case err == nil && c.latest.isInstant:
		return nil
	case wasCutShort || err != nil:
		return refuse(task.TooBusy, "the last pass over %s did not end within the %s for which its pods may be paused", c.from.volume.path(), limit)
	}
	return refuse(task.InUse, "%s was changed while its pods were paused", c.from.volume.path()).
		advise("stop what else writes to it, such as a process on the node or a pod that was deleted by force")
}
