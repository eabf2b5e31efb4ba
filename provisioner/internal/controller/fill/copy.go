package fill

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// partsAtOnce bounds the helpers of a pod with many claims.
const partsAtOnce = 4

// Pass says how Copy goes about it.
type Pass struct {
	// Final puts each copy in its place, ready for a PV.
	Final bool
	// Limited holds all parts together to the bandwidth limit. It is for passes that keep no pod waiting.
	Limited bool
}

// Copy makes every reserved part equal to its source, and returns the bytes that differed.
// If ctx ends the helpers go on, until the next Copy takes them up or Transfers.End removes them.
func (f *Filler) Copy(ctx context.Context, w Work, pass Pass) (int64, error) {
	tally := newTally(w.Parts)
	defer report(w.OnProgress, tally.sum)()

	var sent atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for i, part := range w.Parts {
		group.Go(func() error {
			one := f.transferOf(w, part, pass)
			one.OnProgress = func(p transfer.Progress) { tally.set(i, p) }
			copied, err := f.Transfers.Run(ctx, one)
			if err != nil {
				return fmt.Errorf("cannot copy %s from node %s to node %s: %w", part.Name, part.From.Node, w.Node, err)
			}
			f.tellNotKept(part, w.Node, copied)
			tally.set(i, transfer.Progress{Copied: copied})
			sent.Add(copied.Sent)
			return nil
		})
	}
	err := group.Wait()
	return sent.Load(), err
}

func (f *Filler) tellNotKept(part Part, node string, copied task.Copied) {
	if copied.NotKept != "" {
		f.Events.Eventf(part.About, v1.EventTypeWarning, names.ReasonNotKept, "The copy in %s on node %s has all files, but lacks %s", part.Target.Base, node, copied.NotKept)
	}
}

// Prepare starts the receivers that the same Copy would start first, so that it has less to wait for.
func (f *Filler) Prepare(ctx context.Context, w Work, pass Pass) error {
	return loop.Each(w.Parts[:min(len(w.Parts), partsAtOnce)], func(_ int, part Part) error {
		if err := f.Transfers.Prepare(ctx, f.transferOf(w, part, pass)); err != nil {
			return fmt.Errorf("cannot start a helper on node %s: %w", w.Node, err)
		}
		return nil
	})
}

func (f *Filler) transferOf(w Work, part Part, pass Pass) transfer.Pass {
	one := transfer.Pass{From: part.From, To: transfer.Target{Node: w.Node, Held: w.target(part)}, Final: pass.Final}
	if pass.Limited && f.BytesPerSecond > 0 {
		one.BytesPerSecond = max(f.BytesPerSecond/int64(min(len(w.Parts), partsAtOnce)), 1)
	}
	return one
}
