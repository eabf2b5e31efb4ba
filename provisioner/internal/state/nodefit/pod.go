package nodefit

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/klog/v2"
)

// ClaimsOf returns the claims that a pod uses, those of its ephemeral volumes too.
func ClaimsOf(pod *v1.Pod) []cache.ObjectName {
	var claims []cache.ObjectName
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			claims = append(claims, cache.NewObjectName(pod.Namespace, v.PersistentVolumeClaim.ClaimName))
		case v.Ephemeral != nil:
			claims = append(claims, cache.NewObjectName(pod.Namespace, ephemeral.VolumeClaimName(pod, &v)))
		}
	}
	return claims
}

// MayRunOn says whether the pod's node name, selector, node affinity and tolerations admit the node.
func MayRunOn(ctx context.Context, pod *v1.Pod, node *v1.Node) bool {
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName == node.Name
	}
	selected, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(klog.FromContext(ctx), node.Spec.Taints, pod.Spec.Tolerations,
		func(t *v1.Taint) bool { return Repels(*t) }, true)
	return err == nil && selected && !repelled
}

// MakerOf is the same for a pod and for the successor that its controller makes.
func MakerOf(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return owner.UID
	}
	return pod.UID
}
