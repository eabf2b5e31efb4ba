package provision

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// The scheduler does not learn why a claim was handed back. If it likes a full node best, it picks that node for ever.
// So when it picks a node that has refused the claim before, anynode writes another on the claim, and the pod follows.

var errNoCandidate = errors.New("it cannot take all of the pod's claims")

// sendElsewhere is for a claim that its node has just refused. It says whether the claim has been given another node.
func (c *Creator) sendElsewhere(ctx context.Context, r request, refusal error) bool {
	tried, isDue := c.tries.note(r.PVC.UID, r.SelectedNode.Name)
	pods := c.Cluster.PodsAwaiting(r.PVC)
	if !isDue || len(pods) == 0 || !c.leadsItsCompanions(ctx, r) {
		return false
	}
	// This reads only caches, so a pod that has no other node to go to costs no request.
	isCandidate := func(node *v1.Node) bool {
		return !tried.Has(node.Name) && c.checkNode(r, node) == nil && nodefit.MayRunOn(ctx, pods[0], node)
	}
	if !slices.ContainsFunc(c.Cluster.AllNodes(), isCandidate) {
		return false
	}
	node, err := c.search(ctx, r, isCandidate)
	if node == nil {
		c.tries.postpone(r.PVC.UID)
	} else {
		err = nodepick.Assign(ctx, c.Cluster, r.PVC, node.Name)
	}
	if node == nil || err != nil {
		klog.FromContext(ctx).V(2).Info("Leaving a refused claim to the scheduler", "claim", klog.KObj(r.PVC), "cause", err)
		return false
	}
	c.Events.Eventf(r.PVC, v1.EventTypeNormal, names.ReasonSentElsewhere,
		"The pod must use node %s, since the scheduler keeps choosing node %s, which cannot take the volume: %v", node.Name, r.SelectedNode.Name, refusal)
	return true
}

// leadsItsCompanions lets only one claim choose for its pod, and only while no other may still get a volume on the old node.
// The scheduler then gives the others the same node.
func (c *Creator) leadsItsCompanions(ctx context.Context, r request) bool {
	return !slices.ContainsFunc(nodepick.Companions(c.Cluster, r.PVC, r.SelectedNode), func(other *v1.PersistentVolumeClaim) bool {
		theirs, err := c.requestOf(ctx, other)
		return err != nil || other.Name < r.PVC.Name || c.checkNode(theirs, r.SelectedNode) == nil
	})
}

// search returns nil unless the claim's pods could run on one of the candidates.
func (c *Creator) search(ctx context.Context, r request, isCandidate func(*v1.Node) bool) (*v1.Node, error) {
	world := c.world()
	group, err := world.Unmade(ctx, r.PVC)
	if group == nil {
		return nil, err
	}
	return world.Choose(ctx, group, move.Choice{To: names.AnyNode, Refuses: func(node *v1.Node) error {
		rulesOut := func(m move.Member) bool {
			selected := m.Claim.Annotations[storagehelpers.AnnSelectedNode]
			isHeadedElsewhere := !slices.Contains([]string{"", r.SelectedNode.Name, node.Name}, selected)
			return isHeadedElsewhere || c.tries.has(m.Claim.UID, node.Name)
		}
		if !isCandidate(node) || slices.ContainsFunc(group.Members, rulesOut) {
			return errNoCandidate
		}
		return nil
	}})
}

func (c *Creator) world() *move.World {
	return &move.World{View: c.Cluster.View, Client: c.Cluster.Client, Resolve: c.Classes, Takeover: c.Takeover}
}
