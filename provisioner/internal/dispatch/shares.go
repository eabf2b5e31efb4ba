package dispatch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// A share whose server has gone can block the kubelet before any helper runs. So the jobs that mount one have lanes of their own.

// withShares marks the base paths that the task's own volumes show to be shares, so that no caller can forget to.
func (j Job) withShares() Job {
	for _, v := range j.Task.Volumes() {
		for i, base := range j.Bases {
			if v.Shared && !base.Shared && base.Path == v.Base {
				j.Bases = slices.Clone(j.Bases)
				j.Bases[i].Shared = true
			}
		}
	}
	return j
}

func (j Job) laneKey() laneKey {
	var shares []string
	for _, base := range j.Bases {
		if base.Shared {
			shares = append(shares, base.Path)
		}
	}
	slices.Sort(shares)
	return laneKey{node: j.Node, work: workOf(j.Task.Kind()), shares: strings.Join(slices.Compact(shares), "\n")}
}

func (k laneKey) isShare(path string) bool {
	return slices.Contains(strings.Split(k.shares, "\n"), path)
}

// missingShare is the fault of a share that the kubelet could not mount. It is told not to make the path.
func missingShare(path, message string) task.Fault {
	return task.Fault{
		Cause: task.NoShare, Base: path, Detail: fmt.Sprintf("the node does not have the share %s (%s)", path, message),
		Remedy: "mount the share on the node, and see that it has that directory",
	}
}
