package fill

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// maxUsedWith keeps a request short for a pod with very many claims.
const maxUsedWith = 16

// usedWith returns the volumes, made or yet to be made, that a pod uses together with the claim.
// For a new claim its waiting pod tells, and for one that moves, the record on its PV.
func (f *Filler) usedWith(claim *v1.PersistentVolumeClaim) []string {
	cluster := f.Inventories.Cluster
	claims := sets.New[string]()
	for _, pod := range cluster.PodsAwaiting(claim) {
		claims.Insert(move.UsageOf(pod).Claims()...)
	}
	if pv := cluster.Volume(claim.Spec.VolumeName); pv != nil {
		recorded, _ := move.UsedWith(pv)
		claims.Insert(recorded...)
	}
	var volumes []string
	for _, name := range sets.List(claims.Delete(claim.Name)) {
		if other := cluster.Claim(cache.NewObjectName(claim.Namespace, name)); other != nil {
			volumes = append(volumes, cmp.Or(other.Spec.VolumeName, volume.NameFor(other)))
		}
	}
	return volumes[:min(len(volumes), maxUsedWith)]
}
