// Package state is the one view of the cluster's nodes, PVs, claims and classes.
// The controller has it from its caches, and the plugin from lists.
package state

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// View answers without a request, and is safe for concurrent use. It may be behind the API server,
// so what it says is never enough to remove data. The objects of a view from caches must not be changed.
type View struct {
	nodes   table[*v1.Node]
	volumes table[*v1.PersistentVolume]
	claims  table[*v1.PersistentVolumeClaim]
	classes table[*storagev1.StorageClass]
}

// AllNodes returns every node.
func (v *View) AllNodes() []*v1.Node { return v.nodes.all() }

// AllVolumes returns every PV, of any provisioner or none.
func (v *View) AllVolumes() []*v1.PersistentVolume { return v.volumes.all() }

// AllClaims returns every claim.
func (v *View) AllClaims() []*v1.PersistentVolumeClaim { return v.claims.all() }

// AllClasses returns every StorageClass.
func (v *View) AllClasses() []*storagev1.StorageClass { return v.classes.all() }

// Node returns nil if there is none of this name.
func (v *View) Node(name string) *v1.Node { return v.nodes.get(name) }

// Volume returns nil if there is no PV of this name.
func (v *View) Volume(name string) *v1.PersistentVolume { return v.volumes.get(name) }

// Claim returns nil if there is none of this name.
func (v *View) Claim(name cache.ObjectName) *v1.PersistentVolumeClaim {
	return v.claims.get(name.String())
}

// Class returns nil if there is no StorageClass of this name.
func (v *View) Class(name string) *storagev1.StorageClass { return v.classes.get(name) }

// ClaimsIn returns the claims of a namespace.
func (v *View) ClaimsIn(namespace string) []*v1.PersistentVolumeClaim {
	return v.claims.lookUp(byNamespace, namespace)
}

// ClaimsNaming returns the claims whose spec names the PV, whether or not it is theirs.
func (v *View) ClaimsNaming(pvName string) []*v1.PersistentVolumeClaim {
	return v.claims.lookUp(byVolume, pvName)
}

// VolumeOf returns the PV that is bound to the claim of this name, or nil.
func (v *View) VolumeOf(name cache.ObjectName) *v1.PersistentVolume {
	claim := v.Claim(name)
	if claim == nil {
		return nil
	}
	if pv := v.Volume(claim.Spec.VolumeName); volume.IsBoundTo(pv, claim) {
		return pv
	}
	return nil
}

// ClaimOf returns the claim that the PV is bound to, or nil.
func (v *View) ClaimOf(pv *v1.PersistentVolume) *v1.PersistentVolumeClaim {
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	if claim := v.Claim(cache.NewObjectName(ref.Namespace, ref.Name)); volume.IsBoundTo(pv, claim) {
		return claim
	}
	return nil
}

// NodeOf returns the one node that a PV's affinity admits, as volume.NodeOf does.
func (v *View) NodeOf(pv *v1.PersistentVolume) (*v1.Node, error) {
	return volume.NodeOf(pv, v.AllNodes())
}

// VolumesOn returns the local and hostPath PVs, of any provisioner or none, that admit the node.
func (v *View) VolumesOn(node *v1.Node) []*v1.PersistentVolume {
	keys := []string{anyNode}
	for key, value := range node.Labels {
		keys = append(keys, key+"="+value)
	}
	return slices.DeleteFunc(v.volumes.lookUp(byNodeLabel, keys...), func(pv *v1.PersistentVolume) bool {
		return !isPlainAffinity(pv) && !volume.Matcher(pv.Spec.NodeAffinity)(node)
	})
}

// SharedVolumes returns the PVs that anynode made on shared filesystems.
func (v *View) SharedVolumes() []*v1.PersistentVolume { return v.volumes.lookUp(byNodeLabel, onShare) }

// ClassesOn returns the valid classes that anynode serves on the node.
// Those that exclude the node are left out, since a helper that makes a volume would make their base paths there.
func (v *View) ClassesOn(node *v1.Node, resolve class.Resolver) []*class.Class {
	var classes []*class.Class
	for _, storageClass := range v.AllClasses() {
		if !nodefit.InTopology(node, storageClass.AllowedTopologies) {
			continue
		}
		if c, err := resolve(storageClass, nil); err == nil && c != nil {
			classes = append(classes, c)
		}
	}
	return classes
}

// UserOf returns the PV, other than the one named except, with the strongest use of the directory.
func (v *View) UserOf(dir volume.Directory, except string) (*v1.PersistentVolume, volume.Use) {
	return dir.User(v.AllVolumes(), v.AllNodes(), except)
}
