package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/instant"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// take has the node take the snapshot, and records on the content how that went.
func (s *Snapshotter) take(ctx context.Context, content *snapshot.Content, owner *snapshot.Snapshot, stored snapshot.Stored) error {
	order, err := s.orderFor(owner, stored)
	if err != nil {
		return err
	}
	if order.Volume, err = s.sourceOf(content, owner); err != nil {
		if order.IsOverdue() {
			return s.fail(ctx, content, stored, order, labelled(err))
		}
		return err
	}
	place, err := snapshot.Beside(order.Volume)
	if err != nil {
		return err
	}
	if err := s.holdClaim(ctx, owner); err != nil {
		return err
	}
	if place.Base != stored.Base || !place.Is(stored.Place) {
		return s.followVolume(ctx, content, stored, place)
	}

	taken, err := s.Taker.Take(ctx, order)
	switch {
	case errors.Is(err, instant.ErrOverdue):
		return s.fail(ctx, content, stored, order, snapshot.WaitingFor(content))
	case instant.HasTried(err) && stored.TriedAt.IsZero():
		stored.TriedAt = time.Now().UTC()
		return s.store(ctx, content, stored)
	case err != nil:
		return fmt.Errorf("cannot take the snapshot: %w", err)
	}
	stored = stored.With(taken)
	klog.FromContext(ctx).Info("Took a snapshot", "snapshot", klog.KObj(owner), "pv", order.Volume.Name, "node", stored.Node, "method", stored.Method)
	if stored.Method == task.CopiedInUse {
		s.Events.Eventf(&order.For, v1.EventTypeWarning, names.ReasonCopiedInUse,
			"Claim %s was written to, and was copied file by file. A database starts from this snapshot only if it was in backup mode", order.Claim.Name)
	}
	return s.storeOutcome(ctx, content, stored)
}

// orderFor leaves out the volume.
func (s *Snapshotter) orderFor(owner *snapshot.Snapshot, stored snapshot.Stored) (_ instant.Order, err error) {
	// No pod is paused on the word of a class that has been deleted.
	inUse := class.InUse{Mode: task.WaitUntilIdle}
	if found := s.classes.get(cache.ObjectName{Name: snapshot.ClassOf(owner)}); found != nil {
		inUse, err = snapshot.InUseOf(found)
	}
	return instant.Order{
		Attempt: stored.Held().Attempt, Claim: task.Claim{Namespace: owner.Namespace, Name: snapshot.ClaimOf(owner)}, Name: owner.Name,
		For: *snapshot.Reference(owner), InUse: inUse, Due: inUse.Due(owner.CreationTimestamp.Time, stored.TriedAt),
	}, err
}

// followVolume is for a volume that was moved while its snapshot waited.
func (s *Snapshotter) followVolume(ctx context.Context, content *snapshot.Content, stored snapshot.Stored, place snapshot.Place) error {
	s.Taker.Forget(stored.Name)
	if err := s.discard(ctx, content, stored, stored.Place); err != nil && !isGone(err) {
		return err
	}
	place.Attempt = stored.Attempt + 1
	stored.Place = place
	return s.store(ctx, content, stored)
}

// store brings the content to its loop again, for the next step.
func (s *Snapshotter) store(ctx context.Context, content *snapshot.Content, stored snapshot.Stored) error {
	return s.API.PatchContent(ctx, content, stored.Patch())
}

// storeOutcome is store for a snapshot that waits no more.
func (s *Snapshotter) storeOutcome(ctx context.Context, content *snapshot.Content, stored snapshot.Stored) error {
	patch := stored.Patch()
	patch.Annotations[names.WaitingFor] = nil
	return s.API.PatchContent(ctx, content, patch)
}
