package moving

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Watch follows orders to their ends.
type Watch struct {
	*Cluster
	// Open are the orders that have not ended.
	Open []Order
	// HadTrouble says that one of the endings had.
	HadTrouble bool
	// earlier has the moves that were over before the orders were given.
	earlier sets.Set[string]
}

// Ending is how an order ended.
type Ending struct {
	Order
	// Moved is the PV at its new place. If it is nil, Reason says why.
	Moved  *v1.PersistentVolume
	Reason string
	// Trouble says what is wrong with the pods of a claim that was moved.
	Trouble string
}

// Watch must come before the orders are given.
func (c *Cluster) Watch(ctx context.Context, orders []Order) (*Watch, error) {
	w := &Watch{Cluster: c, Open: slices.Clone(orders), earlier: sets.New[string]()}
	entries, err := c.Moves.List(ctx)
	for _, e := range entries {
		if move.IsOver(e.Phase) {
			w.earlier.Insert(e.ID)
		}
	}
	return w, err
}

// Look returns the moves that work on open orders, and the orders that have ended since the last look.
func (w *Watch) Look(ctx context.Context) (active []move.Entry, ended []Ending, err error) {
	entries, err := w.Moves.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	entries = slices.DeleteFunc(entries, func(e move.Entry) bool {
		return w.earlier.Has(e.ID) || !slices.ContainsFunc(w.Open, func(o Order) bool { return e.Job.Has(o.PV.Name) })
	})
	var open []Order
	for _, o := range w.Open {
		ending, err := w.endingOf(ctx, o, entries)
		if err != nil {
			return nil, nil, err
		}
		if ending == nil {
			open = append(open, o)
		} else {
			ended = append(ended, *ending)
			w.HadTrouble = w.HadTrouble || ending.Trouble != ""
		}
	}
	w.Open = open
	return slices.DeleteFunc(slices.Clone(entries), func(e move.Entry) bool {
		isOutdated := e.Job.To == "" && slices.ContainsFunc(open, func(o Order) bool { return o.Again == e.ID })
		return !isActive(e) || isTakenAlong(e, entries) || isOutdated
	}), ended, nil
}

// isActive holds until the pods are back, since the move has not worked before, and may yet go back.
func isActive(e move.Entry) bool { return !move.IsOver(e.Phase) || move.IsWaitingForPods(&e) }

// endingOf goes by the PV, since a journal can come and go between two looks.
func (w *Watch) endingOf(ctx context.Context, o Order, entries []move.Entry) (*Ending, error) {
	ending, noTarget := &Ending{Order: o}, ""
	for _, e := range entries {
		switch {
		case !e.Job.Has(o.PV.Name):
		case move.HasNoTarget(&e) && e.ID != o.Again:
			noTarget = e.Cause
		case isActive(e):
			return nil, nil
		case e.Phase == move.Undone && e.Job.Retry != move.RetryElsewhere:
			ending.Reason = e.Job.Reason
		case e.Phase == move.Moved && e.Job.AwaitsPods:
			ending.Trouble = cmp.Or(e.Cause, "its pods are not ready")
		}
	}
	pv, err := w.Client.CoreV1().PersistentVolumes().Get(ctx, o.PV.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && pv.Status.Phase == v1.VolumeReleased:
		return w.endingOfClaim(ctx, o)
	case err != nil || volume.IsMoving(pv):
		return nil, err
	case placeOf(pv) != placeOf(o.PV):
		ending.Moved = pv
	case ending.Reason == "" && slices.ContainsFunc(w.Open, func(other Order) bool { return other.PV.Name == o.With }):
		return nil, nil
	case ending.Reason == "" && o.With != "":
		ending.Reason = "it was to come along with PV " + o.With
	case ending.Reason == "":
		return w.endingOfUnmoved(ctx, o, pv, noTarget)
	}
	return ending, nil
}

// endingOfUnmoved is for a volume that no move has begun to copy. It does not wait for one that has no node to go to.
func (w *Watch) endingOfUnmoved(ctx context.Context, o Order, pv *v1.PersistentVolume, noTarget string) (*Ending, error) {
	switch isAsked, err := w.isAsked(ctx, pv); {
	case err != nil:
		return nil, err
	case !isAsked:
		return &Ending{Order: o, Reason: "it was cancelled"}, nil
	case noTarget != "":
		return &Ending{Order: o, Reason: noTarget + ". The controller goes on trying until you use --cancel; repeat the command to have it try at once"}, nil
	}
	return nil, nil
}

// endingOfClaim tells a deleted volume from a PV that is being replaced.
func (w *Watch) endingOfClaim(ctx context.Context, o Order) (*Ending, error) {
	claim, err := w.Client.CoreV1().PersistentVolumeClaims(o.Claim.Namespace).Get(ctx, o.Claim.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && claim.Spec.VolumeName != o.PV.Name) {
		return &Ending{Order: o, Reason: "the claim was deleted"}, nil
	}
	return nil, err
}

func (w *Watch) isAsked(ctx context.Context, pv *v1.PersistentVolume) (bool, error) {
	if move.RequestOf(pv).To != "" {
		return true, nil
	}
	nodes, err := w.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	node, err := move.NodeOf(pv, w.Install.Takeover, state.Lists{Nodes: nodes.Items}.View().AllNodes())
	return err == nil && move.IsEvacuating(node), nil
}

func placeOf(pv *v1.PersistentVolume) [2]string {
	return [2]string{volume.DescribeAffinity(volume.Unpark(pv.Spec.NodeAffinity)), volume.PathOf(pv) + pv.Annotations[names.DiskID]}
}

// isTakenAlong says whether a move that has not begun is for a volume that another is moving already, and so will end by itself.
func isTakenAlong(e move.Entry, all []move.Entry) bool {
	return e.Job.To == "" && slices.ContainsFunc(all, func(other move.Entry) bool {
		return other.Job.To != "" && !move.IsOver(other.Phase) && other.Job.Has(e.Job.Volumes[0].PV.Name)
	})
}
