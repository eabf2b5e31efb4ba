package move

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	resourcehelpers "k8s.io/component-helpers/resource"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// World is what a plan is made from. The caller fills in the exported fields, and calls Read.
type World struct {
	Volumes []*v1.PersistentVolume
	Claims  []*v1.PersistentVolumeClaim
	Classes []*storagev1.StorageClass
	Resolve class.Resolver
	// Takeover is the provisioner that anynode replaces, if any.
	Takeover string

	nodes   []*v1.Node
	pods    []*Pod
	budgets []policyv1.PodDisruptionBudget
	// arriving has the node that other moves are taking each claim to.
	arriving map[cache.ObjectName]string
}

// Pod is as much of a pod as a plan needs, so that all of a large cluster's fit in memory.
type Pod struct {
	*v1.Pod
	claims   []cache.ObjectName
	requests v1.ResourceList
	ports    []v1.ContainerPort
	pinned   bool
}

// Read lists the nodes, pods and disruption budgets, of which the controller caches too little.
func (w *World) Read(ctx context.Context, client kubernetes.Interface) error {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	for i := range nodes.Items {
		w.nodes = append(w.nodes, &nodes.Items[i])
	}
	budgets, err := client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the disruption budgets: %w", err)
	}
	w.budgets = budgets.Items
	pods := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	})
	pods.PageBufferSize = 1
	err = pods.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if pod := object.(*v1.Pod); !HasEnded(pod) {
			w.pods = append(w.pods, trim(pod))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("list the pods: %w", err)
	}
	return nil
}

// Expect has later plans count the pods of these claims as being on the node already.
func (w *World) Expect(node, namespace string, claims ...string) {
	if w.arriving == nil {
		w.arriving = map[cache.ObjectName]string{}
	}
	for _, claim := range claims {
		w.arriving[cache.NewObjectName(namespace, claim)] = node
	}
}

// ExpectMove is Expect for a move that is under way, or whose pods may not have arrived yet.
func (w *World) ExpectMove(e *Entry) {
	if e.Phase != Checking && e.Phase != Undoing && e.Phase != Undone {
		w.Expect(e.Job.To, e.Job.Namespace, e.Job.Claims()...)
	}
}

// HasEnded says whether none of the pod's containers will run again.
func HasEnded(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// IsPinned says whether the pod was made with its spec.nodeName, which its successor would have too.
// The scheduler's binding leaves no managed field, so only a name that the pod's maker wrote has one.
func IsPinned(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	})
}

// IsOurs says whether anynode made the PV, or has replaced the provisioner that did.
func IsOurs(pv *v1.PersistentVolume, takeover string) bool {
	return volume.IsNative(pv) || takeover != "" && pv.Annotations[storagehelpers.AnnDynamicallyProvisioned] == takeover
}

func trim(pod *v1.Pod) *Pod {
	trimmed := &Pod{
		Pod: &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels,
				OwnerReferences: pod.OwnerReferences, DeletionTimestamp: pod.DeletionTimestamp,
			},
			Spec: v1.PodSpec{
				NodeName: pod.Spec.NodeName, NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations,
			},
		},
		claims:   nodefit.ClaimsOf(pod),
		requests: resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}),
		pinned:   IsPinned(pod),
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				trimmed.ports = append(trimmed.ports, v1.ContainerPort{HostPort: port.HostPort, Protocol: port.Protocol})
			}
		}
	}
	return trimmed
}

// Node returns nil if there is none of this name.
func (w *World) Node(name string) *v1.Node {
	return find(w.nodes, func(node *v1.Node) bool { return node.Name == name })
}

// Volume returns the PV that a claim is bound to, or nil. The PV must name the claim in turn:
// anybody can write another's PV into a claim of their own.
func (w *World) Volume(name cache.ObjectName) *v1.PersistentVolume {
	claim := w.Claim(name)
	if claim == nil {
		return nil
	}
	return find(w.Volumes, func(pv *v1.PersistentVolume) bool {
		return pv.Name == claim.Spec.VolumeName && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID == claim.UID
	})
}

// Claim returns nil if there is none of this name.
func (w *World) Claim(name cache.ObjectName) *v1.PersistentVolumeClaim {
	return find(w.Claims, func(claim *v1.PersistentVolumeClaim) bool { return cache.MetaObjectToName(claim) == name })
}

func (w *World) podsUsing(claim cache.ObjectName) []*Pod {
	return filter(w.pods, func(pod *Pod) bool { return slices.Contains(pod.claims, claim) })
}

func find[T any](items []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
