package cluster

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// PodUsing names a pod that may be writing to the claim, or "". It reads live, since running pods are in no cache.
func (c *Cluster) PodUsing(ctx context.Context, claim cache.ObjectName) (string, error) {
	pods, err := c.Client.CoreV1().Pods(claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", fmt.Errorf("list the pods of namespace %s: %w", claim.Namespace, err)
	}
	for _, pod := range pods.Items {
		ended := pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
		if pod.Spec.NodeName != "" && !ended && slices.Contains(nodefit.ClaimsOf(&pod), claim) {
			return pod.Name, nil
		}
	}
	return "", nil
}
