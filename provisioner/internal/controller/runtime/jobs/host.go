package jobs

import (
	"context"
	"errors"
	"strings"

	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Host is what the runners of all kinds share.
type Host struct {
	Transfers *transfer.Runner
	// OnEnded is told of each job whose journal has gone, with the nodes on which it may have left a reservation.
	OnEnded func(id string, nodes ...string)

	journals []anyJournal
}

type anyJournal interface {
	Has(ctx context.Context, id string) (bool, error)
}

// Lasts says whether a job of any kind still has its journal. It reads live, since a former leader's job may not have been taken up yet.
func (h *Host) Lasts(ctx context.Context, id string) (bool, error) {
	for _, journal := range h.journals {
		if has, err := journal.Has(ctx, id); has || err != nil {
			return has, err
		}
	}
	return false, nil
}

// Run removes the helpers and keys of jobs whose journals were lost while no controller ran.
func (h *Host) Run(ctx context.Context) {
	for backoff := loop.Backoff[struct{}](); ctx.Err() == nil; loop.Sleep(ctx, backoff.When(struct{}{})) {
		err := h.removeLeftovers(ctx)
		if err == nil {
			return
		}
		klog.FromContext(ctx).Info("Will retry", "loop", "lost journals", "cause", err)
	}
}

func (h *Host) removeLeftovers(ctx context.Context) error {
	found, err := h.Transfers.Jobs(ctx)
	for id, targets := range found {
		// Clones and snapshots keep their state in their own objects, and look after their own helpers.
		if !strings.HasPrefix(id, volume.NamePrefix) && !strings.HasPrefix(id, snapshot.NamePrefix) {
			err = errors.Join(err, h.endIfLost(ctx, id, targets))
		}
	}
	return err
}

func (h *Host) endIfLost(ctx context.Context, id string, targets []transfer.Target) error {
	if lasts, err := h.Lasts(ctx, id); lasts || err != nil {
		return err
	}
	if err := h.Transfers.End(ctx, id); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Removed the helpers of a job whose journal is gone", "job", id)
	var nodes []string
	for _, target := range targets {
		nodes = append(nodes, target.Node)
	}
	h.OnEnded(id, nodes...)
	return nil
}
