package move

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// Pod is as much of a pod as a plan needs, so that all of a large cluster's fit in memory.
// A future pod is one that does not exist, and that its workload will make when it next wants one.
type Pod struct {
	*v1.Pod
	claims   []cache.ObjectName
	requests v1.ResourceList
	ports    []v1.ContainerPort
	// pinnedTo is the spec.nodeName that its workload sets.
	pinnedTo   string
	isReady    bool
	readySince time.Time

	// future describes a future pod, and is empty for one that exists.
	future string
	// isWanted says that a future pod should exist now.
	isWanted bool
}

// String names the pod for a message.
func (p *Pod) String() string {
	if p.future != "" {
		return p.future
	}
	return "pod " + p.Name
}

func (p *Pod) isRunning() bool { return p.Spec.NodeName != "" && p.DeletionTimestamp == nil }

// IsPinned says whether the pod was made with its spec.nodeName, which its successor would have too.
// The scheduler's binding leaves no managed field, so only a name that the pod's maker wrote has one.
func IsPinned(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	})
}

func trim(pod *v1.Pod) *Pod {
	trimmed := &Pod{
		Pod: &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels,
				OwnerReferences: pod.OwnerReferences, DeletionTimestamp: pod.DeletionTimestamp,
			},
			Spec: v1.PodSpec{
				NodeName: pod.Spec.NodeName, NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity,
				Tolerations: pod.Spec.Tolerations, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
				ResourceClaims: pod.Spec.ResourceClaims,
			},
		},
		claims:   nodefit.ClaimsOf(pod),
		requests: resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}),
	}
	if count, has := pod.Annotations[indexFailureCount]; has {
		trimmed.Annotations = map[string]string{indexFailureCount: count}
	}
	if IsPinned(pod) {
		trimmed.pinnedTo = pod.Spec.NodeName
	}
	trimmed.readySince, trimmed.isReady = state.ReadySince(pod)
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				trimmed.ports = append(trimmed.ports, v1.ContainerPort{HostPort: port.HostPort, Protocol: port.Protocol})
			}
		}
	}
	return trimmed
}

// ReadAllPods lists the pods of the whole cluster. Without them, a plan sees those of its own namespace and of the
// node in question, and so misses an affinity that reaches across both namespaces and nodes.
func (w *World) ReadAllPods(ctx context.Context) (err error) {
	w.allPods, err = w.listPods(ctx, metav1.NamespaceAll, fields.Everything())
	w.hasAllPods = err == nil
	return err
}

func (w *World) podsIn(ctx context.Context, namespace string) ([]*Pod, error) {
	if w.hasAllPods {
		return filter(w.allPods, func(pod *Pod) bool { return pod.Namespace == namespace }), nil
	}
	return w.listPods(ctx, namespace, fields.Everything())
}

func (w *World) podsOn(ctx context.Context, node string) ([]*Pod, error) {
	if pods, known := w.podsByNode[node]; known {
		return pods, nil
	}
	pods, err := w.listPods(ctx, metav1.NamespaceAll, fields.OneTermEqualSelector("spec.nodeName", node))
	if err != nil {
		return nil, err
	}
	if w.podsByNode == nil {
		w.podsByNode = map[string][]*Pod{}
	}
	w.podsByNode[node] = pods
	return pods, nil
}

// listPods leaves out the pods that have ended.
func (w *World) listPods(ctx context.Context, namespace string, selector fields.Selector) ([]*Pod, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return w.Client.CoreV1().Pods(namespace).List(ctx, options)
	})
	pages.PageBufferSize = 1
	var pods []*Pod
	err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: selector.String()}, func(object runtime.Object) error {
		if pod := object.(*v1.Pod); !state.HasEnded(pod) {
			pods = append(pods, trim(pod))
		}
		return nil
	})
	if err != nil {
		return nil, &readError{fmt.Errorf("list the pods: %w", err)}
	}
	return pods, nil
}

// readError is a request that failed. It says nothing about the node that was being judged.
type readError struct{ error }

func (e *readError) Unwrap() error { return e.error }
