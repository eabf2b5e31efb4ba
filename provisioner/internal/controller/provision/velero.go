package provision

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// veleroWaitContainer is the init container that holds a pod up until Velero has filled the volumes that it mounts.
const veleroWaitContainer = "restore-wait"

// isFilledByVelero says whether the claim needs an empty volume in spite of its data source.
//
// Velero restores a claim with the source that it was first made from, and writes the saved files over what the volume holds.
// A copy would mix the source's files with them, and a source that is gone would hold the restore up for good.
func (c *Creator) isFilledByVelero(ctx context.Context, claim *v1.PersistentVolumeClaim) (bool, error) {
	if dataSourceOf(claim) == nil || !volume.IsRestoredByVelero(claim) {
		return false, nil
	}
	pods, err := state.UsersOf(claim).List(ctx, c.Cluster.Client)
	if err != nil {
		return false, err
	}
	if len(pods) == 0 {
		// A class that binds at once gets here, since Velero restores the claims before the pods.
		return false, errcode.CloneSource.Errorf("Velero has restored this claim, and only its pod shows whether Velero fills it " +
			"or its data source does; restore or start that pod")
	}
	return slices.ContainsFunc(pods, func(pod v1.Pod) bool { return waitsForVelero(&pod, claim.Name) }), nil
}

func waitsForVelero(pod *v1.Pod, claim string) bool {
	for _, container := range pod.Spec.InitContainers {
		if container.Name == veleroWaitContainer {
			return slices.ContainsFunc(container.VolumeMounts, func(mount v1.VolumeMount) bool { return claimBehind(pod, mount) == claim })
		}
	}
	return false
}

// claimBehind returns "" for a volume that names no claim.
func claimBehind(pod *v1.Pod, mount v1.VolumeMount) string {
	for _, v := range pod.Spec.Volumes {
		if v.Name == mount.Name && v.PersistentVolumeClaim != nil {
			return v.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}
