package provision

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// assignNode gives a node to a claim that has none, and moves a clone to its source.
func (c *Creator) assignNode(ctx context.Context, r request) (assigned bool, err error) {
	if r.SelectedNode == nil {
		node, err := c.immediateNode(r)
		if err != nil {
			return false, err
		}
		return true, nodepick.Assign(ctx, c.Cluster, r.PVC, node)
	}
	if r.source == nil || r.source.Node.Name == r.SelectedNode.Name || !c.mayJoinSource(r) {
		return false, nil
	}
	// Beside its source a clone needs no network, and may share blocks. The scheduler knows nothing
	// of that, but it keeps a pod to the node that is written on its claim.
	node := r.source.Node
	goesToo := func(other *v1.PersistentVolumeClaim) bool { return c.isCloneFor(ctx, other, node) }
	if follow, err := nodepick.PodsCanFollow(ctx, c.Cluster, c.world(), r.PVC, node, goesToo); !follow {
		return false, err
	}
	c.Events.Eventf(r.PVC, v1.EventTypeNormal, names.ReasonMovedToSource,
		"The pod was scheduled to node %s, and must use node %s, which holds %s", r.SelectedNode.Name, node.Name, r.source)
	return true, nodepick.Assign(ctx, c.Cluster, r.PVC, node.Name)
}

// mayJoinSource says whether the source's node can take the clone, and nothing has been copied to another.
func (c *Creator) mayJoinSource(r request) bool {
	return c.checkNode(r, r.source.Node) == nil && !c.Cloner.HasBegun(r.PVC, r.PVC.Annotations[storagehelpers.AnnSelectedNode])
}

// isCloneFor says whether another claim has its source on the node too, and may join it.
func (c *Creator) isCloneFor(ctx context.Context, claim *v1.PersistentVolumeClaim, node *v1.Node) bool {
	r, err := c.requestOf(ctx, claim)
	return err == nil && r.source != nil && r.source.Node.Name == node.Name && c.mayJoinSource(r)
}

// requestOf is for another claim of the same pod.
func (c *Creator) requestOf(ctx context.Context, claim *v1.PersistentVolumeClaim) (request, error) {
	storageClass, err := c.Cluster.Classes.Lister().Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	if err != nil {
		return request{}, err
	}
	return c.validate(ctx, Request{PVName: volume.NameFor(claim), PVC: claim, StorageClass: storageClass})
}

func (c *Creator) immediateNode(r request) (string, error) {
	if r.source != nil && c.checkNode(r, r.source.Node) == nil {
		return r.source.Node.Name, nil
	}
	if node, err := c.Cluster.Nodes.Lister().Get(nodepick.NamedByPod(c.Cluster, r.PVC)); err == nil {
		return node.Name, nil
	}
	pick := nodepick.ForImmediate
	if r.class.Shared {
		pick = nodepick.ForShare
	}
	node, err := pick(c.Cluster.AllNodes(), r.StorageClass.AllowedTopologies, func(node *v1.Node) error { return c.checkNode(r, node) })
	if err != nil {
		return "", err
	}
	return node.Name, nil
}

// checkNode says why the node cannot take the claim, as far as that is known without a helper.
func (c *Creator) checkNode(r request, node *v1.Node) error {
	return cmp.Or(c.Filler.CheckNode(node, r.StorageClass, r.class), c.Refusals.Recent(node.Name, r.PVC.UID))
}
