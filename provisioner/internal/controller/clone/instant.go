package clone

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/instant"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// A source that is in use is first saved at one instant on its own disk, as a snapshot is, and the clone is filled from that.
// So the pause does not depend on the network, nor on the clone's disk. A journal leads to that instant until it is removed.

// journalKind has an entry for each such clone, by the name of its volume.
const journalKind = "clone"

// The phases of an instant. The deadline counts from the start of the first.
const (
	saving journal.Phase = "Saving"
	saved  journal.Phase = "Saved"
	// failed and freed have the failure as their Cause. In the second, the unfinished copy has been removed.
	failed journal.Phase = "Failed"
	freed  journal.Phase = "Freed"
)

// sourceInstant is where a source is saved.
type sourceInstant struct {
	Place snapshot.Place `json:"place"`
	// TriedAt is when the first try ended without an instant.
	TriedAt time.Time `json:"triedAt,omitzero"`
}

type instantEntry = journal.Entry[sourceInstant]

// heldOf names the instant on its disk.
func heldOf(entry instantEntry) task.Held {
	return entry.Job.Place.Holding(snapshot.InstantOf(entry.ID))
}

// inUseOf reads the source's class. No pod is paused on the word of one that is gone or invalid.
func (c *Cloner) inUseOf(source *Source) class.InUse {
	if storageClass := c.cluster.Class(source.Volume.Spec.StorageClassName); storageClass != nil {
		if found, _ := c.fill.Inventories.Classes(storageClass, nil); found != nil {
			return found.InUse
		}
	}
	return class.InUse{Mode: task.WaitUntilIdle}
}

// steadied returns what to copy, so that the clone is of one instant: the saved instant of a source
// that is in use, or else the source itself, whose helper then proves that it has not changed.
func (c *Cloner) steadied(ctx context.Context, plan fill.Plan, source *Source) (*Source, error) {
	if source.Snapshot != "" {
		return source, nil
	}
	entry, err := c.instants.Get(ctx, plan.Volume)
	if apierrors.IsNotFound(err) {
		if isUsed, err := c.isUsed(ctx, source); !isUsed {
			return source, err
		}
		entry, err = c.beginInstant(ctx, plan, source, time.Time{})
	}
	if err != nil {
		return nil, err
	}
	c.note(plan.Volume, func(t *trace) { t.hasInstant = true })

	inUse := c.inUseOf(source)
	held, err := c.instantOf(ctx, plan, source, inUse, entry)
	if !dispatch.HasCause(err, task.NoRoom) {
		return held, ofSource(source, err)
	}
	// Without room on the source's disk, a copy straight to the clone's serves if the source holds still, or may be torn.
	unsaved := *source
	unsaved.whyUnsaved, unsaved.CopiedInUse = err, inUse.Mode == task.CopyAnyway
	return &unsaved, nil
}

// ofSource keeps a fault of the source's disk from passing for one that another node for the clone would cure. Nil stays nil.
func ofSource(source *Source, err error) error {
	if err == nil {
		return nil
	}
	return errcode.Of(err)[0].Errorf("cannot clone %s: %s", source, err.Error())
}

// noteChange is for a source that changed during a copy straight from it. The next Fill saves an instant first.
func (c *Cloner) noteChange(ctx context.Context, plan fill.Plan, source *Source, cause error) error {
	if source.whyUnsaved != nil {
		return ofSource(source, fmt.Errorf("it is being written to, and cannot be saved at one instant on its own disk: %w", source.whyUnsaved))
	}
	_, err := c.beginInstant(ctx, plan, source, time.Now())
	return errors.Join(cause, err)
}

func (c *Cloner) beginInstant(ctx context.Context, plan fill.Plan, source *Source, triedAt time.Time) (instantEntry, error) {
	place, err := snapshot.Beside(source.Volume)
	if err != nil {
		return instantEntry{}, err
	}
	place.Attempt = 1
	entry := instantEntry{ID: plan.Volume, Job: sourceInstant{Place: place, TriedAt: triedAt}}
	entry.Enter(saving)
	c.note(plan.Volume, func(t *trace) { t.hasInstant = true })
	c.fill.Events.Eventf(plan.Claim, v1.EventTypeNormal, names.ReasonCopying,
		"The source, %s, is in use, so it is first saved at one instant on node %s", source, source.Node.Name)
	return c.instants.Save(ctx, entry)
}

