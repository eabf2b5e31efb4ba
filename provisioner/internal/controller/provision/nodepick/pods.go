package nodepick

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// WhyTied says what keeps the claim's pod on the node, so that the scheduler
// could offer no other. It returns "" if nothing does.
func WhyTied(c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) string {
	for _, pod := range c.PodsAwaiting(claim) {
		if pod.Spec.NodeName == node.Name {
			return fmt.Sprintf("pod %s names this node in spec.nodeName", pod.Name)
		}
		for _, other := range otherClaims(c, pod, claim) {
			if isBoundOn(c, other, node) {
				return fmt.Sprintf("pod %s is tied to this node by the volume of claim %s", pod.Name, other.Name)
			}
		}
	}
	return ""
}

// PodsMayRunOn says whether pods await the claim, and all may run on the node, going
// by their node name, selector, node affinity, tolerations and other volumes.
func PodsMayRunOn(ctx context.Context, c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) bool {
	pods := c.PodsAwaiting(claim)
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod *v1.Pod) bool {
		return !nodefit.MayRunOn(ctx, pod, node) ||
			slices.ContainsFunc(otherClaims(c, pod, claim), func(other *v1.PersistentVolumeClaim) bool { return isElsewhere(c, other, node) })
	})
}

// Companions returns the other claims of the claim's pods that have no volume yet, and have not been given another node.
func Companions(c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) (companions []*v1.PersistentVolumeClaim) {
	for _, pod := range c.PodsAwaiting(claim) {
		companions = append(companions, otherClaims(c, pod, claim)...)
	}
	return slices.DeleteFunc(companions, func(other *v1.PersistentVolumeClaim) bool {
		return other.Spec.VolumeName != "" || isElsewhere(c, other, node)
	})
}

func otherClaims(c *cluster.Cluster, pod *v1.Pod, claim *v1.PersistentVolumeClaim) []*v1.PersistentVolumeClaim {
	var others []*v1.PersistentVolumeClaim
	for _, name := range nodefit.ClaimsOf(pod) {
		other, err := c.Claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
		if err == nil && other.Name != claim.Name {
			others = append(others, other)
		}
	}
	return others
}

func isBoundOn(c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) bool {
	pv, err := c.Volumes.Lister().Get(claim.Spec.VolumeName)
	if err != nil {
		return false
	}
	home, err := c.NodeOf(pv)
	return err == nil && home.Name == node.Name
}

// isElsewhere says whether the claim's volume is, or is being made, out of the node's reach.
// One that is still to be filled from a source does not count: it may yet move to that source.
func isElsewhere(c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) bool {
	if pv, err := c.Volumes.Lister().Get(claim.Spec.VolumeName); err == nil {
		return !volume.Matcher(pv.Spec.NodeAffinity)(node)
	}
	return claim.Spec.DataSource == nil && selectedNode(claim) != "" && selectedNode(claim) != node.Name
}
