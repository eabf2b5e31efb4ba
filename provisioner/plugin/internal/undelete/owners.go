package undelete

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// Owners looks for objects of any kind.
type Owners struct {
	Mapper meta.RESTMapper
	Client dynamic.Interface
}

// Exists says whether this very owner is there, and is not being deleted. It is false if that cannot be read.
func (o Owners) Exists(ctx context.Context, namespace string, owner metav1.OwnerReference) bool {
	mapping, err := o.Mapper.RESTMapping(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	if err != nil {
		return false
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	found, err := o.Client.Resource(mapping.Resource).Namespace(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	return err == nil && found.GetUID() == owner.UID && found.GetDeletionTimestamp() == nil
}
