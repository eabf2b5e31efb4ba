package clonesource

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// Users names the pods that may be writing to the source now.
func (s *Source) Users(ctx context.Context, c *cluster.Cluster) ([]string, error) {
	if s.Claim == nil {
		return nil, nil
	}
	pods, err := c.Client.CoreV1().Pods(s.Claim.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Node.Name})
	if err != nil {
		return nil, fmt.Errorf("list the pods that use %s: %w", s, err)
	}
	var users []string
	for _, pod := range pods.Items {
		if hasStarted(&pod) && slices.Contains(nodefit.ClaimsOf(&pod), cache.MetaObjectToName(s.Claim)) {
			users = append(users, pod.Name)
		}
	}
	return users, nil
}

// hasStarted counts a pod that is Pending only because its init containers are at work.
func hasStarted(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodRunning || pod.Status.Phase == v1.PodPending &&
		slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c v1.ContainerStatus) bool { return c.State.Running != nil })
}
