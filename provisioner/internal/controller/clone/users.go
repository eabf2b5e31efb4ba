package clone

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
)

// isUsed says whether a pod may be writing to the source now.
func (c *Cloner) isUsed(ctx context.Context, source *Source) (bool, error) {
	if source.Claim == nil {
		return false, nil
	}
	users := state.UsersOf(source.Claim)
	users.Node = source.Node.Name
	pods, err := users.List(ctx, c.cluster.Client)
	return slices.ContainsFunc(pods, hasStarted), err
}

// hasStarted counts a pod that is Pending only because its init containers are at work.
func hasStarted(pod v1.Pod) bool {
	isRunning := func(c v1.ContainerStatus) bool { return c.State.Running != nil }
	return pod.Status.Phase == v1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, isRunning)
}

// warnOfTornCopy tells the claim that its files may be of different moments, which whileInUse: copy allows.
func (c *Cloner) warnOfTornCopy(claim *v1.PersistentVolumeClaim, source *Source) {
	c.fill.Events.Eventf(claim, v1.EventTypeWarning, names.ReasonCopiedInUse,
		"The source, %s, was copied file by file while in use. A database starts from it only if it was in backup mode", source)
}
