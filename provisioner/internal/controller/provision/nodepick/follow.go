package nodepick

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

// PodsCanFollow says whether the claim's pods would start if it were sent to the node, against the scheduler's choice.
// goesToo says whether a claim that has no volume yet will be sent there as well.
// In doubt it says no, since a pod whose volume is on the wrong node never starts.
func PodsCanFollow(
	ctx context.Context, c *cluster.Cluster, world *move.World, claim *v1.PersistentVolumeClaim, node *v1.Node, goesToo func(*v1.PersistentVolumeClaim) bool,
) (bool, error) {
	if !PodsMayRunOn(ctx, c, claim, node) {
		return false, nil
	}
	isSettled := false
	for _, pod := range c.PodsAwaiting(claim) {
		for _, other := range otherClaims(c, pod, claim) {
			if selectedNode(other) == node.Name {
				// Once one claim has gone there, the others must, whatever has changed since.
				isSettled = true
			} else if other.Spec.VolumeName == "" && !goesToo(other) {
				return false, nil
			}
		}
	}
	if isSettled {
		return true, nil
	}
	return fitsAsWell(ctx, world, claim, node)
}

// fitsAsWell reads live, since the caches hold neither running pods nor what a pod requests.
func fitsAsWell(ctx context.Context, world *move.World, claim *v1.PersistentVolumeClaim, node *v1.Node) (bool, error) {
	group, err := world.Unmade(ctx, claim)
	if group == nil || slices.ContainsFunc(group.Future, hasPlacementRule) {
		return false, err
	}
	_, err = world.Choose(ctx, group, move.Choice{To: node.Name})
	if errors.Is(err, move.ErrUnfit) {
		return false, nil
	}
	return err == nil, err
}

// hasPlacementRule counts a wish too: replicas that merely prefer to be apart must not end on their source's disk.
func hasPlacementRule(pod *move.Pod) bool {
	hasAffinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{}) != v1.Affinity{}
	return hasAffinity || len(pod.Spec.TopologySpreadConstraints) > 0
}
