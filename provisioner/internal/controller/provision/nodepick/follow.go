package nodepick

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
)

// PodsCanFollow says whether the claim's pods would start if it were sent to the node, against the scheduler's choice.
// goesToo says whether a claim that has no volume yet will be sent there as well.
// In doubt it says no, since a pod whose volume is on the wrong node never starts.
func PodsCanFollow(ctx context.Context, c *cluster.Cluster, claim *v1.PersistentVolumeClaim, node *v1.Node, goesToo func(*v1.PersistentVolumeClaim) bool) (bool, error) {
	if !PodsMayRunOn(ctx, c, claim, node) {
		return false, nil
	}
	pods, isSettled := c.PodsAwaiting(claim), false
	for _, pod := range pods {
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
	return haveRoom(ctx, c, pods, node.Name)
}

// haveRoom reads live, since the caches hold neither running pods nor what a pod requests.
func haveRoom(ctx context.Context, c *cluster.Cluster, pods []*v1.Pod, nodeName string) (bool, error) {
	core := c.Client.CoreV1()
	node, err := core.Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("read node %s: %w", nodeName, err)
	}
	present, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + nodeName + ",status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return false, fmt.Errorf("list the pods of node %s: %w", nodeName, err)
	}
	var arriving []v1.Pod
	for _, trimmed := range pods {
		// The controller may list pods, and not get them.
		whole, err := core.Pods(trimmed.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + trimmed.Name})
		if err != nil {
			return false, fmt.Errorf("read pod %s: %w", trimmed.Name, err)
		}
		arriving = append(arriving, whole.Items...)
	}
	if slices.ContainsFunc(arriving, needsScheduler) {
		return false, nil
	}
	all := totalRequests(slices.Concat(arriving, present.Items))
	for name, needed := range totalRequests(arriving) {
		if total := all[name]; !needed.IsZero() && total.Cmp(node.Status.Allocatable[name]) > 0 {
			return false, nil
		}
	}
	return true, nil
}

// needsScheduler says whether the pod has a rule or a wish that only the scheduler can judge.
// A wish counts too: replicas that merely prefer to be apart must not end on their source's disk.
func needsScheduler(pod v1.Pod) bool {
	hasAffinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{}) != v1.Affinity{}
	hasPlacementRule := hasAffinity || len(pod.Spec.TopologySpreadConstraints) > 0
	return hasPlacementRule || len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Containers, hasHostPort)
}

func hasHostPort(container v1.Container) bool {
	return slices.ContainsFunc(container.Ports, func(port v1.ContainerPort) bool { return port.HostPort != 0 })
}

func totalRequests(pods []v1.Pod) v1.ResourceList {
	total := v1.ResourceList{v1.ResourcePods: *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)}
	for _, pod := range pods {
		for name, quantity := range resourcehelpers.PodRequests(&pod, resourcehelpers.PodResourcesOptions{}) {
			quantity.Add(total[name])
			total[name] = quantity
		}
	}
	return total
}
