package state

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// Users selects the pods that use any of some claims.
type Users struct {
	Namespace string
	Claims    []string
	// Node leaves out the pods that are not on it. It is empty for all pods, those without a node too.
	Node string
	// WithEnded keeps the pods that have ended. They write nothing, but one with a node holds up its claim's deletion.
	WithEnded bool
}

// UsersOf selects the pods of one claim.
func UsersOf(claim *v1.PersistentVolumeClaim) Users {
	return Users{Namespace: claim.Namespace, Claims: []string{claim.Name}}
}

// List reads the pods live, since running pods are in no cache.
func (u Users) List(ctx context.Context, client kubernetes.Interface) ([]v1.Pod, error) {
	var options metav1.ListOptions
	if u.Node != "" {
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", u.Node).String()
	}
	list, err := client.CoreV1().Pods(u.Namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list the pods of namespace %s: %w", u.Namespace, err)
	}
	return slices.DeleteFunc(list.Items, func(pod v1.Pod) bool { return !u.selects(&pod) }), nil
}

func (u Users) selects(pod *v1.Pod) bool {
	if u.Node != "" && pod.Spec.NodeName != u.Node {
		return false
	}
	if HasEnded(pod) && !u.WithEnded {
		return false
	}
	return slices.ContainsFunc(nodefit.ClaimsOf(pod), func(claim cache.ObjectName) bool { return slices.Contains(u.Claims, claim.Name) })
}

// HasEnded says whether none of the pod's containers will run again.
func HasEnded(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// ReadySince says whether the pod is ready, and since when.
func ReadySince(pod *v1.Pod) (since time.Time, isReady bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodReady {
			return condition.LastTransitionTime.Time, condition.Status == v1.ConditionTrue
		}
	}
	return since, false
}

// IsReady says whether the pod is ready.
func IsReady(pod *v1.Pod) bool {
	_, isReady := ReadySince(pod)
	return isReady
}
