//go:build linux

package disk

import (
	"errors"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/freezer"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// Watchdog thaws the pods that the request's helper has left frozen for too long. It touches no disk, and works until options.Stop is closed.
func Watchdog(request task.Request, options Options) error {
	pause := request.Pause()
	if pause == nil {
		return errors.New("the request pauses no pod, so there is nothing to watch")
	}
	pods, err := options.findCgroups(pause.Pods)
	if err != nil {
		return err
	}
	return freezer.Watch(pods, options.Stop)
}

func (n *node) thaw(order *task.Thaw) task.Result {
	thawed := task.Result{Done: true}
	pods, err := n.options.findCgroups(order.Pods)
	if err == nil {
		thawed.Paused, err = freezer.Thaw(pods, order.Since)
	}
	if err != nil {
		return result("", refuse(task.CannotPause, "cannot thaw: %v", err))
	}
	return thawed
}

func (o Options) findCgroups(pods []string) ([]freezer.Cgroup, error) {
	root := task.NodeCgroupPath
	if o.ReadOnlyPath != nil {
		root = o.ReadOnlyPath(task.CgroupMount())
	}
	return freezer.Find(root, pods)
}