// instantOf takes the entry through its phases, as far as it can.
func (c *Cloner) instantOf(ctx context.Context, plan fill.Plan, source *Source, inUse class.InUse, entry instantEntry) (_ *Source, err error) {
	for err == nil {
		switch entry.Phase {
		case saving:
			entry, err = c.save(ctx, plan, source, inUse, entry)
		case saved:
			node, err := volume.OnlyNode(entry.Job.Place.Affinity, c.cluster.AllNodes())
			return &Source{ClaimName: source.ClaimName, Node: node, Location: heldOf(entry).Location}, err
		case failed:
			if c.discardInstant(ctx, entry) != nil {
				return nil, errcode.Overdue.Errorf("%s", entry.Cause)
			}
			entry.Phase = freed
			entry, err = c.instants.Save(ctx, entry)
		default:
			return nil, errcode.Overdue.Errorf("%s", entry.Cause)
		}
	}
	return nil, err
}

// save waits for as long as a helper is at work, and stores how that went.
func (c *Cloner) save(ctx context.Context, plan fill.Plan, source *Source, inUse class.InUse, entry instantEntry) (instantEntry, error) {
	place, err := snapshot.Beside(source.Volume)
	if err != nil {
		return entry, err
	}
	if place.Base != entry.Job.Place.Base || !place.Is(entry.Job.Place) {
		// The source was moved meanwhile.
		if err := c.discardInstant(ctx, entry); err != nil {
			return entry, err
		}
		place.Attempt = entry.Job.Place.Attempt + 1
		entry.Job.Place = place
		return c.instants.Save(ctx, entry)
	}
	order := instant.Order{
		Volume: source.Volume, Attempt: heldOf(entry).Attempt, Claim: task.Claim{Namespace: plan.Claim.Namespace, Name: source.ClaimName},
		Name: plan.Claim.Name, For: *volume.ClaimRef(plan.Claim), InUse: inUse, Due: inUse.Due(entry.Since, entry.Job.TriedAt),
	}
	taken, cause := c.awaitInstant(ctx, order)
	switch {
	case ctx.Err() != nil:
		return entry, ctx.Err()
	case cause == nil:
		entry.Enter(saved)
		if taken.Taken.Method == task.CopiedInUse {
			c.warnOfTornCopy(plan.Claim, source)
		}
	case errors.Is(cause, instant.ErrOverdue):
		failure := fmt.Sprintf("the clone has failed for good, so delete its claim and create it again: %v", order.Overdue(entry.Cause))
		entry.Status, cause = journal.Status{Phase: failed, Since: time.Now(), Cause: failure}, nil
	default:
		if instant.HasTried(cause) && entry.Job.TriedAt.IsZero() {
			entry.Job.TriedAt = time.Now()
		}
		entry.Cause = errcode.Labelled(cause).Error()
	}
	entry, err = c.instants.Save(ctx, entry)
	return entry, errors.Join(cause, err)
}

func (c *Cloner) awaitInstant(ctx context.Context, order instant.Order) (task.HeldRecord, error) {
	for ctx.Err() == nil {
		taken, err := c.taker.Take(ctx, order)
		notYet, waits := errors.AsType[*instant.NotYetError](err)
		if !waits || notYet.Cause != nil {
			return taken, err
		}
		loop.Sleep(ctx, notYet.After)
	}
	return task.HeldRecord{}, ctx.Err()
}

// discardInstant is done also if the instant's node or disk is gone.
func (c *Cloner) discardInstant(ctx context.Context, entry instantEntry) error {
	held := heldOf(entry)
	c.taker.Forget(held.Attempt.Job)
	node, err := volume.OnlyNode(entry.Job.Place.Affinity, c.cluster.AllNodes())
	if err == nil {
		_, err = c.fill.Dispatcher.Do(ctx, dispatch.Job{
			Node: node.Name, Key: fmt.Sprint("discard ", held.Attempt), Task: task.Task{Discard: &held}, Bases: c.fill.Inventories.Of(node).Bases(held.Base),
		})
	}
	if errors.Is(err, volume.ErrNoNode) || dispatch.DiskGone.In(err) {
		return nil
	}
	return err
}

// removeInstant is for a clone that has been bound or deleted.
func (c *Cloner) removeInstant(ctx context.Context, name string) error {
	entry, err := c.instants.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil && entry.Phase != freed {
		err = c.discardInstant(ctx, entry)
	}
	if err != nil {
		return err
	}
	return c.instants.Delete(ctx, name)
}
