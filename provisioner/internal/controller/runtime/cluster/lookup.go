package cluster

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	byNodeLabel = "nodeLabel"
	byVolume    = "volume"
	byClaim     = "claim"

	// anyNode indexes the PVs whose affinity no single label narrows down.
	anyNode = "*"
)

// AllNodes returns every node.
func (c *Cluster) AllNodes() []*v1.Node {
	return typed[*v1.Node](c.Nodes.Informer().GetStore().List())
}

// AllClasses returns every StorageClass.
func (c *Cluster) AllClasses() []*storagev1.StorageClass {
	return typed[*storagev1.StorageClass](c.Classes.Informer().GetStore().List())
}

// AllClaims returns every claim.
func (c *Cluster) AllClaims() []*v1.PersistentVolumeClaim {
	return typed[*v1.PersistentVolumeClaim](c.Claims.Informer().GetStore().List())
}

// AllVolumes returns every PV, of any provisioner or none.
func (c *Cluster) AllVolumes() []*v1.PersistentVolume {
	return typed[*v1.PersistentVolume](c.Volumes.Informer().GetStore().List())
}

// UserOf returns the PV, other than the one named except, with the strongest use of the directory.
func (c *Cluster) UserOf(dir volume.Directory, except string) (*v1.PersistentVolume, volume.Use) {
	return dir.User(c.AllVolumes(), c.AllNodes(), except)
}

// NodeOf returns the one node that a PV's affinity admits, or volume.ErrNoNode.
func (c *Cluster) NodeOf(pv *v1.PersistentVolume) (*v1.Node, error) {
	return volume.OnlyNode(pv.Spec.NodeAffinity, c.AllNodes())
}

// VolumesOn returns the local and hostPath PVs, of any provisioner or none, that admit the node.
func (c *Cluster) VolumesOn(node *v1.Node) []*v1.PersistentVolume {
	candidates := lookUp[*v1.PersistentVolume](c.Volumes.Informer(), byNodeLabel, anyNode)
	for key, value := range node.Labels {
		candidates = append(candidates, lookUp[*v1.PersistentVolume](c.Volumes.Informer(), byNodeLabel, key+"="+value)...)
	}
	return slices.DeleteFunc(candidates, func(pv *v1.PersistentVolume) bool {
		return !isPlainAffinity(pv) && !volume.Matcher(pv.Spec.NodeAffinity)(node)
	})
}

// ClaimsNaming returns the claims whose spec names the PV.
func (c *Cluster) ClaimsNaming(pvName string) []*v1.PersistentVolumeClaim {
	return lookUp[*v1.PersistentVolumeClaim](c.Claims.Informer(), byVolume, pvName)
}

// PodsAwaiting returns the pending pods that use the claim.
func (c *Cluster) PodsAwaiting(claim *v1.PersistentVolumeClaim) []*v1.Pod {
	return lookUp[*v1.Pod](c.PendingPods.Informer(), byClaim, cache.MetaObjectToName(claim).String())
}

func claimKeysOf(pod *v1.Pod) []string {
	var keys []string
	for _, claim := range nodefit.ClaimsOf(pod) {
		keys = append(keys, claim.String())
	}
	return keys
}

func volumeOf(claim *v1.PersistentVolumeClaim) []string {
	if claim.Spec.VolumeName == "" {
		return nil
	}
	return []string{claim.Spec.VolumeName}
}

func nodeLabelsOf(pv *v1.PersistentVolume) []string {
	switch {
	case volume.PathOf(pv) == "":
		return nil
	case !isPlainAffinity(pv):
		return []string{anyNode}
	}
	label := pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0]
	return []string{label.Key + "=" + label.Values[0]}
}

// isPlainAffinity says whether the PV asks for one value of one label, as nearly all do.
func isPlainAffinity(pv *v1.PersistentVolume) bool {
	affinity := pv.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return false
	}
	term := affinity.Required.NodeSelectorTerms[0]
	return len(term.MatchFields) == 0 && len(term.MatchExpressions) == 1 &&
		term.MatchExpressions[0].Operator == v1.NodeSelectorOpIn && len(term.MatchExpressions[0].Values) == 1
}

func index[T any](keys func(T) []string) cache.IndexFunc {
	return func(object any) ([]string, error) {
		return keys(object.(T)), nil
	}
}

func lookUp[T any](informer cache.SharedIndexInformer, indexName, key string) []T {
	objects, err := informer.GetIndexer().ByIndex(indexName, key)
	runtime.Must(err) // It fails only for an index that New did not add.
	return typed[T](objects)
}

func typed[T any](objects []any) []T {
	items := make([]T, len(objects))
	for i, object := range objects {
		items[i] = object.(T)
	}
	return items
}
