// Package nodepick chooses a claim's node where the scheduler does not: for
// Immediate binding, for a pod that names its own node, and for a clone.
//
// The choice is written on the claim as the scheduler would write it, before any
// helper starts, so that a retry or a restart cannot move the claim.
package nodepick

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/taint"
)

// Assign writes the node on the claim. The change brings the claim to Provision again.
func Assign(ctx context.Context, c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node string) error {
	return c.PatchClaim(ctx, claim, func(claim *v1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnSelectedNode, node)
	})
}

// WhyTied says what keeps the claim's pod on the node, so that the scheduler
// could offer no other. It returns "" if nothing does.
func WhyTied(c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) string {
	for _, pod := range c.PodsAwaiting(claim) {
		if pod.Spec.NodeName == node.Name {
			return fmt.Sprintf("pod %s names this node in spec.nodeName", pod.Name)
		}
		for _, name := range cluster.ClaimsOf(pod) {
			other, err := c.Claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
			if err == nil && isBoundOn(c, other, node) {
				return fmt.Sprintf("pod %s is tied to this node by the volume of claim %s", pod.Name, other.Name)
			}
		}
	}
	return ""
}

func isBoundOn(c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) bool {
	pv, err := c.Volumes.Lister().Get(claim.Spec.VolumeName)
	if err != nil {
		return false
	}
	home, err := c.NodeOf(pv)
	return err == nil && home.Name == node.Name
}

// PodsCanFollow says whether every pod that awaits the claim may run on the node,
// going by its node name, selector, node affinity and tolerations.
func PodsCanFollow(ctx context.Context, c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node) bool {
	pods := c.PodsAwaiting(claim)
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod *v1.Pod) bool {
		if pod.Spec.NodeName != "" {
			return pod.Spec.NodeName != node.Name
		}
		selected, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
		_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(klog.FromContext(ctx), node.Spec.Taints, pod.Spec.Tolerations,
			func(t *v1.Taint) bool { return taint.Repels(*t) }, true)
		return err != nil || !selected || repelled
	})
}
