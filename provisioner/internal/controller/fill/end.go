package fill

import (
	"context"
	"fmt"
	"path"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// Commit makes each finished copy a plain volume. Call it only once PVs point there.
func (f *Filler) Commit(ctx context.Context, w Work) error {
	return loop.Each(w.Parts, func(_ int, part Part) error {
		if _, err := f.Do(ctx, w.Node, w.Attempt, part.Target.Volume, task.Task{Commit: new(w.target(part))}); err != nil {
			return fmt.Errorf("cannot record %s on node %s as a volume: %w", part.TargetPath(), w.Node, err)
		}
		return nil
	})
}

// Discard stops the job's helpers, and removes its copies that were never committed.
func (f *Filler) Discard(ctx context.Context, w Work) error {
	if err := f.Transfers.End(ctx, w.Attempt.Job); err != nil {
		return err
	}
	return loop.Each(w.Parts, func(_ int, part Part) error {
		switch {
		case part.Order == nil:
			return nil
		case part.Target == nil:
			return f.discardAnywhere(ctx, w, part.Order)
		}
		return f.DiscardHeld(ctx, part.About, "unfinished", w.Node, w.target(part))
	})
}

// discardAnywhere asks each base path that was offered. A helper may have reserved one without being heard, or may yet.
func (f *Filler) discardAnywhere(ctx context.Context, w Work, order *task.Create) error {
	return loop.Each(order.Bases, func(_ int, base string) error {
		err := f.discard(ctx, w.Node, task.Held{Location: task.Location{Volume: order.Volume, Base: base, Quota: order.Quota}, Attempt: w.Attempt})
		if dispatch.DiskUnreadable.In(err) {
			// Most likely it took nothing for the same reason, and it must not keep the volume from another node.
			return nil
		}
		return err
	})
}

// DiscardHeld removes a directory that a job holds, and tells the claim which copy that was, such as "old".
func (f *Filler) DiscardHeld(ctx context.Context, claim *v1.ObjectReference, which, node string, held task.Held) error {
	if err := f.discard(ctx, node, held); err != nil {
		return err
	}
	dir := path.Join(held.Base, held.Dir)
	klog.FromContext(ctx).Info("Removed a spare copy", "copy", which, "claim", klog.KRef(claim.Namespace, claim.Name), "pv", held.Volume, "node", node, "path", dir)
	f.Events.Eventf(claim, v1.EventTypeNormal, names.ReasonCopyRemoved, "Removed the %s copy of PV %s, %s on node %s", which, held.Volume, dir, node)
	return nil
}

func (f *Filler) discard(ctx context.Context, node string, held task.Held) error {
	if _, err := f.Do(ctx, node, held.Attempt, path.Join(held.Base, held.Volume), task.Task{Discard: &held}); err != nil {
		return fmt.Errorf("cannot remove the spare copy in %s on node %s: %w", held.Base, node, err)
	}
	return nil
}
