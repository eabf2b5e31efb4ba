package nodepick

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// PinnedPods gives a node to the claims of pods that set spec.nodeName.
// Such a pod skips the scheduler, so nobody else would.
type PinnedPods struct {
	cluster *cluster.Cluster
	classes class.Resolver
	loop    *loop.Loop[cache.ObjectName]
}

// NewPinnedPods starts to collect work, which Run does.
func NewPinnedPods(c *cluster.Cluster, classes class.Resolver) (*PinnedPods, error) {
	p := &PinnedPods{cluster: c, classes: classes}
	p.loop = loop.New("pinned pods", p.assign)
	return p, errors.Join(
		loop.OnChange(c.PendingPods.Informer(), func(pod *v1.Pod) {
			for _, claim := range nodefit.ClaimsOf(pod) {
				p.loop.Add(claim)
			}
		}),
		loop.OnChange(c.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) {
			if lacksNode(claim) {
				p.loop.Add(cache.MetaObjectToName(claim))
			}
		}),
	)
}

// Run works until ctx ends.
func (p *PinnedPods) Run(ctx context.Context) { p.loop.Run(ctx, 2) }

func (p *PinnedPods) assign(ctx context.Context, name cache.ObjectName) error {
	claim, err := p.cluster.Claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if err != nil || !lacksNode(claim) {
		return nil //nolint:nilerr // A claim that is not there yet comes here when it is.
	}
	node, className := NamedByPod(p.cluster, claim), storagehelpers.GetPersistentVolumeClaimClass(claim)
	if node == "" || className == "" {
		return nil
	}
	storageClass, err := p.cluster.Classes.Lister().Get(className)
	if err != nil {
		return err
	}
	// A claim of an invalid class goes on, so that Provision tells its owner what is wrong.
	if c, err := p.classes(storageClass, claim); c == nil && err == nil {
		return nil
	}
	// The node must exist. The library removes a missing node from the claim, and this loop would put it back for ever.
	if _, err := p.cluster.Nodes.Lister().Get(node); err != nil {
		return fmt.Errorf("the pod's node: %w", err)
	}
	return Assign(ctx, p.cluster, claim, node)
}

// NamedByPod returns the spec.nodeName of a pod that awaits the claim, or "".
func NamedByPod(c *cluster.Cluster, claim *v1.PersistentVolumeClaim) string {
	for _, pod := range c.PodsAwaiting(claim) {
		if pod.Spec.NodeName != "" {
			return pod.Spec.NodeName
		}
	}
	return ""
}

func lacksNode(claim *v1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil && selectedNode(claim) == ""
}
