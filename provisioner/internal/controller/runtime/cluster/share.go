package cluster

import (
	"unique"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"
)

// sharedMaps is how many different maps are remembered. A map that was forgotten only costs its memory again.
const sharedMaps = 256

// sharer lets cached claims and PVs point to one copy of the strings and maps that many of them have,
// which halves their memory. That is safe because nothing may change an object that it has from a cache.
type sharer struct{ recent *lru.Cache }

func newSharer() sharer { return sharer{lru.New(sharedMaps)} }

// shrink trims an object that is about to be cached, and shares what is left of it. Doing so twice does no harm.
func (s sharer) shrink(object runtime.Object) {
	switch object := object.(type) {
	case *v1.PersistentVolume:
		object.Labels, object.Annotations = s.labels(object.Labels), interned(object.Annotations)
		object.Spec.Capacity = s.size(object.Spec.Capacity)
	case *v1.PersistentVolumeClaim:
		object.Labels, object.Annotations = s.labels(object.Labels), interned(object.Annotations)
		object.Spec.Resources.Requests = s.size(object.Spec.Resources.Requests)
		object.Status.Capacity = s.size(object.Status.Capacity)
	}
	trim(object)
}

func (s sharer) labels(set map[string]string) map[string]string {
	if len(set) == 0 {
		return set
	}
	// No label may contain "=" or ",", so equal texts mean equal sets.
	return firstOf(s, labels.Set(set).String(), set)
}

// size shares a list that has nothing but a storage size. The smallest map of quantities takes 700 bytes.
func (s sharer) size(list v1.ResourceList) v1.ResourceList {
	size, has := list[v1.ResourceStorage]
	if !has || len(list) > 1 {
		return list
	}
	type sizeKey string
	return firstOf(s, sizeKey(size.String()), list)
}

// firstOf returns the value that was first given with this key.
func firstOf[T any](s sharer, key lru.Key, value T) T {
	if first, found := s.recent.Get(key); found {
		return first.(T)
	}
	s.recent.Add(key, value)
	return value
}

// interned returns an equal map whose strings are shared. The map itself is not, as it differs between most objects.
func interned(annotations map[string]string) map[string]string {
	if len(annotations) == 0 {
		return annotations
	}
	shared := make(map[string]string, len(annotations))
	for key, value := range annotations {
		shared[unique.Make(key).Value()] = unique.Make(value).Value()
	}
	return shared
}
