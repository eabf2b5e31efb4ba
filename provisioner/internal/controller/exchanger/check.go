package exchanger

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// check reads live, and writes down all that the later phases need. It changes nothing.
func (j *job) check(ctx context.Context) error {
	request := j.Entry().Job.Request
	trades := make([]trade, len(request.Pairs))
	for i, pair := range request.Pairs {
		var err error
		if trades[i], err = j.planTrade(ctx, request.Namespace, pair); apierrors.IsNotFound(err) {
			return refusedError{err}
		} else if err != nil {
			return err
		}
	}
	return j.Enter(ctx, move.Copying, func(p *plan) { p.Trades = trades })
}

func (j *job) planTrade(ctx context.Context, namespace string, pair exchange.Pair) (t trade, _ error) {
	core := j.cluster.Client.CoreV1()
	claim, err := core.PersistentVolumeClaims(namespace).Get(ctx, pair.Claim, metav1.GetOptions{})
	if err != nil {
		return t, err
	}
	if claim.UID != pair.ClaimUID || claim.Spec.VolumeName != pair.Volume {
		return t, refuse("claim %s has been made again since it was shown", claim.Name)
	}
	pv, err := core.PersistentVolumes().Get(ctx, pair.Volume, metav1.GetOptions{})
	if err != nil {
		return t, err
	}
	if err := exchange.CheckClaim(claim, pv, j.ID); err != nil {
		return t, refusedError{err}
	}
	if t.Present, err = j.sideOf(pv); err != nil {
		return t, refuse("claim %s has PV %s, whose data anynode cannot replace: %w. Instead, stop its workload, set that PV to Retain, and delete the claim",
			claim.Name, pv.Name, err)
	}
	if pair.Snapshot != "" {
		return j.planRestore(ctx, pair, claim, t.Present)
	}
	t.Spare, err = j.planKept(ctx, pair, claim)
	return t, err
}

func (j *job) planKept(ctx context.Context, pair exchange.Pair, claim *v1.PersistentVolumeClaim) (side, error) {
	pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, pair.Spare, metav1.GetOptions{})
	if err != nil {
		return side{}, err
	}
	if pv.UID != pair.SourceUID || !isOfEarlierClaim(pv, claim) {
		return side{}, refuse("PV %s has changed since it was shown", pv.Name)
	}
	if err := errors.Join(exchange.CheckFree(pv, j.ID), kept.CheckSafe(pv), exchange.CheckFits(ctx, j.cluster.Client, claim, pv)); err != nil {
		return side{}, refusedError{err}
	}
	spare, err := j.sideOf(pv)
	if err != nil {
		return side{}, refuse("the data of PV %s cannot be put under a claim that exists: %w", pv.Name, err)
	}
	return spare, nil
}

// isOfEarlierClaim holds for a PV that was bound to another claim of this one's name.
func isOfEarlierClaim(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	ref := pv.Spec.ClaimRef
	if ref == nil || pv.Status.Phase == v1.VolumeBound {
		return false
	}
	return ref.Namespace == claim.Namespace && ref.Name == claim.Name
}

func (j *job) sideOf(pv *v1.PersistentVolume) (side, error) {
	node, directory, err := switcher.Locate(j.cluster, j.exchanger.config.Removal, pv)
	if err != nil {
		return side{}, err
	}
	if err := j.fill.Dispatcher.CheckNode(node); err != nil {
		return side{}, fmt.Errorf("its node %s can run no helper: %w", node.Name, err)
	}
	directory.Attempt, directory.NeedsRecord, pv.ManagedFields = j.attempt(), true, nil
	return side{PV: pv, Node: node.Name, Affinity: pv.Spec.NodeAffinity, Directory: directory, Size: *pv.Spec.Capacity.Storage()}, nil
}
