package dispatch

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// watchdogContainer is the name of the second container of a helper that may pause pods.
const watchdogContainer = "watchdog"

// watchdogOf returns the container that thaws what the helper leaves frozen. A child process would die with the helper,
// and be killed with it for lack of memory. The watchdog has the node's cgroups and no base path, so no disk can hold it up.
func watchdogOf(helper *v1.Container) v1.Container {
	watchdog := *helper.DeepCopy()
	watchdog.Name = watchdogContainer
	watchdog.Args = append([]string{task.WatchdogFlag}, helper.Args...)
	watchdog.VolumeMounts = slices.DeleteFunc(watchdog.VolumeMounts, func(mount v1.VolumeMount) bool { return mount.MountPath != task.NodeCgroupPath })
	watchdog.SecurityContext.Capabilities.Add = []v1.Capability{"DAC_OVERRIDE"}
	return watchdog
}
