package cluster

import (
	"context"

	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state"
)

// PodUsing names a pod that may be writing to the claim, or "". It reads live, since running pods are in no cache.
func (c *Cluster) PodUsing(ctx context.Context, claim cache.ObjectName) (string, error) {
	pods, err := state.Users{Namespace: claim.Namespace, Claims: []string{claim.Name}}.List(ctx, c.Client)
	if err != nil {
		return "", err
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			return pod.Name, nil
		}
	}
	return "", nil
}
