package cloner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// newsEvery spaces the events of a long copy.
	newsEvery = time.Minute
	// askEvery is the pause before a slow helper is waited for again.
	askEvery = 2 * time.Second
)

// copying is the work of one try.
type copying struct {
	*Cloner
	Order
	known *clone
	// turns are those of the source's node.
	turns *semaphore.Weighted

	// size is that of the source, once it is known.
	size task.Size
	// nextNews is the earliest time for another event, and waiting is the trouble that the last one told of.
	nextNews time.Time
	waiting  string
}

func (c *copying) run(ctx context.Context) (Made, error) {
	c.nextNews = time.Now().Add(patience)
	if err := c.Source.Hold(ctx, c.cluster); err != nil {
		return Made{}, err
	}
	if !c.turns.TryAcquire(1) {
		c.Events.Eventf(c.Claim, v1.EventTypeNormal, names.ReasonCopying, "The copy of %s waits for other copies from node %s to end", c.Source, c.Source.Node.Name)
		if err := c.turns.Acquire(ctx, 1); err != nil {
			return Made{}, err
		}
	}
	defer c.turns.Release(1)
	made, err := c.reserve(ctx)
	if err != nil {
		return Made{}, err
	}
	target := transfer.Target{Node: c.Create.Node, Held: task.Held{Location: made.Location}}
	c.noteReserved(target)
	if err := c.warnIfInUse(ctx); err != nil {
		return Made{}, err
	}
	klog.FromContext(ctx).Info("Copying a clone", "claim", klog.KObj(c.Claim), "source", c.Source.String(), "from", c.Source.Node.Name, "to", target.Node)
	_, err = c.Transfers.Run(ctx, transfer.Pass{
		From: transfer.Source{Node: c.Source.Node.Name, Source: c.from()}, To: target, Final: true, OnProgress: c.tell,
	})
	return made, err
}

func (c *copying) from() task.Source {
	return task.Source{Volume: &task.Held{Location: c.Source.Location}}
}

// reserve picks a disk that fits what the source holds. On the source's node, one helper both measures and picks.
func (c *copying) reserve(ctx context.Context) (Made, error) {
	job, create, source := c.Create, *c.Create.Task.Create, c.Source
	job.Task.Create, create.Reserve = &create, &task.Reserve{}
	sourceBases := c.Inventories.Of(source.Node).Bases(source.Location.Base)
	if source.Node.Name == job.Node {
		create.Source, job.Bases = &source.Location, slices.Concat(job.Bases, sourceBases)
	} else {
		estimate, err := c.do(ctx, dispatch.Job{Node: source.Node.Name, Key: "estimate for " + create.Volume, Task: task.Task{Estimate: new(c.from())}, Bases: sourceBases})
		if err != nil {
			// Not wrapped: a fault of the source's disk must not pass for one that another node would cure.
			return Made{}, errcode.CloneSource.Errorf("cannot read %s on node %s: %s", source, source.Node.Name, err.Error())
		}
		create.Reserve.Needs, c.size = estimate.Size, estimate.Size
	}
	outcome, err := c.do(ctx, job)
	if err != nil {
		return Made{}, err
	}
	if create.Source != nil {
		c.size = outcome.Size
	}
	return Made{Location: create.LocationAt(*outcome.Placement), Placement: *outcome.Placement}, nil
}

// do waits for as long as the job takes, and tells the claim meanwhile.
func (c *copying) do(ctx context.Context, job dispatch.Job) (dispatch.Outcome, error) {
	for {
		outcome, err := c.Dispatcher.Do(ctx, job)
		pending, isPending := errors.AsType[*dispatch.PendingError](err)
		if !isPending {
			return outcome, err
		}
		if pending.Running {
			c.tell(transfer.Progress{})
		} else {
			c.tell(transfer.Progress{Waiting: pending.Error()})
		}
		select {
		case <-time.After(askEvery):
		case <-ctx.Done():
			return dispatch.Outcome{}, ctx.Err()
		}
	}
}

func (c *copying) noteReserved(target transfer.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.known.reserved, target) {
		c.known.reserved = append(c.known.reserved, target)
	}
}

func (c *copying) warnIfInUse(ctx context.Context) error {
	pods, err := c.Source.Users(ctx, c.cluster)
	if len(pods) > 0 {
		c.Events.Eventf(c.Claim, v1.EventTypeWarning, names.ReasonSourceInUse, "Pod %s uses %s during the copy. A clone of a volume in use "+
			"is not crash-consistent, so a database may not start from it; stop the pod first, or restore from a snapshot", strings.Join(pods[:min(len(pods), 3)], ", "), c.Source)
	}
	return err
}

// tell warns only of a helper that does not start. A copy that runs is no trouble, however slow.
func (c *copying) tell(progress transfer.Progress) {
	if progress.Waiting == c.waiting && time.Now().Before(c.nextNews) {
		return
	}
	c.waiting, c.nextNews = progress.Waiting, time.Now().Add(newsEvery)
	if c.waiting != "" {
		cause := errcode.HelperSlow.Errorf("cannot copy %s to node %s yet: %s", c.Source, c.Create.Node, c.waiting)
		c.Events.Event(c.Claim, v1.EventTypeWarning, names.ReasonProvisioningFailed, errcode.Labelled(cause).Error())
		return
	}
	how := "measuring it"
	if c.size != (task.Size{}) {
		how = fmt.Sprintf("%d of %d MiB, and %d of %d files", min(progress.Seen.Bytes, c.size.Bytes)>>20, c.size.Bytes>>20, min(progress.Seen.Files, c.size.Files), c.size.Files)
	}
	c.Events.Eventf(c.Claim, v1.EventTypeNormal, names.ReasonCopying, "Copying %s from node %s to node %s: %s", c.Source, c.Source.Node.Name, c.Create.Node, how)
}
