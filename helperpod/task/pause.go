package task

import "time"

// Pause lets a Snapshot freeze the pods that use its volume, if they keep it from being copied at one instant.
//
// The helper marks each pod's cgroup before it freezes it, and thaws it within Limit. So does its
// watchdog, which is a second container. If both die, the mark tells a Thaw what is left to do.
type Pause struct {
	// Pods are the UIDs of the pods.
	Pods  []string      `json:"pods"`
	Limit time.Duration `json:"limit"`
	// Rest is the least time for which a pod runs between two pauses.
	Rest time.Duration `json:"rest"`
}

// Thaw ends any pause of these pods, and thaws nothing that a helper has not frozen. It needs no base path.
type Thaw struct {
	// Pods are the UIDs of the pods. One that has left the node is passed over.
	Pods []string `json:"pods"`
	// Since selects the pause whose length the result gives: the latest, unless it ended before this time.
	Since time.Time `json:"since"`
}

const (
	// WatchdogFlag goes before a request, and has the helper's program act as the watchdog of that request's pause.
	WatchdogFlag = "--watchdog"
	// NodeCgroupPath is where a helper finds the node's cgroups.
	NodeCgroupPath = "/node-cgroup"
)

// CgroupMount is the node's cgroup tree, through which pods are frozen and thawed.
func CgroupMount() Mount {
	return Mount{Host: "/sys/fs/cgroup", Path: NodeCgroupPath, Writable: true}
}

// Pause returns the pause that the request allows, or nil. Such a task has a helper to itself.
func (r Request) Pause() *Pause {
	for _, t := range r.Tasks {
		if t.Snapshot != nil && t.Snapshot.Pause != nil {
			return t.Snapshot.Pause
		}
	}
	return nil
}

// The causes of faults that only a task with a Pause has.
const (
	// TooBusy: the last pass would take longer than the pause may, or has.
	TooBusy Cause = "TooBusy"
	// CannotPause: the node does not let the helper freeze a pod, or not now.
	CannotPause Cause = "CannotPause"
)
