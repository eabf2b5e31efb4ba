package inventory

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// CheckSite says why the class can have no volume on the node. It looks at no other node, and so can be asked of each.
func CheckSite(node *v1.Node, storageClass *storagev1.StorageClass, c *class.Class) error {
	switch {
	case !nodefit.InTopology(node, storageClass.AllowedTopologies):
		return errcode.WrongNode.Errorf("the node is outside the class's allowedTopologies; use another node, or another class")
	case len(c.PathsOn(node)) == 0:
		return errcode.WrongNode.Errorf("the class has no base path on this node; use another node, or give this one a path in nodePaths")
	case len(nodefit.OpenPaths(node, c.PathsOn(node))) == 0:
		return errEvacuated(node, c.PathsOn(node)[0])
	}
	if _, err := volume.Affinity(node, c.NodeAffinityKeys); err != nil {
		return errcode.NodeLabel.Wrap(err)
	}
	return nil
}

func errEvacuated(node *v1.Node, base string) error {
	return errcode.WrongNode.Errorf("the class's base paths on this node are being evacuated; use another node, or run: kubectl anynode evacuate %s --from-path %s --cancel",
		node.Name, nodefit.EvacuatedPathAbove(node, base))
}

// ErrCopyToShare refuses a shared class for all that is made by a copy, whose locks hold on one node only.
var ErrCopyToShare = errcode.InvalidClaim.Errorf("the class is shared, and anynode copies nothing onto a shared filesystem; " +
	"make an empty claim, and fill it with a pod")

// SoleAffinity ties a PV to the node. It fails if another node shares the labels' values, since a pod could start there without its data.
func SoleAffinity(node *v1.Node, c *class.Class, nodes []*v1.Node) (*v1.VolumeNodeAffinity, error) {
	affinity, err := volume.Affinity(node, c.NodeAffinityKeys)
	if err == nil {
		_, err = volume.OnlyNode(affinity, nodes)
	}
	if err != nil {
		return nil, errcode.NodeLabel.Wrap(err)
	}
	return affinity, nil
}
