// Package class turns a StorageClass's parameters into one validated struct.
package class

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// DefaultPath is the base path of a class that names none.
const DefaultPath = "/var/lib/anynode"

// Class is how volumes are made. docs/reference/parameters.md describes each setting.
type Class struct {
	Name      string
	Paths     []string
	NodePaths []NodePaths
	// Pattern is nil for the default directory name.
	Pattern *Pattern

	Owner, Group, Mode uint32
	// HostPath makes hostPath volumes in place of local ones.
	HostPath bool
	// NodeAffinityKeys are the node labels that a PV is tied to, all together.
	NodeAffinityKeys []string
	// Shared says that each base path is one filesystem on all the class's nodes, so that a PV is tied to none.
	Shared bool

	RequireMount  RequireMount
	RequireSpread bool
	// Overcommit is zero unless the class has a ratio.
	Overcommit float64
	// SetsOvercommit holds for unlimited too. Without it, no volume is grown past the size of its filesystem.
	SetsOvercommit bool
	Quota          bool
	// InUse is for the clones of the class's volumes.
	InUse InUse
	// Subvolume makes a volume on btrfs one, for its snapshots. No parameter sets it.
	Subvolume bool
	// KeepsLayout leaves a volume where a replaced provisioner would put it, even if the node's users can reach it there.
	KeepsLayout bool
}

// NodePaths overrides a class's base paths on the nodes that it selects.
type NodePaths struct {
	Selects func(*v1.Node) bool
	Paths   []string
}

// Resolver reads a StorageClass in whichever dialect its provisioner speaks.
// It returns nil, with no error, for a class that is not ours to serve.
// The claim may be nil; some dialects take settings from it.
type Resolver func(*storagev1.StorageClass, *v1.PersistentVolumeClaim) (*Class, error)

// Default returns the settings of a class without parameters.
func Default(name string) *Class {
	return &Class{
		Name:             name,
		Paths:            []string{DefaultPath},
		Mode:             0o777,
		NodeAffinityKeys: []string{v1.LabelHostname},
		InUse:            DefaultInUse(),
	}
}

// PathsOn returns the base paths on a node. None means that the class excludes the node.
func (c *Class) PathsOn(node *v1.Node) []string {
	for _, entry := range c.NodePaths {
		if entry.Selects(node) {
			return entry.Paths
		}
	}
	return c.Paths
}
