package protect

import (
	"context"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// annotate makes no request for a node that is as it should be.
func (p *Protector) annotate(ctx context.Context, node *v1.Node, change func(*metav1.ObjectMeta)) error {
	wanted := metav1.ObjectMeta{Annotations: maps.Clone(node.Annotations)}
	change(&wanted)
	if maps.Equal(wanted.Annotations, node.Annotations) {
		return nil
	}
	if err := p.cluster.AnnotateNode(ctx, node, wanted.Annotations); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func isProtected(node *v1.Node) bool { return metav1.HasAnnotation(node.ObjectMeta, names.Protected) }

// ownKeys returns the autoscalers' annotations that anynode has set, and that nobody has changed since.
func ownKeys(node *metav1.ObjectMeta) []string {
	listed := strings.Split(node.Annotations[names.Protected], ",")
	return slices.DeleteFunc(names.AutoscalerAnnotations(), func(key string) bool {
		return !slices.Contains(listed, key) || node.Annotations[key] != "true"
	})
}

// protect leaves an annotation that an admin has set, whatever its value.
func protect(node *metav1.ObjectMeta) {
	own := ownKeys(node)
	for _, key := range names.AutoscalerAnnotations() {
		if !metav1.HasAnnotation(*node, key) {
			metav1.SetMetaDataAnnotation(node, key, "true")
			own = append(own, key)
		}
	}
	delete(node.Annotations, names.Protected)
	slices.Sort(own)
	if len(own) > 0 {
		metav1.SetMetaDataAnnotation(node, names.Protected, strings.Join(own, ","))
	}
}

func unprotect(node *metav1.ObjectMeta) {
	for _, key := range ownKeys(node) {
		delete(node.Annotations, key)
	}
	delete(node.Annotations, names.Protected)
}
