package capacity

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// watchDemand checks whether each new pod's claims fit anywhere.
// It watches pods and claims, since either may be created last.
func (p *Publisher) watchDemand() error {
	return errors.Join(
		onNew(p.cluster.Claims.Informer(), p.rescanIfStuck),
		onNew(p.cluster.PendingPods.Informer(), func(pod *v1.Pod) {
			for _, name := range nodefit.ClaimsOf(pod) {
				if claim, err := p.cluster.Claims.Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name); err == nil {
					p.rescanIfStuck(claim)
				}
			}
		}),
	)
}

// rescanIfStuck has the pod's candidate nodes scanned if none of them has published room
// for the claim. No helper goes to a node that the scheduler passes over, so nothing else
// would notice that a disk was mounted there, or that files were removed from a full one.
func (p *Publisher) rescanIfStuck(claim *v1.PersistentVolumeClaim) {
	storageClass, err := p.cluster.Classes.Lister().Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	if err != nil || storageClass.Provisioner != names.Provisioner || claim.Spec.VolumeName != "" {
		return
	}
	var full []string
	for _, node := range p.cluster.AllNodes() {
		if !nodepick.PodsMayRunOn(context.Background(), p.cluster, claim, node) {
			continue
		}
		o := p.offer(node, storageClass)
		switch object := p.cached(o); {
		case object == nil || len(o.paths) == 0:
		case object.MaximumVolumeSize != nil && object.MaximumVolumeSize.Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0:
			return
		default:
			full = append(full, node.Name)
		}
	}
	for _, node := range full {
		p.changes.markOutdated(node)
		p.enqueue(node)
	}
}

// recheckDemand repeats that check for all waiting claims. It is how a new
// disk is found on a node without volumes, which monitoring never visits.
func (p *Publisher) recheckDemand() {
	for _, claim := range p.cluster.AllClaims() {
		if len(p.cluster.PodsAwaiting(claim)) > 0 {
			p.rescanIfStuck(claim)
		}
	}
}

// onNew leaves out the objects that were there at the start, so that a restart scans nothing.
func onNew[T any](informer cache.SharedInformer, handle func(T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{AddFunc: func(object any, atStart bool) {
		if !atStart {
			handle(object.(T))
		}
	}})
	return err
}
