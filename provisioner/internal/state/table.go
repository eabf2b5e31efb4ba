package state

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	byNodeLabel = "nodeLabel"
	byVolume    = "volume"
	byNamespace = "inNamespace"

	// anyNode indexes the PVs whose affinity no single label narrows down.
	anyNode = "*"
	// onShare is a second key of the shared PVs. Like anyNode, it is no label.
	onShare = "shared"
)

func volumeIndexes() cache.Indexers { return cache.Indexers{byNodeLabel: Index(nodeLabelsOf)} }

func claimIndexes() cache.Indexers {
	return cache.Indexers{byVolume: Index(volumeNameOf), byNamespace: cache.MetaNamespaceIndexFunc}
}

// table has the objects of one kind.
type table[T metav1.Object] struct {
	indexer cache.Indexer
	// position is nil for a cache, which has no order. A list keeps its own, so that the plugin prints the same each time.
	position map[metav1.Object]int
	listed   []T
}

func (t table[T]) all() []T {
	if t.position != nil {
		return slices.Clone(t.listed)
	}
	return typed[T](t.indexer.List())
}

func (t table[T]) get(key string) T {
	object, _, _ := t.indexer.GetByKey(key) // An indexer in memory cannot fail.
	found, _ := object.(T)
	return found
}

func (t table[T]) lookUp(index string, keys ...string) []T {
	var found []T
	for _, key := range keys {
		found = append(found, LookUp[T](t.indexer, index, key)...)
	}
	if t.position != nil {
		slices.SortFunc(found, func(a, b T) int { return t.position[a] - t.position[b] })
	}
	return found
}

// Index makes an index for objects of one type.
func Index[T metav1.Object](keys func(T) []string) cache.IndexFunc {
	return func(object any) ([]string, error) { return keys(object.(T)), nil }
}

// LookUp returns the objects with this key in an index, which the indexer must have.
func LookUp[T metav1.Object](indexer cache.Indexer, index, key string) []T {
	objects, err := indexer.ByIndex(index, key)
	runtime.Must(err)
	return typed[T](objects)
}

func typed[T metav1.Object](objects []any) []T {
	items := make([]T, len(objects))
	for i, object := range objects {
		items[i] = object.(T)
	}
	return items
}

func volumeNameOf(claim *v1.PersistentVolumeClaim) []string {
	if claim.Spec.VolumeName == "" {
		return nil
	}
	return []string{claim.Spec.VolumeName}
}

func nodeLabelsOf(pv *v1.PersistentVolume) []string {
	switch {
	case volume.PathOf(pv) == "":
		return nil
	case volume.IsShared(pv):
		return []string{nodeLabelOf(pv), onShare}
	}
	return []string{nodeLabelOf(pv)}
}

func nodeLabelOf(pv *v1.PersistentVolume) string {
	if !isPlainAffinity(pv) {
		return anyNode
	}
	label := pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0]
	return label.Key + "=" + label.Values[0]
}

// isPlainAffinity says whether the PV asks for one value of one label, as nearly all do.
func isPlainAffinity(pv *v1.PersistentVolume) bool {
	affinity := pv.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return false
	}
	terms := affinity.Required.NodeSelectorTerms
	if len(terms) != 1 || len(terms[0].MatchFields) > 0 {
		return false
	}
	labels := terms[0].MatchExpressions
	return len(labels) == 1 && asksForOneValue(labels[0])
}

func asksForOneValue(label v1.NodeSelectorRequirement) bool {
	return label.Operator == v1.NodeSelectorOpIn && len(label.Values) == 1
}
