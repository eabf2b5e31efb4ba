package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// otherEndPatience is how long one helper is given to say why it hung up on the other.
const otherEndPatience = 10 * time.Second

var errReceiverReplaced = errors.New("the receiving helper was removed before it finished; the copy is resumed")

// ending is how one of the two helpers ended.
type ending struct {
	copied task.Copied
	err    error
}

// betweenNodes leaves no helper behind, unless ctx ends.
func (c *copying) betweenNodes(ctx context.Context) (copied task.Copied, err error) {
	if c.keyName, err = c.ensureKey(ctx, c.JobID()); err != nil {
		return task.Copied{}, err
	}
	copied, err = c.runPair(ctx)
	if ctx.Err() != nil {
		return task.Copied{}, ctx.Err()
	}
	left, cleanErr := c.helpersOfTarget(ctx)
	if cleanErr = errors.Join(cleanErr, c.remove(ctx, left)); cleanErr != nil {
		klog.FromContext(ctx).Error(cleanErr, "Cannot remove a helper of a copy until its next pass or its end", "job", c.JobID())
	}
	return copied, err
}

// runPair starts the sender once the receiver has an address.
func (c *copying) runPair(ctx context.Context) (task.Copied, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	received, sent := make(chan ending, 1), make(chan ending, 1)
	start := func(h helper, onProgress func(helperpod.Progress), ended chan<- ending) {
		running.Go(func() {
			copied, err := c.run(ctx, h, onProgress)
			if err != nil {
				err = fmt.Errorf("on node %s: %w", h.node, err)
			}
			ended <- ending{copied, err}
		})
	}
	listening := ""
	start(c.receiver(), func(receiver helperpod.Progress) {
		c.progress.ofReceiver(receiver)
		if listening == "" && receiver.IP != "" {
			listening = receiver.Pod
			start(c.sender(receiver.IP), c.progress.ofReader, sent)
		} else if listening != "" && listening != receiver.Pod {
			stop(errReceiverReplaced)
		}
	}, received)

	end := outcomeOf(received, sent)
	if end.err != nil && ctx.Err() != nil {
		end.err = context.Cause(ctx)
	}
	return end.copied, end.err
}

// outcomeOf counts only the receiver's success. Of two failures it prefers the one that caused the other.
func outcomeOf(received, sent <-chan ending) ending {
	select {
	case receiver := <-received:
		if dispatch.HasCause(receiver.err, task.Interrupted) {
			if sender, ended := awaitBriefly(sent); ended && sender.err != nil {
				return sender
			}
		}
		return receiver
	case sender := <-sent:
		if sender.err == nil {
			return <-received
		}
		if dispatch.HasCause(sender.err, task.Interrupted) {
			if receiver, ended := awaitBriefly(received); ended {
				return receiver
			}
		}
		return sender
	}
}

func awaitBriefly(helper <-chan ending) (end ending, ended bool) {
	select {
	case end = <-helper:
		return end, true
	case <-time.After(otherEndPatience):
		return ending{}, false
	}
}
