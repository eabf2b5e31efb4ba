// Package cluster is the controller's cached view of the API server.
package cluster

import (
	"context"
	"errors"
	"maps"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/mounts"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
)

// Cluster holds the caches that all parts of the controller share.
// What a cache says is never enough to remove data: read live for that.
type Cluster struct {
	*state.View
	Client  kubernetes.Interface
	Nodes   coreinformers.NodeInformer
	Volumes coreinformers.PersistentVolumeInformer
	Claims  coreinformers.PersistentVolumeClaimInformer
	Classes storageinformers.StorageClassInformer
	// PendingPods has only pods with claims that have not started, and only where they may run and with which claims.
	PendingPods coreinformers.PodInformer
	// Mounts is filled by package mountlog.
	Mounts mounts.History
	// Shares is filled by package mountlog too.
	Shares share.Hosts

	factory informers.SharedInformerFactory
}

// New returns caches that are empty until Start.
func New(client kubernetes.Interface) (*Cluster, error) {
	shrink, core := newSharer().shrink, client.CoreV1()
	all := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(func(object any) (any, error) {
		shrink(object.(runtime.Object))
		return object, nil
	}))
	// The factory keeps the first informer that it is given for a type.
	all.InformerFor(&v1.Node{}, pagedInformer(&v1.Node{}, core.Nodes(), shrink))
	all.InformerFor(&v1.PersistentVolume{}, pagedInformer(&v1.PersistentVolume{}, core.PersistentVolumes(), shrink))
	all.InformerFor(&v1.PersistentVolumeClaim{}, pagedInformer(&v1.PersistentVolumeClaim{}, core.PersistentVolumeClaims(metav1.NamespaceAll), shrink))
	all.InformerFor(&v1.Pod{}, pagedInformer(&v1.Pod{}, pendingPods{core.Pods(metav1.NamespaceAll)}, shrink))
	c := &Cluster{
		Client:      client,
		Nodes:       all.Core().V1().Nodes(),
		Volumes:     all.Core().V1().PersistentVolumes(),
		Claims:      all.Core().V1().PersistentVolumeClaims(),
		Classes:     all.Storage().V1().StorageClasses(),
		PendingPods: all.Core().V1().Pods(),
		factory:     all,
	}
	var err error
	c.View, err = state.Caches{Nodes: c.Nodes.Informer(), Volumes: c.Volumes.Informer(), Claims: c.Claims.Informer(), Classes: c.Classes.Informer()}.View()
	return c, errors.Join(err, c.PendingPods.Informer().AddIndexers(cache.Indexers{byClaim: state.Index(claimKeysOf)}))
}

// Start fills the caches, and keeps them current until ctx ends.
func (c *Cluster) Start(ctx context.Context) {
	c.factory.Start(ctx.Done())
}

// WaitUntilFilled returns false if ctx ends first.
func (c *Cluster) WaitUntilFilled(ctx context.Context) bool {
	c.factory.WaitForCacheSync(ctx.Done())
	return ctx.Err() == nil
}

// trim drops what is large and never read. A claim keeps everything else,
// because the provisioner library writes its cached copy back whole.
func trim(object runtime.Object) {
	switch object := object.(type) {
	case *v1.Node:
		object.ManagedFields = nil
		maps.DeleteFunc(object.Annotations, func(key, _ string) bool { return !isCachedAnnotation(key) })
		object.Annotations = maps.Collect(maps.All(object.Annotations)) // A map never shrinks.
		object.Status = v1.NodeStatus{Conditions: readiness(object)}
	case *v1.Pod:
		object.ManagedFields, object.Annotations, object.Labels = nil, nil, nil
		object.Spec = v1.PodSpec{
			NodeName:     object.Spec.NodeName,
			NodeSelector: object.Spec.NodeSelector,
			Affinity:     object.Spec.Affinity,
			Tolerations:  object.Spec.Tolerations,
			Volumes:      object.Spec.Volumes,
		}
		object.Status = v1.PodStatus{Phase: object.Status.Phase}
	case metav1.Object:
		object.SetManagedFields(nil)
	}
}

func readiness(node *v1.Node) []v1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == v1.NodeReady {
			return []v1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return nil
}
