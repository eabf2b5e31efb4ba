package moving

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// ToGoBack returns the moves that brought the orders' claims to where they are, or why one cannot be taken back.
func (c *Cluster) ToGoBack(ctx context.Context, world *move.World, orders []Order) ([]move.Entry, error) {
	entries, err := c.Moves.List(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b move.Entry) int { return b.Job.ParkedAt.Compare(a.Job.ParkedAt) })
	var moves []move.Entry
	for _, o := range orders {
		i := slices.IndexFunc(entries, func(e move.Entry) bool { return hasBrought(e, o.PV) })
		if i < 0 {
			return nil, fmt.Errorf("claim %s has no old copy: no move of it is within its grace period; see: kubectl anynode moves", o.Claim.Name)
		}
		latest := entries[i]
		if err := move.CheckReturn(&latest, world.View); err != nil {
			return nil, err
		}
		if move.IsEvacuating(world.Node(latest.Job.From)) {
			return nil, fmt.Errorf("node %s is being evacuated, so claim %s would leave it again; first run: kubectl anynode evacuate %[1]s --cancel",
				latest.Job.From, o.Claim.Name)
		}
		if err := world.CheckPodsReturn(ctx, latest.Job, o.Terms.Unmanaged); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(moves, func(e move.Entry) bool { return e.ID == latest.ID }) {
			moves = append(moves, latest)
		}
	}
	return moves, nil
}

func hasBrought(e move.Entry, pv *v1.PersistentVolume) bool {
	hasOldCopy := e.Phase == move.Moved || e.Phase == move.Returning
	return hasOldCopy && slices.ContainsFunc(e.Job.Volumes, func(v move.Volume) bool { return v.PV.Name == pv.Name && v.IsAtTarget(pv) })
}

// AskBack writes the request on the move's first PV. Its other volumes go back with that one.
func (c *Cluster) AskBack(ctx context.Context, e move.Entry) error {
	return c.EditVolume(ctx, e.Job.Volumes[0].PV.Name, func(pv *v1.PersistentVolume) { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveBack, e.ID) })
}

// LookAtReturn returns the move's row until the request has been answered. Then refusal says why it has not gone back, or is empty.
func (c *Cluster) LookAtReturn(ctx context.Context, asked move.Entry) (rows []Row, refusal string, _ error) {
	// The controller takes the request off last, so a journal that is read after the PV has the answer.
	pv, pvErr := c.Client.CoreV1().PersistentVolumes().Get(ctx, asked.Job.Volumes[0].PV.Name, metav1.GetOptions{})
	if pvErr != nil && !apierrors.IsNotFound(pvErr) {
		return nil, "", pvErr
	}
	e, err := c.Moves.Get(ctx, asked.ID)
	switch {
	case apierrors.IsNotFound(err):
		return nil, "its old copy has just been removed", nil
	case err != nil:
		return nil, "", err
	case pvErr == nil && pv.Annotations[names.MoveBack] == e.ID, !move.IsOver(e.Phase):
		return []Row{MoveRow(e)}, "", nil
	case e.Phase == move.Undone:
		return nil, "", nil
	}
	return nil, cmp.Or(e.Job.Return.Abandoned, "the request was withdrawn"), nil
}
