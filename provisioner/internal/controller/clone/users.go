package clone

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
)

// warnOfWrites tells the claim if its files may be of different moments.
func (c *Cloner) warnOfWrites(ctx context.Context, claim *v1.PersistentVolumeClaim, source *Source) error {
	if source.CopiedInUse {
		c.fill.Events.Eventf(claim, v1.EventTypeWarning, names.ReasonCopiedInUse,
			"The source, %s, was copied file by file while in use. A database starts from it only if it was in backup mode", source)
	}
	if source.Claim == nil {
		return nil
	}
	users := state.UsersOf(source.Claim)
	users.Node = source.Node.Name
	pods, err := users.List(ctx, c.cluster.Client)
	var writers []string
	for _, pod := range pods {
		if hasStarted(&pod) {
			writers = append(writers, pod.Name)
		}
	}
	if len(writers) > 0 {
		c.fill.Events.Eventf(claim, v1.EventTypeWarning, names.ReasonSourceInUse, "Pod %s uses %s during the copy. A clone of a volume in use "+
			"is not crash-consistent, so a database may not start from it; stop the pod first, or restore from a snapshot",
			strings.Join(writers[:min(len(writers), 3)], ", "), source)
	}
	return err
}

// hasStarted counts a pod that is Pending only because its init containers are at work.
func hasStarted(pod *v1.Pod) bool {
	isRunning := func(c v1.ContainerStatus) bool { return c.State.Running != nil }
	return pod.Status.Phase == v1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, isRunning)
}
