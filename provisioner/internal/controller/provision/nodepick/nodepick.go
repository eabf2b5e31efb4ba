// Package nodepick chooses a claim's node where the scheduler does not: for
// Immediate binding, for a pod that names its own node, for a clone, and for a claim that is refused again.
//
// The choice is written on the claim as the scheduler would write it, before any
// helper starts, so that a retry or a restart cannot move the claim.
package nodepick

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
)

// Assign writes the node on the claim, unless somebody else has chosen since the
// caller read it. Either change brings the claim to Provision again.
func Assign(ctx context.Context, c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		// The claim is read live. After a reschedule the library caches it with its
		// old resource version, so a patch of that copy would conflict for ever.
		live, err := c.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil || live.UID != claim.UID || live.Spec.VolumeName != "" || selectedNode(live) != selectedNode(claim) {
			return err
		}
		klog.FromContext(ctx).Info("Assigning a node", "claim", klog.KObj(claim), "node", node)
		return c.PatchClaim(ctx, live, func(claim *v1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnSelectedNode, node)
		})
	})
}

func selectedNode(claim *v1.PersistentVolumeClaim) string {
	return claim.Annotations[storagehelpers.AnnSelectedNode]
}
